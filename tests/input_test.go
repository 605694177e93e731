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

// errOf keeps only a call's error.
func errOf[T any](_ T, err error) error { return err }

func TestBadKeysAreRefused(t *testing.T) {
	f := newFixture(t)
	s := f.open()
	testkit.NoLeaks(t)
	for _, key := range []string{"", "/", "/a", "a/", "a//b", "a*", "a/#", "a?b", "a/$b", "\xff", strings.Repeat("k", 4097)} {
		testkit.Is(t, errOf(s.DeclarePublisher(key, ipc.PublisherConfig{})), ipc.ErrInvalidKey)
		testkit.Is(t, errOf(s.DeclareSubscriber(key, ipc.SubscriberConfig{})), ipc.ErrInvalidKey)
	}
	testkit.Mentions(t, errOf(s.DeclareSubscriber("cam//left", ipc.SubscriberConfig{})), "cam//left")
}

func TestUnusualKeysWork(t *testing.T) {
	f := newFixture(t)
	from, to := f.open(), f.open()
	for _, key := range []string{"..", "a b/\"c\"\\", "line\nbreak", "é/日本", strings.Repeat("<", 4096)} {
		sub := f.subscriberIn(to, key, fifoOf(1))
		f.put(f.publisherIn(from, key, ipc.PublisherConfig{}), "x", 1)
		testkit.Equal(t, "key", f.take(sub).Key(), key)
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	f := newFixture(t)
	s := f.open()
	testkit.NoLeaks(t)
	refused := func(err error, words ...string) {
		t.Helper()
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, words...)
	}
	for _, n := range []int{-1, math.MinInt, 1 << 40, math.MaxInt} {
		for _, cfg := range []ipc.SubscriberConfig{ringOf(n), fifoOf(n)} {
			refused(errOf(s.DeclareSubscriber("the/key", cfg)), "the/key", "capacity", fmt.Sprint(n))
		}
		refused(errOf(s.DeclareSubscriber("the/key", ipc.SubscriberConfig{MaxHeld: n})), "MaxHeld")
		refused(errOf(ipc.Open(ipc.Config{Dir: f.dir, PoolBytes: n})), "PoolBytes")
		refused(errOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{PoolBytes: n})), "the/key", "PoolBytes")
		refused(errOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{Slots: n, SlotBytes: 1})), "Slots")
		refused(errOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{Slots: 1, SlotBytes: n})), "SlotBytes")
	}
	refused(errOf(s.DeclareSubscriber("k", fifoOf(1<<24+1))), "capacity")
	for _, cfg := range []ipc.PublisherConfig{
		{Slots: 4}, {SlotBytes: 64}, {Slots: 4, SlotBytes: 64, PoolBytes: page}, {Slots: 1 << 24, SlotBytes: 1 << 36},
	} {
		refused(errOf(s.DeclarePublisher("k", cfg)), "Slot")
	}
	f.expectEntries(1)
}

func TestLargestQueuesAndPoolWork(t *testing.T) {
	testkit.SkipIfEmulated(t, "it cannot map hundreds of GiB")
	f := newFixture(t)
	pub := f.publisher("k", ipc.PublisherConfig{PoolBytes: ipc.MaxPoolBytes})
	for _, queue := range []ipc.Queue{ipc.Ring(1 << 24), ipc.FIFO(1 << 24)} {
		sub := f.subscriber("k", ipc.SubscriberConfig{Queue: queue, MaxHeld: 1 << 24})
		f.put(pub, "x", 1)
		f.expect(sub, "x")
		testkit.OK(t, sub.Close())
	}
}

func TestBadDirectoryIsRefused(t *testing.T) {
	testkit.NoLeaks(t)
	file := filepath.Join(t.TempDir(), "file")
	testkit.OK(t, os.WriteFile(file, nil, 0o600))
	err := errOf(ipc.Open(ipc.Config{Dir: file}))
	testkit.Is(t, err, syscall.ENOTDIR)
	testkit.Mentions(t, err, file)
}

