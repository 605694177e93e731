package tests

import (
	"sync/atomic"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestShortMemoryEvictsFromAllRings(t *testing.T) {
	for name, cfg := range fourPages {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a := f.Subscriber("k", ipctest.Ring(100))
			b := f.Subscriber("k", ipctest.Ring(100))
			pub := f.Publisher("k", cfg)
			testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 1, 20, ipctest.Always(page)))
			for _, sub := range []*ipc.Subscriber{a, b} {
				f.expectStats(sub, ipc.SubscriberStats{Missed: 16, Waiting: 4, Publishers: 1})
				f.expectSequence(sub, 17, 16)
				f.consume(sub, 18, 20, page)
			}
		})
	}
}

func TestNewestSampleIsEvictedLast(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(100))
	pub := f.Publisher("k", fourPages["fixed"])
	f.send(pub, 1, 4, page, 1)
	for waiting := 3; waiting >= 0; waiting-- {
		f.Loan(pub, page)
		f.expectStats(sub, ipc.SubscriberStats{Missed: uint64(4 - waiting), Waiting: waiting, Publishers: 1})
	}
	f.ExpectEmpty(sub)
}

func TestUnreadRingsNeverStarveAPublisher(t *testing.T) {
	const budget = 64 << 10
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: budget})
	subs := []*ipc.Subscriber{
		f.Subscriber("k", ipctest.Ring(1)),
		f.Subscriber("k", ipctest.Ring(50)),
		f.Subscriber("k", ipctest.Ring(1<<16)),
	}
	testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 1, 20_000, ipctest.Sized))
	testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 20_001, 20_001, ipctest.Always(budget)))
	for _, sub := range subs {
		f.expectSequence(sub, 20_001, 20_000)
	}
}

// Taking a sample from a Ring frees nothing while a FIFO has it too.
func TestNoEvictionThatFreesNothing(t *testing.T) {
	for name, cfg := range fourPages {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			lossy := f.Subscriber("k", ipctest.Ring(100))
			lossless := f.Subscriber("k", ipctest.FIFO(100))
			pub := f.Publisher("k", cfg)
			f.send(pub, 1, 4, page, 2)
			testkit.Is(t, testkit.ErrOf(pub.TryLoan(page)), ipc.ErrExhausted)
			f.expectStats(lossy, ipc.SubscriberStats{Waiting: 4, Publishers: 1})

			// Once only the ring has the oldest, a waiting loan takes it.
			publishing := f.blockedSend(pub, 5, page, 2)
			f.consume(lossless, 1, 1, page)
			testkit.OK(t, publishing.Wait())
			f.expectStats(lossy, ipc.SubscriberStats{Missed: 1, Waiting: 4, Publishers: 1})
		})
	}
}

func TestNoEvictionThatFreesTooLittle(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(100))
	pub := f.Publisher("k", fourPages["budget"])
	f.send(pub, 1, 4, page, 1)
	f.Take(sub)
	testkit.Is(t, testkit.ErrOf(pub.TryLoan(4*page)), ipc.ErrExhausted)
	f.consume(sub, 2, 4, page)
}

// Each page has one sample that a FIFO needs, so evicting the others frees no page.
func TestNothingIsEvictedFromPagesThatWouldStay(t *testing.T) {
	const pages = 8
	f := newFixture(t)
	ring := f.Subscriber("k/*", ipctest.Ring(1000))
	holder := f.Subscriber("k/held", ipctest.FIFO(1000))
	pub := f.Publisher("k/*", ipc.PublisherConfig{PoolBytes: pages * 4096})
	for range pages {
		f.putFilled(pub, 64, 1, ipc.WithKey("k/held"))
		for range 63 {
			f.putFilled(pub, 64, 2, ipc.WithKey("k/free"))
		}
	}
	testkit.Is(t, testkit.ErrOf(pub.TryLoan(8192)), ipc.ErrExhausted)
	testkit.Equal(t, "missed for nothing", ring.Stats().Missed, 0)
	releaseWaiting(holder)
	f.Loan(pub, 8192)
	testkit.Equal(t, "missed for two pages", ring.Stats().Missed, 128)
}

// A pool that is short takes back what a closed subscriber left unread before it evicts from a Ring.
func TestClosedSubscribersQueueGoesBeforeAnyEviction(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", fourPages["fixed"])
	leaving := f.Subscriber("k", ipctest.FIFO(8))
	f.send(pub, 1, 2, page, 1)
	held := f.Take(leaving) // keeps its link
	testkit.OK(t, leaving.Drain())
	staying := f.Subscriber("k", ipctest.Ring(8))
	f.send(pub, 3, 4, page, 1)
	testkit.OK(t, leaving.Close())
	f.send(pub, 5, 5, page, 1)
	f.consume(staying, 3, 5, page)
	testkit.OK(t, ipctest.Intact(held, ipctest.Always(page)))
}

// Publishers take back unread samples while the subscriber receives them.
func TestRingRacesWithEviction(t *testing.T) {
	const publishers, count = 3, 20_000
	for _, capacity := range []int{2, 1000} {
		f := newFixture(t)
		sub := f.Subscriber("k", ipctest.Ring(capacity))
		for range publishers {
			f.remotePublisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20}).startSend(1, count, mixed)
		}
		last := map[ipc.Source]uint64{}
		batch := make([]ipc.Sample, 3)
		accounted := func() uint64 {
			stats := sub.Stats()
			return stats.Received + stats.Missed
		}
		for accounted() < publishers*count {
			n, err := sub.RecvBatch(f.Ctx, batch)
			testkit.OK(t, err)
			for _, s := range batch[:n] {
				testkit.OK(t, ipctest.Intact(s, ipctest.Sized))
				testkit.Equal(t, "sequence", s.Sequence(), last[s.Source()]+s.Missed()+1)
				last[s.Source()] = s.Sequence()
			}
			ipc.ReleaseAll(batch[:n])
		}
		f.ExpectEmpty(sub)
	}
}

// A sample that is being evicted is either waiting or missed, never both or neither.
func TestStatsCountEachSampleOnceDuringEviction(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(8))
	pub := f.Publisher("k", fourPages["budget"])
	f.Publisher("k", ipc.PublisherConfig{}) // a lone link takes a shorter path
	var (
		begun, returned atomic.Uint64
		finished        atomic.Bool
	)
	sent := concurrently(t, 1, func(int) error {
		for !finished.Load() {
			begun.Add(4)
			testkit.Must(ipctest.Send(f.Ctx, pub, 1, 4, ipctest.Always(1)))
			returned.Add(4)
			for range 50 { // the first evicts all four
				testkit.Must(pub.TryLoan(4 * page)).Discard()
			}
		}
		return nil
	})
	defer sent()
	defer finished.Store(true)
	for range 100_000 {
		least := returned.Load()
		stats := sub.Stats()
		most := begun.Load()
		if sum := stats.Missed + uint64(stats.Waiting); sum < least || sum > most {
			t.Fatalf("the stats are %+v with %d to %d published", stats, least, most)
		}
	}
}
