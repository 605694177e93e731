package tests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestHigherPriorityGoesFirstAcrossProcesses(t *testing.T) {
	for _, cfg := range []ipc.SubscriberConfig{ipctest.FIFO(2), ipctest.Ring(2)} {
		f := newFixture(t)
		sub := f.Subscriber("k", cfg)
		pubs := [2]farPublisher{f.farPublisher("k", 0), f.farPublisher("k", 0)}
		priorities := []int{0, 5, 32767, 0, 5, 32767}
		for i, priority := range priorities {
			pubs[i%2].beginPut(fmt.Sprint(i), priority)
			pubs[i%2].Expect(1)
		}
		for _, i := range []int{2, 5, 1, 4, 0, 3} {
			sample := f.Take(sub)
			testkit.Equal(t, "payload", string(sample.Payload()), fmt.Sprint(i))
			testkit.Equal(t, "priority", sample.Priority(), priorities[i])
			testkit.Equal(t, "missed", sample.Missed(), 0)
		}
	}
}

func TestPriorityLimits(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for _, priority := range []int{-1, 32768} {
		_, err := pub.Put(f.Ctx, nil, ipc.WithPriority(priority))
		testkit.Is(t, err, ipc.ErrInvalid)
	}
	for i := range 64 {
		f.Put(pub, fmt.Sprint(i), 1, ipc.WithPriority(i*500))
	}
	_, err := pub.Put(f.Ctx, nil, ipc.WithPriority(1))
	testkit.Is(t, err, ipc.ErrLimit)
	testkit.Mentions(t, err, "64")
	testkit.Equal(t, "published", pub.Stats().Published, 64)
	for i := 63; i >= 0; i-- {
		f.Expect(sub, fmt.Sprint(i))
	}
	f.Put(pub, "one in use", 1, ipc.WithPriority(500))
}

func TestPrioritiesAreNotSpent(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	for _, cfg := range []ipc.SubscriberConfig{ipctest.FIFO(4), ipctest.Ring(4), {Queue: ipc.FIFO(4), Group: "g"}} {
		sub := f.Subscriber("k", cfg)
		put := func(priority int) {
			testkit.Equal(t, "reached", testkit.Must(session.Put(f.Ctx, "k", nil, ipc.WithPriority(priority))), 1)
		}
		for low := 0; low < 600; low += 3 {
			put(low + 1)
			put(low)
			put(low + 2)
			for priority := low + 2; priority >= low; priority-- {
				sample := f.Take(sub)
				testkit.Equal(t, "priority", sample.Priority(), priority)
				sample.Release()
			}
		}
		put(0)
		f.Expect(sub, "")
		testkit.OK(t, sub.Close())
	}
}

func TestALossyQueueThatIsOutOfPrioritiesFailsNoPublish(t *testing.T) {
	const priorities = 100
	f := newFixture(t)
	recorder, pub := f.Subscriber("k", ipctest.FIFO(1)), f.Publisher("k", ipc.PublisherConfig{})
	ring := f.Subscriber("k", ipctest.Ring(4))
	bounded := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(4).BlockAtMost(0)})
	for priority := range priorities {
		testkit.Must(pub.Put(f.Ctx, nil, ipc.WithPriority(priority)))
		f.Expect(recorder, "")
	}
	for sub, highest := range map[*ipc.Subscriber]int{ring: priorities - 1, bounded: 63} {
		for i := range 64 {
			sample := f.Take(sub)
			testkit.Equal(t, "priority", sample.Priority(), highest-i)
			sample.Release()
		}
		testkit.Equal(t, "missed", sub.Stats().Missed, priorities-64)
	}
	f.Put(pub, "all have room again", 3, ipc.WithPriority(priorities-1))
}

func TestAReusedLaneIsSeenInTheMiddleOfAnotherPublishersRun(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(64))
	steady, evicting := f.Publisher("k", ipc.PublisherConfig{}), f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	for priority := range 64 {
		f.Put(evicting, "", 1, ipc.WithPriority(priority))
		f.Expect(sub, "")
	}
	f.Put(evicting, "evicted", 1, ipc.WithPriority(63))
	loans := make([]ipc.Loan, 8)
	testkit.Must(steady.PublishBatch(f.Ctx, loans[:testkit.Must(steady.LoanBatch(f.Ctx, 8, loans))], ipc.WithPriority(100)))
	f.Take(sub).Release()
	f.Put(evicting, "urgent", 1, ipc.WithPriority(200))
	f.Expect(sub, "urgent")
}

func TestFullFIFOBlocksOnlyThatPublisherAndPriority(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "1", 1)
	flood := f.stuckPut(f.Ctx, pub, "2", 1)
	f.Put(pub, "urgent", 1, ipc.WithPriority(1))
	f.farPublisher("k", 0).put(1, "other")
	f.Expect(sub, "urgent", "1")
	testkit.OK(t, flood.Wait())
	f.expectOnly(sub, "other", "2")
}