func TestBadSizesAreRefused(t *testing.T) {
	for setting, cfg := range map[string]ipc.PublisherConfig{
		"PoolBytes": {PoolBytes: 1000}, "SlotBytes": {Slots: 4, SlotBytes: 1000},
	} {
		f := newFixture(t)
		pub := f.publisher("the/key", cfg)
		f.loan(pub, 1000).Discard() // so that there is a buffer to reuse
		for size, want := range map[int]error{
			-1: ipc.ErrInvalid, math.MinInt: ipc.ErrInvalid, 1001: ipc.ErrTooLarge, math.MaxInt: ipc.ErrTooLarge,
		} {
			for _, err := range []error{
				errOf(pub.Loan(f.ctx, size)), errOf(pub.TryLoan(size)), errOf(pub.LoanBatch(f.ctx, size, make([]ipc.Loan, 2))),
			} {
				testkit.Is(t, err, want)
				testkit.Mentions(t, err, "the/key", fmt.Sprint(size))
			}
		}
		err := errOf(pub.Put(f.ctx, make([]byte, 1001)))
		testkit.Is(t, err, ipc.ErrTooLarge)
		testkit.Mentions(t, err, setting)
		testkit.Is(t, pub.WaitSubscribers(f.ctx, -1), ipc.ErrInvalid)
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{})
	}
}

func TestStaleLoan(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.subscriber("k", fifoOf(4)), f.publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 8})
	published := f.loan(pub, 8)
	testkit.Must(pub.Publish(f.ctx, published))
	f.take(sub).Release()
	discarded := f.loan(pub, 8)
	discarded.Discard()
	current := f.loan(pub, 4) // the same slot again
	copy(current.Bytes(), "mine")

	for _, stale := range []ipc.Loan{published, discarded, {}} {
		expectPanic(t, "Loan", func() { stale.Bytes() })
		expectPanic(t, "Loan", func() { stale.Truncate(0) })
		testkit.Is(t, errOf(pub.Publish(f.ctx, stale)), ipc.ErrStale)
		testkit.Is(t, errOf(pub.TryPublish(stale)), ipc.ErrStale)
		testkit.Is(t, errOf(pub.PublishBatch(f.ctx, []ipc.Loan{stale})), ipc.ErrStale)
		stale.Discard()
	}
	testkit.Must(pub.Publish(f.ctx, current))
	f.expect(sub, "mine")
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 2, Subscribers: 1})
}

func TestForeignLoanIsRefusedAndConsumed(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriber("*", fifoOf(4))
	pub, other := f.publisher("mine", ipc.PublisherConfig{}), f.publisher("theirs", ipc.PublisherConfig{})
	err := errOf(pub.Publish(f.ctx, f.loan(other, 8)))
	testkit.Is(t, err, ipc.ErrInvalid)
	testkit.Mentions(t, err, "mine", "theirs")
	batch := []ipc.Loan{f.loan(pub, 8), f.loan(other, 8), f.loan(pub, 8), f.loan(other, 8)}
	testkit.Is(t, errOf(pub.PublishBatch(f.ctx, batch)), ipc.ErrInvalid)
	f.expectEmpty(sub)
	f.expectInUse(pub, 0)
	f.expectInUse(other, 0)
}

func TestStaleSample(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.subscriber("k", fifoOf(4)), f.publisher("k", ipc.PublisherConfig{})
	f.send(pub, 1, 2, 64, 1)
	released := f.take(sub)
	released.Release()
	current := f.take(sub)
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
	s := f.open()
	pub, sub := f.publisherIn(s, "the/key", ipc.PublisherConfig{}), f.subscriberIn(s, "the/key", fifoOf(1))
	f.put(pub, "dropped", 1)
	first, second := f.loan(pub, 8), f.loan(pub, 8)
	testkit.OK(t, pub.Close())
	testkit.OK(t, sub.Close())
	for _, err := range []error{
		errOf(pub.Loan(f.ctx, 8)), errOf(pub.TryLoan(8)), errOf(pub.LoanBatch(f.ctx, 8, make([]ipc.Loan, 1))),
		errOf(pub.Publish(f.ctx, first)), errOf(pub.PublishBatch(f.ctx, []ipc.Loan{second})), errOf(pub.Put(f.ctx, nil)),
		pub.WaitSubscribers(f.ctx, 1),
		errOf(sub.Recv(f.ctx)), errOf(sub.TryRecv()), errOf(sub.RecvBatch(f.ctx, make([]ipc.Sample, 1))),
	} {
		testkit.Is(t, err, ipc.ErrClosed)
		testkit.Mentions(t, err, "the/key")
	}
	testkit.OK(t, s.Close())
	testkit.Is(t, errOf(s.DeclarePublisher("k", ipc.PublisherConfig{})), ipc.ErrClosed)
	testkit.Is(t, errOf(s.DeclareSubscriber("k", ipc.SubscriberConfig{})), ipc.ErrClosed)
	testkit.Equal(t, "HasSubscribers", pub.HasSubscribers(), false)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 1})
	f.expectCounts(sub, ipc.SubscriberStats{Missed: 1})
}
