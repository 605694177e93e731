package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestEncodingOverridesThePublishers(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(8))
	pub := f.Publisher("k", ipc.PublisherConfig{Encoding: "usual"})
	for _, c := range []struct {
		option ipc.Option
		want   string
	}{
		{ipc.Option{}, "usual"},
		{ipc.WithEncoding("application/cbor;v2"), "application/cbor;v2"},
		{ipc.WithEncoding(""), ""},
		{ipc.WithAttachment([]byte("x")), "usual"},
		{ipc.WithEncoding("\xff\x00"), "\xff\x00"},
		{ipc.Option{}, "usual"},
	} {
		f.Put(pub, "x", 1, c.option)
		sample := f.Take(sub)
		sample.Release()
		testkit.Equal(t, "encoding after Release", sample.Encoding(), c.want)
	}
}

func TestLongestKeyEncodingAndAttachment(t *testing.T) {
	f := newFixture(t)
	key, encoding := strings.Repeat("<", 4096), strings.Repeat("\xff", ipc.MaxEncoding)
	sub := f.Subscriber(key, ipctest.FIFO(1))
	pub := f.Publisher(key, ipc.PublisherConfig{Encoding: encoding})
	f.Put(pub, "x", 1, ipc.WithAttachment(ipctest.Pattern(1, ipc.MaxAttachment)))
	sample := f.Take(sub)
	testkit.Equal(t, "key", sample.Key(), key)
	testkit.Equal(t, "encoding", sample.Encoding(), encoding)
	testkit.OK(t, ipctest.Verify(sample.Attachment(), 1, ipc.MaxAttachment))

	for _, option := range []ipc.Option{ipc.WithEncoding(encoding + "x"), ipc.WithAttachment(make([]byte, ipc.MaxAttachment+1))} {
		_, err := pub.Put(f.Ctx, nil, option)
		testkit.Is(t, err, ipc.ErrTooLarge)
	}
}

func TestEmptyAttachmentDiffersFromNone(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	sub := f.Subscriber("k", ipctest.FIFO(4))
	pub := f.PublisherIn(s, "k", ipc.PublisherConfig{})
	for _, attachment := range [][]byte{nil, {}, []byte("abc"), nil} {
		option := ipc.WithAttachment(attachment)
		want := fmt.Sprintf("%#v", attachment)
		f.Put(pub, "x", 1, option)
		f.putIn(s, "k", "x", 1, option)
		testkit.Must(s.Delete(f.Ctx, "k", option))
		clear(attachment) // it was copied
		for range 3 {
			testkit.Equal(t, "attachment", fmt.Sprintf("%#v", f.Take(sub).Attachment()), want)
		}
	}
}

func TestAttachmentsTakeNoSlot(t *testing.T) {
	const slots = 4
	f := newFixture(t)
	sub := f.Subscriber("k/*", ipctest.FIFO(slots))
	pub := f.Publisher("k/*", ipc.PublisherConfig{Slots: slots, SlotBytes: 64})
	for round := range uint64(100) {
		for i := range uint64(slots) {
			testkit.Must(pub.TryPublish(f.Loan(pub, 64), ipc.WithKey("k/a"), ipc.WithAttachment(ipctest.Pattern(round+i, 50_000))))
		}
		_, err := pub.TryLoan(1)
		testkit.Is(t, err, ipc.ErrExhausted)
		for i := range uint64(slots) {
			sample := f.Take(sub)
			testkit.OK(t, ipctest.Verify(sample.Attachment(), round+i, 50_000))
			sample.Release()
		}
	}
}

// Attachments have room of their own, which a queue that never blocks must not
// be able to use up.
func TestUnreadAttachmentsBlockNobody(t *testing.T) {
	const published = 40
	attachment := ipc.WithAttachment(make([]byte, ipc.MaxAttachment))
	for name, queue := range map[string]ipc.Queue{"ring": ipc.Ring(256), "bounded": ipc.FIFO(256).BlockAtMost(0)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: queue})
			pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20})
			for range published {
				_, err := pub.TryPublish(f.Loan(pub, 1), attachment)
				testkit.OK(t, err)
			}
			stats := sub.Stats()
			testkit.Equal(t, "missed and waiting", int(stats.Missed)+stats.Waiting, published)
			for range stats.Waiting {
				f.Take(sub).Release()
			}
			testkit.Equal(t, "reached once it has caught up", testkit.Must(pub.TryPublish(f.Loan(pub, 1), attachment)), 1)
		})
	}
}

func expectTimeWithin(t *testing.T, sample ipc.Sample, from, to time.Time) {
	t.Helper()
	if at := sample.Time(); at.Before(from) || at.After(to) {
		t.Fatalf("stamped %v, but published between %v and %v", at, from, to)
	}
}

func TestTimestampsComeWhenEitherSideAsks(t *testing.T) {
	for _, byPublisher := range []bool{false, true} {
		f := newFixture(t)
		asking := f.Subscriber("k", ipc.SubscriberConfig{Timestamps: true})
		pub := f.Publisher("k", ipc.PublisherConfig{Timestamps: byPublisher})
		other := f.Subscriber("k", ipc.SubscriberConfig{})
		from := time.Now()
		f.Put(pub, "x", 2)
		expectTimeWithin(t, f.Take(asking), from, time.Now())
		testkit.Equal(t, "the other subscriber's is stamped", !f.Take(other).Time().IsZero(), byPublisher)
	}
}

func TestTimestampOfHistoryIsWhenItWasPublished(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{History: 1})
	from := time.Now()
	f.Put(pub, "old", 0)
	to := time.Now()
	sub := f.Subscriber("k", ipc.SubscriberConfig{Timestamps: true})
	f.Put(pub, "new", 1)
	expectTimeWithin(t, f.Take(sub), from, to)
}
