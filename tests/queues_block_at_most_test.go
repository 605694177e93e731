package tests

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// shortBound keeps the tests that sit out many waits quick.
const shortBound = time.Millisecond

func blockingAtMost(capacity int, d time.Duration) ipc.SubscriberConfig {
	return ipc.SubscriberConfig{Queue: ipc.FIFO(capacity).BlockAtMost(d)}
}

// putWaits publishes, and reports whether that had to wait.
func (f *fixture) putWaits(pub *ipc.Publisher, size int) bool {
	f.T.Helper()
	// Only a publish that would have to wait fails for its context.
	_, err := pub.Publish(testkit.Cancelled(), f.Loan(pub, size))
	if err == nil {
		return false
	}
	testkit.Is(f.T, err, ipc.ErrFull)
	testkit.Equal(f.T, "reached after the wait", testkit.Must(pub.Publish(f.Ctx, f.Loan(pub, size))), 0)
	return true
}

// waitsAmong publishes n samples and counts those that had to wait.
func (f *fixture) waitsAmong(n int, pub *ipc.Publisher, size int) (waits int) {
	f.T.Helper()
	for range n {
		if f.putWaits(pub, size) {
			waits++
		}
	}
	return waits
}

func TestBlockAtMostZeroMissesTheNewSample(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "no-wait", 2)
	sub.Stop()
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putNumbers(pub, 1, 2, 1)
	f.putNumbers(pub, 3, 30, 0)
	testkit.Equal(t, "published", pub.Stats().Published, 30)
	sub.Continue()
	sub.receive("1", 0)
	f.Put(pub, "31", 1)
	sub.receive("2", 0)
	sub.receive("31", 28)
}

func TestBlockAtMostWaitsForRoomOrItsTime(t *testing.T) {
	const bound = 20 * time.Millisecond
	f := newFixture(t)
	brief := f.Subscriber("a", blockingAtMost(1, bound))
	long := f.Subscriber("b", blockingAtMost(1, time.Hour))
	a, b := f.Publisher("a", ipc.PublisherConfig{}), f.Publisher("b", ipc.PublisherConfig{})
	f.Put(a, "1", 1)
	began := time.Now()
	f.Put(a, "2", 0)
	testkit.Equal(t, "waited its time", time.Since(began) >= bound, true)
	f.expectCounts(brief, 0, 1, 1)

	f.Put(b, "1", 1)
	put := f.blockedPut(f.Ctx, b, "2", 1)
	f.receive(long, "1", "2")
	testkit.OK(t, put.Wait())
}

func TestBlockAtMostStopsWaitingAfterTenMisses(t *testing.T) {
	for _, capacity := range []int{0, 1, 3} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			f := newFixture(t)
			sub := f.Subscriber("k", blockingAtMost(capacity, shortBound))
			pub := f.Publisher("k", ipc.PublisherConfig{})
			testkit.Equal(t, "waits", f.waitsAmong(40, pub, 1), 10)
			f.Take(sub)
			testkit.Equal(t, "waits after a take", f.waitsAmong(40, pub, 1), 10)
			f.expectCounts(sub, 1, 79-max(capacity, 1), max(capacity, 1))
		})
	}
}

func TestBlockAtMostPinsAtMostHalfThePool(t *testing.T) {
	for _, cfg := range []ipc.PublisherConfig{{Slots: 8, SlotBytes: 64 << 10}, {PoolBytes: 8 * 64 << 10}} {
		f := newFixture(t)
		sub := f.Subscriber("k", blockingAtMost(100, shortBound))
		pub := f.Publisher("k", cfg)
		testkit.Equal(t, "waits", f.waitsAmong(20, pub, 64<<10), 10)
		f.expectCounts(sub, 0, 16, 4)

		held := f.Take(sub) // a sign of life, though it frees nothing yet
		testkit.Equal(t, "waits after a take", f.putWaits(pub, 64<<10), true)
		held.Release()
		testkit.Equal(t, "waits after a release", f.putWaits(pub, 64<<10), false)
		f.expectCounts(sub, 1, 17, 4)
	}
}

func TestStuckBoundedFIFOsNeverBlockAPublisher(t *testing.T) {
	bounded := ipc.SubscriberConfig{Queue: ipc.FIFO(1000).BlockAtMost(time.Microsecond)}
	for _, slots := range []int{4, 5, 16, 128} {
		for _, apart := range []int{0, 1, slots} { // samples between their coming
			t.Run(fmt.Sprintf("slots=%d/apart=%d", slots, apart), func(t *testing.T) {
				f := newFixture(t)
				pub := f.Publisher("k", ipc.PublisherConfig{Slots: slots, SlotBytes: sampleBytes})
				publish := func(samples int) {
					for loans := make([]ipc.Loan, runLength); samples > 0; {
						l, err := pub.TryLoan(sampleBytes) // with one free, LoanBatch does not wait
						testkit.OK(t, err)
						l.Discard()
						n, errLoan := pub.LoanBatch(f.Ctx, sampleBytes, loans[:min(samples, runLength)])
						_, err = pub.PublishBatch(f.Ctx, loans[:n])
						testkit.OK(t, errors.Join(errLoan, err))
						samples -= n
					}
				}
				f.Subscriber("k", bounded)
				publish(apart)
				second := f.Subscriber("k", bounded)
				publish(4 * slots)
				stats := second.Stats()
				testkit.Equal(t, "missed and waiting", int(stats.Missed)+stats.Waiting, 4*slots)
			})
		}
	}
}

func TestStalledBoundedQueuesLeaveMemoryWhateverTheSizes(t *testing.T) {
	const subscribers = 8
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{PoolBytes: 1 << 20})
	for i := range subscribers {
		f.Subscriber(fmt.Sprint("k/", i), ipc.SubscriberConfig{Queue: ipc.FIFO(1000).BlockAtMost(0)})
	}
	for i := range 5000 {
		loan, err := pub.TryLoan([]int{2048, 64, 1300}[i%3])
		testkit.OK(t, err)
		testkit.Must(pub.TryPublish(loan, ipc.WithKey(fmt.Sprint("k/", i%subscribers))))
	}
}
