package tests

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// expectPanic checks that call panics with a message that has the word.
func expectPanic(t *testing.T, word string, call func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := recover(); got == nil || !strings.Contains(fmt.Sprint(got), word) {
			t.Fatalf("got panic %v, want one that mentions %q", got, word)
		}
	}()
	call()
}

func TestBadKeysAreRefused(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	testkit.NoLeaks(t)
	for _, key := range []string{"", "/", "/a", "a/", "a//b", "a*", "a/#", "a?b", "a/$b", "\xff", strings.Repeat("k", 4097)} {
		testkit.Is(t, testkit.ErrOf(s.DeclarePublisher(key, ipc.PublisherConfig{})), ipc.ErrInvalidKey)
		testkit.Is(t, testkit.ErrOf(s.DeclareSubscriber(key, ipc.SubscriberConfig{})), ipc.ErrInvalidKey)
	}
	testkit.Mentions(t, testkit.ErrOf(s.DeclareSubscriber("cam//left", ipc.SubscriberConfig{})), "cam//left")
}

func TestUnusualKeysWork(t *testing.T) {
	f := newFixture(t)
	from, to := f.Open(), f.Open()
	for _, key := range []string{"..", "a b/\"c\"\\", "line\nbreak", "é/日本", strings.Repeat("<", 4096)} {
		sub := f.SubscriberIn(to, key, ipctest.FIFO(1))
		f.Put(f.PublisherIn(from, key, ipc.PublisherConfig{}), "x", 1)
		testkit.Equal(t, "key", f.Take(sub).Key(), key)
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	testkit.NoLeaks(t)
	refused := func(err error, words ...string) {
		t.Helper()
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, words...)
	}
	for _, n := range []int{-1, math.MinInt, 1 << 40, math.MaxInt} {
		for _, cfg := range []ipc.SubscriberConfig{ipctest.Ring(n), ipctest.FIFO(n)} {
			refused(testkit.ErrOf(s.DeclareSubscriber("the/key", cfg)), "the/key", "capacity", fmt.Sprint(n))
		}
		refused(testkit.ErrOf(s.DeclareSubscriber("the/key", ipc.SubscriberConfig{MaxHeld: n})), "MaxHeld")
		refused(testkit.ErrOf(ipc.Open(ipc.Config{Dir: f.Dir, PoolBytes: n})), "PoolBytes")
		refused(testkit.ErrOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{PoolBytes: n})), "the/key", "PoolBytes")
		refused(testkit.ErrOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{Slots: n, SlotBytes: 1})), "Slots")
		refused(testkit.ErrOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{Slots: 1, SlotBytes: n})), "SlotBytes")
	}
	refused(testkit.ErrOf(s.DeclareSubscriber("k", ipctest.FIFO(1<<24+1))), "capacity")
	for _, cfg := range []ipc.PublisherConfig{
		{Slots: 4}, {SlotBytes: 64}, {Slots: 4, SlotBytes: 64, PoolBytes: page}, {Slots: 1 << 24, SlotBytes: 1 << 36},
	} {
		refused(testkit.ErrOf(s.DeclarePublisher("k", cfg)), "Slot")
	}
	f.expectEntries(1)
}

func TestLargestQueuesAndPoolWork(t *testing.T) {
	testkit.SkipIfEmulated(t, "it cannot map hundreds of GiB")
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: ipc.MaxPoolBytes})
	for _, queue := range []ipc.Queue{ipc.Ring(1 << 24), ipc.FIFO(1 << 24)} {
		sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: queue, MaxHeld: 1 << 24})
		f.Put(pub, "x", 1)
		f.Expect(sub, "x")
		testkit.OK(t, sub.Close())
	}
}

func TestBadDirectoryIsRefused(t *testing.T) {
	testkit.NoLeaks(t)
	file := filepath.Join(t.TempDir(), "file")
	testkit.OK(t, os.WriteFile(file, nil, 0o600))
	err := testkit.ErrOf(ipc.Open(ipc.Config{Dir: file}))
	testkit.Is(t, err, syscall.ENOTDIR)
	testkit.Mentions(t, err, file)
}

func TestBadSizesAreRefused(t *testing.T) {
	for setting, cfg := range map[string]ipc.PublisherConfig{
		"PoolBytes": {PoolBytes: 1000}, "SlotBytes": {Slots: 4, SlotBytes: 1000},
	} {
		f := newFixture(t)
		pub := f.Publisher("the/key", cfg)
		f.Loan(pub, 1000).Discard() // so that there is a buffer to reuse
		for size, want := range map[int]error{
			-1: ipc.ErrInvalid, math.MinInt: ipc.ErrInvalid, 1001: ipc.ErrTooLarge, math.MaxInt: ipc.ErrTooLarge,
		} {
			for _, err := range []error{
				testkit.ErrOf(pub.Loan(f.Ctx, size)), testkit.ErrOf(pub.TryLoan(size)), testkit.ErrOf(pub.LoanBatch(f.Ctx, size, make([]ipc.Loan, 2))),
			} {
				testkit.Is(t, err, want)
				testkit.Mentions(t, err, "the/key", fmt.Sprint(size))
			}
		}
		err := testkit.ErrOf(pub.Put(f.Ctx, make([]byte, 1001)))
		testkit.Is(t, err, ipc.ErrTooLarge)
		testkit.Mentions(t, err, setting)
		testkit.Is(t, pub.WaitSubscribers(f.Ctx, -1), ipc.ErrInvalid)
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{})
	}
}

