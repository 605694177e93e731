package tests

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestSessionPutAndDelete(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	f.putIn(s, "cfg/a", "unheard", 0)
	sub := f.Subscriber("cfg/*", ipctest.FIFO(4))
	f.putIn(s, "other", "unheard", 0)
	testkit.Equal(t, "publishers before anything is sent to it", sub.Stats().Publishers, 0)

	f.putIn(s, "cfg/a", "1", 1, ipc.WithEncoding("text/plain;utf-8"))
	testkit.Equal(t, "reached", testkit.Must(s.Delete(f.Ctx, "cfg/a", ipc.WithAttachment([]byte("why")))), 1)
	testkit.Equal(t, "publishers", sub.Stats().Publishers, 1)
	testkit.OK(t, s.Close())

	describe := func(s ipc.Sample) string {
		return fmt.Sprintf("%d %v %s %q %q %q", s.Sequence(), s.Kind(), s.Key(), s.Payload(), s.Encoding(), s.Attachment())
	}
	put, deleted := f.Take(sub), f.Take(sub)
	testkit.Equal(t, "put", describe(put), `3 put cfg/a "1" "text/plain;utf-8" ""`)
	testkit.Equal(t, "delete", describe(deleted), `4 delete cfg/a "" "" "why"`)
	testkit.Equal(t, "source", put.Source(), deleted.Source())

	_, err := s.Put(f.Ctx, "cfg/a", nil)
	testkit.Is(t, err, ipc.ErrClosed)
	_, err = s.Delete(f.Ctx, "cfg/a")
	testkit.Is(t, err, ipc.ErrClosed)
}

func TestSessionPutRefusesBadArguments(t *testing.T) {
	f := newFixture(t)
	s := f.OpenWith(ipc.Config{PoolBytes: 4096})
	for _, key := range []string{"", "a/*", "**", "a/b$*", "/a", strings.Repeat("k", 4097)} {
		_, err := s.Put(f.Ctx, key, nil)
		testkit.Is(t, err, ipc.ErrInvalidKey)
		_, err = s.Delete(f.Ctx, key)
		testkit.Is(t, err, ipc.ErrInvalidKey)
	}
	_, err := s.Put(f.Ctx, "a", nil, ipc.WithKey("b"))
	testkit.Is(t, err, ipc.ErrInvalid)
	_, err = s.Put(f.Ctx, "a", make([]byte, 4097))
	testkit.Is(t, err, ipc.ErrTooLarge)
	f.putIn(s, "a", strings.Repeat("x", 4096), 0)
}

func TestSessionPutReachesAStoppedSubscriber(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	f.putIn(s, "k", "unheard", 0)
	sub := f.farSubscriber("k", "fifo")
	sub.Stop()
	f.putIn(s, "k", "heard", 1)
	testkit.OK(t, s.Close())
	sub.Continue()
	sub.receives("heard", 0)
}

func TestWildcardPublisherRoutesByKey(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("car/*/rpm", ipc.PublisherConfig{})
	one, all := f.Subscriber("car/1/**", ipctest.FIFO(4)), f.Subscriber("**", ipctest.FIFO(4))
	f.Subscriber("car/1/speed", ipctest.FIFO(0))
	testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 2)
	f.Put(pub, "a", 1, ipc.WithKey("car/2/rpm"))
	f.Put(pub, "b", 2, ipc.WithKey("car/1/rpm"))

	f.expectOnly(all, "a", "b")
	sample := f.Take(one)
	testkit.Equal(t, "missed, of what was not meant for it", sample.Missed(), 0)
	sample.Release()
	testkit.Equal(t, "key after Release", sample.Key(), "car/1/rpm")
	testkit.Equal(t, "sequence", sample.Sequence(), 2)
}

func TestWithKeyMustBeConcreteAndMatch(t *testing.T) {
	f := newFixture(t)
	wild, plain := f.Publisher("a/*", ipc.PublisherConfig{}), f.Publisher("a/b", ipc.PublisherConfig{})
	for _, pub := range []*ipc.Publisher{wild, plain} {
		for _, key := range []string{"", "a/*", "b/b", "a/b/c", "a/@v"} {
			_, err := pub.Publish(f.Ctx, f.Loan(pub, 1), ipc.WithKey(key))
			testkit.Is(t, err, ipc.ErrInvalidKey)
		}
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{})
		f.Put(pub, "x", 0, ipc.WithKey("a/b"))
	}
	_, err := wild.Put(f.Ctx, nil)
	testkit.Mentions(t, err, "WithKey")
	_, err = wild.PublishBatch(f.Ctx, []ipc.Loan{f.Loan(wild, 1)})
	testkit.Mentions(t, err, "WithKey")
}