func TestRingBoundHoldsAcrossPublishers(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(4))
	pubs := []farPublisher{f.farPublisher("k", 0), f.farPublisher("k", 0), f.farPublisher("k", 0)}
	for i, who := range []int{0, 0, 0, 0, 0, 1, 2, 1, 0, 2, 2, 1} {
		pubs[who].put(1, fmt.Sprint(i))
	}
	pubs[0].Kill()
	pubs[1].Stop()
	for i, missed := range []uint64{5, 1, 0, 2} {
		sample := f.Take(sub)
		testkit.Equal(t, "payload", string(sample.Payload()), fmt.Sprint(8+i))
		testkit.Equal(t, "missed from its source", sample.Missed(), missed)
	}
	f.ExpectEmpty(sub)
	f.expectTally(sub, 4, 8, 0)
}

func TestOrderHoldsAcrossPublishersWhileSubscriberIsStopped(t *testing.T) {
	f := newFixture(t)
	sub := f.farSubscriber("k", "fifo")
	first := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(first, "alone", 1)
	sub.receives("alone", 0)
	sub.Stop()
	f.Put(first, "1", 1)
	second := f.farPublisher("k", 0)
	second.put(1, "2")
	f.Put(first, "3", 1)
	f.putIn(f.Open(), "k", "4", 1)
	second.put(1, "5")
	second.Kill()
	sub.Continue()
	for i := 1; i <= 5; i++ {
		sub.receives(fmt.Sprint(i), 0)
	}
}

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
	sub := f.farSubscriber("k", "impatient")
	sub.Stop()
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putNumbers(pub, 1, 2, 1)
	f.putNumbers(pub, 3, 30, 0)
	testkit.Equal(t, "published", pub.Stats().Published, 30)
	sub.Continue()
	sub.receives("1", 0)
	f.Put(pub, "31", 1)
	sub.receives("2", 0)
	sub.receives("31", 28)
}

func TestBlockAtMostWaitsForRoomOrItsTime(t *testing.T) {
	const bound = 20 * time.Millisecond
	f := newFixture(t)
	brief, patient := f.Subscriber("a", blockingAtMost(1, bound)), f.Subscriber("b", blockingAtMost(1, time.Hour))
	a, b := f.Publisher("a", ipc.PublisherConfig{}), f.Publisher("b", ipc.PublisherConfig{})
	f.Put(a, "1", 1)
	began := time.Now()
	f.Put(a, "2", 0)
	testkit.Equal(t, "waited its time", time.Since(began) >= bound, true)
	f.expectTally(brief, 0, 1, 1)

	f.Put(b, "1", 1)
	put := f.stuckPut(f.Ctx, b, "2", 1)
	f.await(patient, "1", "2")
	testkit.OK(t, put.Wait())
}

// shortBound keeps the tests that sit out many waits quick.
const shortBound = time.Millisecond

func TestBlockAtMostStopsWaitingAfterTenMisses(t *testing.T) {
	for _, capacity := range []int{0, 1, 3} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			f := newFixture(t)
			sub := f.Subscriber("k", blockingAtMost(capacity, shortBound))
			pub := f.Publisher("k", ipc.PublisherConfig{})
			testkit.Equal(t, "waits", f.waitsAmong(40, pub, 1), 10)
			f.Take(sub)
			testkit.Equal(t, "waits after a take", f.waitsAmong(40, pub, 1), 10)
			f.expectTally(sub, 1, 79-max(capacity, 1), max(capacity, 1))
		})
	}
}

func TestBlockAtMostPinsAtMostHalfThePool(t *testing.T) {
	for _, cfg := range []ipc.PublisherConfig{{Slots: 8, SlotBytes: 64 << 10}, {PoolBytes: 8 * 64 << 10}} {
		f := newFixture(t)
		sub := f.Subscriber("k", blockingAtMost(100, shortBound))
		pub := f.Publisher("k", cfg)
		testkit.Equal(t, "waits", f.waitsAmong(20, pub, 64<<10), 10)
		f.expectTally(sub, 0, 16, 4)

		held := f.Take(sub) // a sign of life, though it frees nothing yet
		testkit.Equal(t, "waits after a take", f.putWaits(pub, 64<<10), true)
		held.Release()
		testkit.Equal(t, "waits after a release", f.putWaits(pub, 64<<10), false)
		f.expectTally(sub, 1, 17, 4)
	}
}

