package tests

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// A row is the neighbouring buffers of one batch, which travel as one.
const rowSize, rowBytes = 64, 64

func (f *fixture) publishRow(pub *ipc.Publisher, from, n int, opts ...ipc.Option) {
	f.T.Helper()
	testkit.Equal(f.T, "published", testkit.Must(pub.PublishBatch(f.Ctx, f.batch(pub, from, n), opts...)), n)
}

// takeRow receives up to limit samples, which must be the n from a number on.
func (f *fixture) takeRow(sub *ipc.Subscriber, limit, from, n int) []ipc.Sample {
	f.T.Helper()
	samples := make([]ipc.Sample, limit)
	testkit.Equal(f.T, "received", testkit.Must(sub.RecvBatch(f.Ctx, samples)), n)
	f.T.Cleanup(func() { ipc.ReleaseAll(samples) })
	for i, s := range samples[:n] {
		testkit.Equal(f.T, "sequence", s.Sequence(), uint64(from+i))
	}
	f.expectIntact(samples[:n])
	return samples[:n]
}

func (f *fixture) expectIntact(samples []ipc.Sample) {
	f.T.Helper()
	for _, s := range samples {
		testkit.OK(f.T, ipctest.Intact(s, ipctest.Always(rowBytes)))
	}
}

// overwriteFree fills buffers that are free, which a held sample must not be among.
func (f *fixture) overwriteFree(pub *ipc.Publisher) {
	f.T.Helper()
	for _, l := range f.batch(pub, 1e6, 2*rowSize) {
		l.Discard()
	}
}

// eachRowReader runs a test for both queues, with one publisher and with a second that is idle.
func eachRowReader(t *testing.T, cfg ipc.SubscriberConfig, capacity int, test func(*fixture, *ipc.Publisher, *ipc.Subscriber)) {
	for name, queue := range map[string]ipc.Queue{"fifo": ipc.FIFO(capacity), "ring": ipc.Ring(capacity)} {
		for _, merged := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/merged=%t", name, merged), func(t *testing.T) {
				f := newFixture(t)
				cfg.Queue = queue
				sub := f.Subscriber("k", cfg)
				if merged {
					f.Publisher("k", ipc.PublisherConfig{})
				}
				test(f, f.Publisher("k", ipc.PublisherConfig{}), sub)
			})
		}
	}
}

func TestRowsAreReadInAnyBatchSize(t *testing.T) {
	eachRowReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		next := 1
		for _, published := range []int{2, 63, 64, 65, 128} {
			for _, limit := range []int{1, 2, 7, 63, 64, 100} {
				f.publishRow(pub, next, published, ipc.WithAttachment([]byte{byte(limit)}))
				for left := published; left > 0; {
					testkit.Equal(f.T, "waiting", sub.Stats().Waiting, left)
					n := min(limit, left)
					samples := f.takeRow(sub, limit, next, n)
					testkit.Equal(f.T, "attachment", samples[n-1].Attachment()[0], byte(limit))
					ipc.ReleaseAll(samples)
					next, left = next+n, left-n
					f.expectInUse(pub, left*rowBytes)
				}
				f.ExpectEmpty(sub)
			}
		}
	})
}

func TestRowsAreReleasedAndRetainedInAnyOrder(t *testing.T) {
	eachRowReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		random := rand.New(rand.NewPCG(1, 2))
		var stale []ipc.Sample
		for next := 1; next < 300; next += 100 {
			f.publishRow(pub, next, 100)
			handles := slices.Concat(f.takeRow(sub, 30, next, 30), f.takeRow(sub, 100, next+30, 70))
			for len(handles) > 0 {
				from := random.IntN(len(handles))
				if random.IntN(3) == 0 {
					handles = slices.Insert(handles, random.IntN(len(handles)), handles[from].Retain())
					continue
				}
				to := min(from+1+random.IntN(6), len(handles))
				ipc.ReleaseAll(handles[from:to])
				stale = append(stale, handles[from:to]...)
				handles = slices.Delete(handles, from, to)
				ipc.ReleaseAll(stale)

				distinct := map[uint64]bool{}
				for _, s := range handles {
					distinct[s.Sequence()] = true
				}
				testkit.Equal(f.T, "held", sub.Stats().Held, len(distinct))
				f.expectInUse(pub, len(distinct)*rowBytes)
				f.overwriteFree(pub)
				f.expectIntact(handles)
			}
		}
	})
}

func TestRowsAreReleasedFromManyGoroutines(t *testing.T) {
	eachRowReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		for next := 1; next < 20*rowSize; next += rowSize {
			f.publishRow(pub, next, rowSize)
			var releasers sync.WaitGroup
			for _, s := range f.takeRow(sub, rowSize, next, rowSize) {
				releasers.Go(func() {
					second := s.Retain()
					s.Release()
					if err := ipctest.Intact(second, ipctest.Always(rowBytes)); err != nil {
						f.T.Error(err)
					}
					second.Release()
				})
			}
			f.overwriteFree(pub)
			releasers.Wait()
			f.expectInUse(pub, 0)
		}
	})
}

func TestSubscriberClosesWithinARow(t *testing.T) {
	eachRowReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		f.publishRow(pub, 1, 100)
		held := f.takeRow(sub, 10, 1, 10)
		ipc.ReleaseAll(held[:4])
		testkit.OK(f.T, sub.Close())
		f.expectInUse(pub, 6*rowBytes)
		f.overwriteFree(pub)
		f.expectIntact(held[4:])
		testkit.Equal(f.T, "missed", sub.Stats().Missed, 90)
		ipc.ReleaseAll(held)
		f.expectInUse(pub, 0)
	})
}

