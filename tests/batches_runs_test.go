package tests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// A run is the consecutive samples of one block, which are accounted for together.
const runLength, sampleBytes = 64, 64

// publishRun publishes n patterned messages as one batch.
func (f *fixture) publishRun(pub *ipc.Publisher, from, n int, opts ...ipc.Option) {
	f.T.Helper()
	testkit.Equal(f.T, "published", testkit.Must(pub.PublishBatch(f.Ctx, f.batch(pub, from, n), opts...)), n)
}

// takeRun receives up to limit samples, which must be the n from a number on.
func (f *fixture) takeRun(sub *ipc.Subscriber, limit, from, n int) []ipc.Sample {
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
		testkit.OK(f.T, ipctest.Intact(s, ipctest.Always(sampleBytes)))
	}
}

// overwriteFree fills buffers that are free, which a held sample must not be among.
func (f *fixture) overwriteFree(pub *ipc.Publisher) {
	f.T.Helper()
	for _, l := range f.batch(pub, 1e6, 2*runLength) {
		l.Discard()
	}
}

// eachRunReader runs a test for both queues, with one publisher and with a second that is idle.
func eachRunReader(t *testing.T, cfg ipc.SubscriberConfig, capacity int, test func(*fixture, *ipc.Publisher, *ipc.Subscriber)) {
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

func TestRunsAreReadInAnyBatchSize(t *testing.T) {
	eachRunReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		next := 1
		for _, published := range []int{2, 63, 64, 65, 128} {
			for _, limit := range []int{1, 2, 7, 63, 64, 100} {
				f.publishRun(pub, next, published, ipc.WithAttachment([]byte{byte(limit)}))
				for left := published; left > 0; {
					testkit.Equal(f.T, "waiting", sub.Stats().Waiting, left)
					n := min(limit, left)
					samples := f.takeRun(sub, limit, next, n)
					testkit.Equal(f.T, "attachment", samples[n-1].Attachment()[0], byte(limit))
					ipc.ReleaseAll(samples)
					next += n
					left -= n
					f.expectInUse(pub, left*sampleBytes)
				}
				f.ExpectEmpty(sub)
			}
		}
	})
}

func TestRunsAreReleasedAndRetainedInAnyOrder(t *testing.T) {
	eachRunReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		random := rand.New(rand.NewPCG(1, 2))
		var stale []ipc.Sample
		for next := 1; next < 300; next += 100 {
			f.publishRun(pub, next, 100)
			handles := slices.Concat(f.takeRun(sub, 30, next, 30), f.takeRun(sub, 100, next+30, 70))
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
				f.expectInUse(pub, len(distinct)*sampleBytes)
				f.overwriteFree(pub)
				f.expectIntact(handles)
			}
		}
	})
}

func TestRunsAreReleasedFromManyGoroutines(t *testing.T) {
	eachRunReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		for next := 1; next < 20*runLength; next += runLength {
			f.publishRun(pub, next, runLength)
			var releasers sync.WaitGroup
			for _, s := range f.takeRun(sub, runLength, next, runLength) {
				releasers.Go(func() {
					second := s.Retain()
					s.Release()
					if err := ipctest.Intact(second, ipctest.Always(sampleBytes)); err != nil {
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

func TestSubscriberClosesWithinARun(t *testing.T) {
	eachRunReader(t, ipc.SubscriberConfig{}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		f.publishRun(pub, 1, 100)
		held := f.takeRun(sub, 10, 1, 10)
		ipc.ReleaseAll(held[:4])
		testkit.OK(f.T, sub.Close())
		f.expectInUse(pub, 6*sampleBytes)
		f.overwriteFree(pub)
		f.expectIntact(held[4:])
		testkit.Equal(f.T, "missed", sub.Stats().Missed, 90)
		ipc.ReleaseAll(held)
		f.expectInUse(pub, 0)
	})
}

func TestSubscriberDrainsWithinARun(t *testing.T) {
	eachRunReader(t, ipc.SubscriberConfig{}, runLength, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		f.publishRun(pub, 1, runLength)
		f.takeRun(sub, 10, 1, 10)
		testkit.OK(f.T, sub.Drain())
		f.takeRun(sub, 100, 11, runLength-10)
		_ = f.ExpectError(sub, ipc.ErrDisconnected)
	})
}

func TestHoldingLimitFallsWithinARun(t *testing.T) {
	eachRunReader(t, ipc.SubscriberConfig{MaxHeld: 10}, 128, func(f *fixture, pub *ipc.Publisher, sub *ipc.Subscriber) {
		f.publishRun(pub, 1, runLength)
		held := f.takeRun(sub, runLength, 1, 10)
		_ = f.ExpectError(sub, ipc.ErrHeldLimit)
		ipc.ReleaseAll(held[3:6])
		f.takeRun(sub, runLength, 11, 3)
		_ = f.ExpectError(sub, ipc.ErrHeldLimit)
		testkit.Equal(f.T, "waiting", sub.Stats().Waiting, runLength-13)
	})
}

func TestPoolShareLimitFallsWithinARun(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(runLength))
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: runLength * sampleBytes})
	f.publishRun(pub, 1, runLength)
	held := f.takeRun(sub, runLength, 1, 48)
	_ = f.ExpectError(sub, ipc.ErrHeldLimit)
	ipc.ReleaseAll(held)
	f.takeRun(sub, runLength, 49, 16)
}

func TestRingIsOverrunWithinARun(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(40))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.publishRun(pub, 1, 40)
	held := f.takeRun(sub, 5, 1, 5)
	f.publishRun(pub, 41, 15)
	rest := f.takeRun(sub, 100, 16, 40)
	testkit.Equal(t, "missed before the first", rest[0].Missed(), 10)
	testkit.Equal(t, "missed before the second", rest[1].Missed(), 0)
	f.expectInUse(pub, 45*sampleBytes)
	f.overwriteFree(pub)
	f.expectIntact(slices.Concat(held, rest))
}

func TestShortageEvictsWithinARun(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(1000))
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: runLength, SlotBytes: sampleBytes})
	f.publishRun(pub, 1, runLength)
	held := f.takeRun(sub, 5, 1, 5)
	f.send(pub, runLength+1, runLength+20, sampleBytes, 1)
	f.expectIntact(held)
	ipc.ReleaseAll(held)
	testkit.Equal(t, "missed", f.takeRun(sub, 45, 26, 45)[0].Missed(), 20)
	f.expectStats(sub, ipc.SubscriberStats{Received: 50, Missed: 20, Waiting: 14, Held: 45, Publishers: 1})
}

func TestRunWaitsForRoomMadeOneAtATime(t *testing.T) {
	const runs = 20
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "fifo", 10)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	sub.startConsume(1, runs*runLength, sampleBytes)
	for run := range runs {
		f.publishRun(pub, 1+run*runLength, runLength)
	}
	sub.awaitDone()
	f.expectInUse(pub, 0)
}

func TestSubscriberIsKilledWithinARun(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "fifo", runLength)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.publishRun(pub, 1, runLength)
	sub.consume(1, 10, sampleBytes)
	sub.hold(10)
	f.expectInUse(pub, (runLength-10)*sampleBytes)
	sub.Kill()
	f.expectInUse(pub, 0)
}