func TestConcurrentBlockedPublishesKeepTheirOrder(t *testing.T) {
	for _, capacity := range []int{0, 1} {
		f := newFixture(t)
		sub := f.Subscriber("k", ipctest.FIFO(capacity))
		pub := f.Publisher("k", ipc.PublisherConfig{})
		f.putNumbers(pub, 1, capacity, 1)
		doomed, cancel := context.WithCancel(f.Ctx)
		var failing, succeeding []testkit.Pending
		for i := capacity + 1; i <= 20; i++ {
			failing = append(failing, f.stuckPut(doomed, pub, "cancelled", 0))
			succeeding = append(succeeding, f.stuckPut(f.Ctx, pub, fmt.Sprint(i), 1))
		}
		cancel()
		for _, put := range failing {
			testkit.Is(t, put.Wait(), context.Canceled)
		}
		for i := 1; i <= 20; i++ {
			sample := testkit.Must(sub.Recv(f.Ctx))
			testkit.Equal(t, "payload, sequence and missed",
				fmt.Sprintln(string(sample.Payload()), sample.Sequence(), sample.Missed()), fmt.Sprintln(i, i, 0))
			sample.Release()
		}
		for _, put := range succeeding {
			testkit.OK(t, put.Wait())
		}
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 20, Subscribers: 1})
	}
}

func TestConcurrentBlockedPublishesAllEndWithThePublisher(t *testing.T) {
	f := newFixture(t)
	full := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(1), ReportEnds: true})
	roomy := f.Subscriber("k", ipctest.Ring(32))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "fits", 2)
	var puts []testkit.Pending
	for range 10 {
		puts = append(puts, f.stuckPut(f.Ctx, pub, "x", 1))
	}
	testkit.OK(t, pub.End())
	for _, put := range puts {
		err := put.Wait()
		testkit.Is(t, err, ipc.ErrClosed)
		testkit.Is(t, err, ipc.ErrPartial)
	}
	f.expectTally(full, 0, 10, 1)
	f.expectTally(roomy, 0, 0, 11)
}

// Goroutines share a publisher and give up at random, against every kind of queue.
func TestConcurrentPublishesAreAllAccountedFor(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 16, SlotBytes: 64})
	var (
		subs             []*ipc.Subscriber
		readers, writers sync.WaitGroup
	)
	for _, cfg := range []ipc.SubscriberConfig{
		ipctest.FIFO(0), ipctest.FIFO(2), ipctest.Ring(2), blockingAtMost(0, 20*time.Microsecond), blockingAtMost(1, 20*time.Microsecond),
	} {
		sub := f.Subscriber("k", cfg)
		subs = append(subs, sub)
		readers.Go(func() {
			var last [2]uint64
			for sample, err := range sub.Samples(f.Ctx) {
				if err != nil {
					if !errors.Is(err, ipc.ErrDisconnected) {
						t.Error(err)
					}
					return
				}
				if sample.Sequence() <= last[sample.Priority()] {
					t.Errorf("sample %d follows %d", sample.Sequence(), last[sample.Priority()])
				}
				last[sample.Priority()] = sample.Sequence()
			}
		})
	}
	for w := range 6 {
		writers.Go(func() {
			for i := range 400 {
				ctx, cancel := context.WithTimeout(f.Ctx, time.Duration(i%20*i%500)*time.Microsecond)
				_, err := pub.Put(ctx, []byte("x"), ipc.WithPriority(w%2))
				if cancel(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	for _, sub := range subs {
		testkit.OK(t, sub.Drain())
	}
	readers.Wait()
	for _, sub := range subs {
		stats := sub.Stats()
		testkit.Equal(t, "received and missed", stats.Received+stats.Missed, pub.Stats().Published)
	}
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
}

// Two publishers race a slow reader, so that both ends drop samples.
func TestMissedIsExactlyTheGapInEachSequence(t *testing.T) {
	const each = 20_000
	for _, cfg := range []ipc.SubscriberConfig{ipctest.Ring(0), ipctest.Ring(8), blockingAtMost(4, 0), blockingAtMost(0, time.Microsecond)} {
		f := newFixture(t)
		cfg.ReportEnds = true
		sub := f.Subscriber("k", cfg)
		var writers sync.WaitGroup
		t.Cleanup(writers.Wait)
		for _, pub := range []*ipc.Publisher{f.Publisher("k", ipc.PublisherConfig{}), f.Publisher("k", ipc.PublisherConfig{Slots: 6, SlotBytes: 8})} {
			writers.Go(func() {
				var err error
				for i := 0; i < each && err == nil; i++ {
					_, err = pub.Put(f.Ctx, nil)
				}
				if err = errors.Join(err, pub.End()); err != nil {
					t.Error(err)
				}
			})
		}
		last := map[ipc.Source]uint64{}
		for sample, err := range sub.Samples(f.Ctx) {
			if errors.Is(err, io.EOF) {
				break
			} else if _, isEnd := errors.AsType[*ipc.EndError](err); isEnd {
				continue
			}
			testkit.OK(t, err)
			testkit.Equal(t, "missed", sample.Missed(), sample.Sequence()-last[sample.Source()]-1)
			last[sample.Source()] = sample.Sequence()
		}
		stats := sub.Stats()
		testkit.Equal(t, "received and missed", stats.Received+stats.Missed, 2*each)
	}
}