func TestSubscriberDrainsWithinARow(t *testing.T) {
	eachRowReader(t, ipc.SubscriberConfig{}, rowSize, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		f.publishRow(pub, 1, rowSize)
		f.takeRow(sub, 10, 1, 10)
		testkit.OK(f.T, sub.Drain())
		f.takeRow(sub, 100, 11, rowSize-10)
		_ = f.ExpectError(sub, ipc.ErrDisconnected)
	})
}

func TestHoldingLimitFallsWithinARow(t *testing.T) {
	eachRowReader(t, ipc.SubscriberConfig{MaxHeld: 10}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		f.publishRow(pub, 1, rowSize)
		held := f.takeRow(sub, rowSize, 1, 10)
		_ = f.ExpectError(sub, ipc.ErrHeldLimit)
		ipc.ReleaseAll(held[3:6])
		f.takeRow(sub, rowSize, 11, 3)
		_ = f.ExpectError(sub, ipc.ErrHeldLimit)
		testkit.Equal(f.T, "waiting", sub.Stats().Waiting, rowSize-13)
	})
}

func TestShareOfAPoolFallsWithinARow(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(rowSize)), f.Publisher("k", ipc.PublisherConfig{PoolBytes: rowSize * rowBytes})
	f.publishRow(pub, 1, rowSize)
	held := f.takeRow(sub, rowSize, 1, 48)
	_ = f.ExpectError(sub, ipc.ErrHeldLimit)
	ipc.ReleaseAll(held)
	f.takeRow(sub, rowSize, 49, 16)
}

func TestRingIsOverrunWithinARow(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.Ring(40)), f.Publisher("k", ipc.PublisherConfig{})
	f.publishRow(pub, 1, 40)
	held := f.takeRow(sub, 5, 1, 5)
	f.publishRow(pub, 41, 15)
	rest := f.takeRow(sub, 100, 16, 40)
	testkit.Equal(t, "missed before the first", rest[0].Missed(), 10)
	testkit.Equal(t, "missed before the second", rest[1].Missed(), 0)
	f.expectInUse(pub, 45*rowBytes)
	f.overwriteFree(pub)
	f.expectIntact(slices.Concat(held, rest))
}

func TestShortageEvictsWithinARow(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.Ring(1000)), f.Publisher("k", ipc.PublisherConfig{Slots: rowSize, SlotBytes: rowBytes})
	f.publishRow(pub, 1, rowSize)
	held := f.takeRow(sub, 5, 1, 5)
	f.send(pub, rowSize+1, rowSize+20, rowBytes, 1)
	f.expectIntact(held)
	ipc.ReleaseAll(held)
	testkit.Equal(t, "missed", f.takeRow(sub, 45, 26, 45)[0].Missed(), 20)
	f.expectCounts(sub, ipc.SubscriberStats{Received: 50, Missed: 20, Waiting: 14, Held: 45, Publishers: 1})
}

func TestRowWaitsForRoomMadeOneAtATime(t *testing.T) {
	const rows = 20
	f := newFixture(t)
	remote, pub := f.remoteSubscriber("k", "fifo", 10), f.Publisher("k", ipc.PublisherConfig{})
	remote.Send("consume", 1, rows*rowSize, rowBytes)
	for row := range rows {
		f.publishRow(pub, 1+row*rowSize, rowSize)
	}
	remote.done()
	f.expectInUse(pub, 0)
}

func TestSubscriberIsKilledWithinARow(t *testing.T) {
	f := newFixture(t)
	remote, pub := f.remoteSubscriber("k", "fifo", rowSize), f.Publisher("k", ipc.PublisherConfig{})
	f.publishRow(pub, 1, rowSize)
	remote.do("consume", 1, 10, rowBytes)
	remote.do("hold", 11, 20)
	f.expectInUse(pub, (rowSize-10)*rowBytes)
	remote.Kill()
	f.expectInUse(pub, 0)
}

func TestStuckImpatientSubscribersNeverBlockAPublisher(t *testing.T) {
	impatient := ipc.SubscriberConfig{Queue: ipc.FIFO(1000).BlockAtMost(time.Microsecond)}
	for _, slots := range []int{4, 5, 16, 128} {
		for _, apart := range []int{0, 1, slots} { // samples between their coming
			t.Run(fmt.Sprintf("slots=%d/apart=%d", slots, apart), func(t *testing.T) {
				f := newFixture(t)
				pub := f.Publisher("k", ipc.PublisherConfig{Slots: slots, SlotBytes: rowBytes})
				publish := func(samples int) {
					for loans := make([]ipc.Loan, rowSize); samples > 0; {
						l, err := pub.TryLoan(rowBytes) // with one free, LoanBatch does not wait
						testkit.OK(t, err)
						l.Discard()
						n, errLoan := pub.LoanBatch(f.Ctx, rowBytes, loans[:min(samples, rowSize)])
						_, err = pub.PublishBatch(f.Ctx, loans[:n])
						testkit.OK(t, errors.Join(errLoan, err))
						samples -= n
					}
				}
				f.Subscriber("k", impatient)
				publish(apart)
				second := f.Subscriber("k", impatient)
				publish(4 * slots)
				stats := second.Stats()
				testkit.Equal(t, "missed and waiting", int(stats.Missed)+stats.Waiting, 4*slots)
			})
		}
	}
}