func TestWildcardPublisherOverManyKeys(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k/*", ipctest.FIFO(1))
	pub := f.Publisher("k/**", ipc.PublisherConfig{})
	// Long enough to overflow any bounded cache of keys.
	padding := strings.Repeat("x", 4000)
	for i := range 9000 {
		key := fmt.Sprint("k/", i%8500, padding)
		f.Put(pub, "", 1, ipc.WithKey(key))
		sample := testkit.Must(sub.TryRecv())
		sample.Release()
		testkit.Equal(t, "key", sample.Key(), key)
	}
}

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
		option, want := ipc.WithAttachment(attachment), fmt.Sprintf("%#v", attachment)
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
	for name, queue := range map[string]ipc.Queue{"ring": ipc.Ring(256), "impatient": ipc.FIFO(256).BlockAtMost(0)} {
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

func TestOptionsAllocateNothing(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	sub := f.Subscriber("k/*", ipc.SubscriberConfig{Queue: ipc.FIFO(4).BlockAtMost(time.Hour), Timestamps: true})
	pub := f.PublisherIn(s, "k/*", ipc.PublisherConfig{History: 2})
	keys, turn := [2]string{"k/a", "k/b"}, 0
	round := func() {
		turn++
		key, attachment := keys[turn%2], [8]byte{byte(turn)}
		testkit.Must(pub.Put(f.Ctx, attachment[:], ipc.WithKey(key), ipc.WithPriority(turn%3),
			ipc.WithEncoding(key), ipc.WithAttachment(attachment[:])))
		testkit.Must(s.Put(f.Ctx, key, attachment[:], ipc.WithAttachment(attachment[:])))
		testkit.Must(s.Delete(f.Ctx, key))
		for range 3 {
			sample := testkit.Must(sub.Recv(f.Ctx))
			sample.Retain().Release()
			sample.Release()
		}
	}
	for range 1000 {
		round()
	}
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, round), 0)
}

func TestRetainGivesIndependentHandles(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
		f.Put(pub, "kept", 1, ipc.WithAttachment([]byte("too")))
		handles := [3]ipc.Sample{f.Take(sub)}
		handles[1] = handles[0].Retain()
		handles[2] = handles[1].Retain()
		for _, i := range order {
			testkit.Equal(t, "bytes", string(handles[i].Payload())+string(handles[i].Attachment()), "kepttoo")
			testkit.Equal(t, "held", sub.Stats().Held, 1)
			_, err := pub.TryLoan(1)
			testkit.Is(t, err, ipc.ErrExhausted)
			handles[i].Release()
			handles[i].Release()
		}
		testkit.Equal(t, "held", sub.Stats().Held, 0)
	}
}

func TestRetainedSampleOutlivesEverything(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	sub := f.SubscriberIn(s, "k", ipc.SubscriberConfig{RetainPayload: true})
	pub := f.farPublisher("k", 0)
	pub.put(1, "kept")
	var first ipc.Sample
	for sample, err := range sub.Samples(f.Ctx) {
		testkit.OK(t, err)
		first = sample
		break
	}
	pub.Kill()
	testkit.OK(t, sub.Close())
	testkit.OK(t, s.Close())
	second := first.Retain()
	defer second.Release()
	first.Release()

	onward := f.Subscriber("onward", ipctest.FIFO(1))
	testkit.Must(f.Open().Put(f.Ctx, "onward", second.Payload()))
	f.Expect(onward, "kept")
}

func TestSamplesReleasesUnlessRetainPayload(t *testing.T) {
	for retain, want := range map[bool]int{false: 0, true: 3} {
		f := newFixture(t)
		sub := f.Subscriber("k", ipc.SubscriberConfig{RetainPayload: retain})
		f.putNumbers(f.Publisher("k", ipc.PublisherConfig{}), 1, 3, 1)
		ctx, cancel := context.WithCancel(f.Ctx)
		var (
			samples []ipc.Sample
			last    error
		)
		for sample, err := range sub.Samples(ctx) {
			if samples, last = append(samples, sample), err; len(samples) == 3 {
				cancel()
			}
		}
		cancel()
		testkit.Is(t, last, context.Canceled)
		testkit.Equal(t, "held", sub.Stats().Held, want)
		ipc.ReleaseAll(samples)
		testkit.Equal(t, "held after ReleaseAll", sub.Stats().Held, 0)
	}
}

func stampedWithin(t *testing.T, sample ipc.Sample, from, to time.Time) {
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
		stampedWithin(t, f.Take(asking), from, time.Now())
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
	stampedWithin(t, f.Take(sub), from, to)
}