func TestStaleLoan(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(4)), f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 8})
	published := f.Loan(pub, 8)
	testkit.Must(pub.Publish(f.Ctx, published))
	f.Take(sub).Release()
	discarded := f.Loan(pub, 8)
	discarded.Discard()
	current := f.Loan(pub, 4) // the same slot again
	copy(current.Bytes(), "mine")

	for _, stale := range []ipc.Loan{published, discarded, {}} {
		expectPanic(t, "Loan", func() { stale.Bytes() })
		expectPanic(t, "Loan", func() { stale.Truncate(0) })
		testkit.Is(t, testkit.ErrOf(pub.Publish(f.Ctx, stale)), ipc.ErrStale)
		testkit.Is(t, testkit.ErrOf(pub.TryPublish(stale)), ipc.ErrStale)
		testkit.Is(t, testkit.ErrOf(pub.PublishBatch(f.Ctx, []ipc.Loan{stale})), ipc.ErrStale)
		stale.Discard()
	}
	testkit.Must(pub.Publish(f.Ctx, current))
	f.Expect(sub, "mine")
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 2, Subscribers: 1})
}

func TestForeignLoanIsRefusedAndConsumed(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("*", ipctest.FIFO(4))
	pub, other := f.Publisher("mine", ipc.PublisherConfig{}), f.Publisher("theirs", ipc.PublisherConfig{})
	err := testkit.ErrOf(pub.Publish(f.Ctx, f.Loan(other, 8)))
	testkit.Is(t, err, ipc.ErrInvalid)
	testkit.Mentions(t, err, "mine", "theirs")
	batch := []ipc.Loan{f.Loan(pub, 8), f.Loan(other, 8), f.Loan(pub, 8), f.Loan(other, 8)}
	testkit.Is(t, testkit.ErrOf(pub.PublishBatch(f.Ctx, batch)), ipc.ErrInvalid)
	f.ExpectEmpty(sub)
	f.expectInUse(pub, 0)
	f.expectInUse(other, 0)
}

func TestStaleSample(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(4)), f.Publisher("k", ipc.PublisherConfig{})
	f.send(pub, 1, 2, 64, 1)
	released := f.Take(sub)
	released.Release()
	current := f.Take(sub)
	for _, stale := range []ipc.Sample{released, {}} {
		expectPanic(t, "released", func() { stale.Payload() })
		stale.Release()
		ipc.ReleaseAll([]ipc.Sample{stale, stale})
	}
	testkit.Equal(t, "key", released.Key(), "k")
	testkit.OK(t, ipctest.Intact(current, ipctest.Always(64)))
	f.expectCounts(sub, ipc.SubscriberStats{Received: 2, Held: 1, Publishers: 1})
	f.expectInUse(pub, 64)
}

func TestClosedHandles(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	pub, sub := f.PublisherIn(s, "the/key", ipc.PublisherConfig{}), f.SubscriberIn(s, "the/key", ipctest.FIFO(1))
	f.Put(pub, "dropped", 1)
	first, second := f.Loan(pub, 8), f.Loan(pub, 8)
	testkit.OK(t, pub.Close())
	testkit.OK(t, sub.Close())
	for _, err := range []error{
		testkit.ErrOf(pub.Loan(f.Ctx, 8)), testkit.ErrOf(pub.TryLoan(8)), testkit.ErrOf(pub.LoanBatch(f.Ctx, 8, make([]ipc.Loan, 1))),
		testkit.ErrOf(pub.Publish(f.Ctx, first)), testkit.ErrOf(pub.PublishBatch(f.Ctx, []ipc.Loan{second})), testkit.ErrOf(pub.Put(f.Ctx, nil)),
		pub.WaitSubscribers(f.Ctx, 1),
		testkit.ErrOf(sub.Recv(f.Ctx)), testkit.ErrOf(sub.TryRecv()), testkit.ErrOf(sub.RecvBatch(f.Ctx, make([]ipc.Sample, 1))),
	} {
		testkit.Is(t, err, ipc.ErrClosed)
		testkit.Mentions(t, err, "the/key")
	}
	testkit.OK(t, s.Close())
	testkit.Is(t, testkit.ErrOf(s.DeclarePublisher("k", ipc.PublisherConfig{})), ipc.ErrClosed)
	testkit.Is(t, testkit.ErrOf(s.DeclareSubscriber("k", ipc.SubscriberConfig{})), ipc.ErrClosed)
	testkit.Equal(t, "HasSubscribers", pub.HasSubscribers(), false)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 1})
	f.expectCounts(sub, ipc.SubscriberStats{Missed: 1})
}
