package tests

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// crowd runs n goroutines, and returns a function that waits for them.
func crowd(t *testing.T, n int, work func(id int) error) (wait func()) {
	var group sync.WaitGroup
	errs := make([]error, n)
	for id := range n {
		group.Go(func() { errs[id] = work(id) })
	}
	return func() {
		t.Helper()
		group.Wait()
		testkit.OK(t, errors.Join(errs...))
	}
}

func TestManyGoroutinesOnEachHandle(t *testing.T) {
	const goroutines, each = 8, 1500
	for name, cfg := range map[string]ipc.PublisherConfig{"full queue": {}, "short pool": {Slots: 3, SlotBytes: 64}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub, pub := f.Subscriber("k", ipctest.FIFO(4)), f.Publisher("k", cfg)
			var seen, numbered [goroutines * each]atomic.Bool
			sent := crowd(t, goroutines, func(id int) error {
				for i := range each {
					reached, err := pub.Put(f.Ctx, binary.LittleEndian.AppendUint32(nil, uint32(id*each+i)))
					if err != nil || reached != 1 {
						return fmt.Errorf("reached %d: %w", reached, err)
					}
				}
				return nil
			})
			crowd(t, goroutines, func(int) error {
				var last uint64
				for n := 0; n < each; {
					s, err := sub.Recv(f.Ctx)
					if errors.Is(err, ipc.ErrHeldLimit) { // the others were held up
						continue
					} else if err != nil {
						return err
					}
					id := binary.LittleEndian.Uint32(s.Payload())
					if s.Release(); s.Sequence() <= last || seen[id].Swap(true) || numbered[s.Sequence()-1].Swap(true) {
						return fmt.Errorf("message %d, number %d after %d, is repeated or out of order", id, s.Sequence(), last)
					}
					last, n = s.Sequence(), n+1
				}
				return nil
			})()
			sent()
			f.expectCounts(sub, ipc.SubscriberStats{Received: goroutines * each, Publishers: 1})
			f.expectInUse(pub, 0)
		})
	}
}

func TestImpatientPublishersKeepTheBooks(t *testing.T) {
	const goroutines, each = 6, 500
	f := newFixture(t)
	subs := []*ipc.Subscriber{f.Subscriber("k", ipctest.FIFO(1)), f.Subscriber("k", ipctest.FIFO(3))}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	read := crowd(t, len(subs), func(id int) error {
		var last uint64
		for s, err := range subs[id].Samples(f.Ctx) {
			switch {
			case err != nil || len(s.Payload()) > 0:
				return err
			case s.Sequence() <= last:
				return fmt.Errorf("number %d came after %d", s.Sequence(), last)
			}
			last = s.Sequence()
		}
		return nil
	})
	var published, delivered atomic.Uint64
	crowd(t, goroutines, func(int) error {
		for i := range each {
			ctx, cancel := context.WithTimeout(f.Ctx, time.Duration(i%50)*time.Microsecond)
			reached, err := pub.Put(ctx, nil)
			if cancel(); (err == nil) != (reached == 2) || errors.Is(err, ipc.ErrPartial) != (reached == 1) {
				return fmt.Errorf("reached %d, with error %w", reached, err)
			}
			published.Add(uint64(min(reached, 1)))
			delivered.Add(uint64(reached))
		}
		return nil
	})()
	f.Put(pub, "last", 2)
	read()
	a, b := subs[0].Stats(), subs[1].Stats()
	testkit.Equal(t, "received", a.Received+b.Received, delivered.Load()+2)
	testkit.Equal(t, "accounted for by one", a.Received+a.Missed, published.Load()+1)
	testkit.Equal(t, "accounted for by the other", b.Received+b.Missed, published.Load()+1)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: published.Load() + 1, Subscribers: 2})
}

func TestRingRacesWithEviction(t *testing.T) {
	const publishers, count = 3, 20_000
	for _, capacity := range []int{2, 1000} {
		f := newFixture(t)
		sub := f.Subscriber("k", ipctest.Ring(capacity))
		for range publishers {
			f.remotePublisher("k", 1<<20).Send("send", 1, count, mixed)
		}
		last, batch := map[ipc.Source]uint64{}, make([]ipc.Sample, 3)
		for stats := sub.Stats(); stats.Received+stats.Missed < publishers*count; stats = sub.Stats() {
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

func TestStatsCountEachSampleOnceDuringEviction(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.Ring(8)), f.Publisher("k", fourPages["budget"])
	f.Publisher("k", ipc.PublisherConfig{}) // a lone link takes a shorter path
	var (
		begun, returned atomic.Uint64
		finished        atomic.Bool
	)
	sent := crowd(t, 1, func(int) error {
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
		least, stats, most := returned.Load(), sub.Stats(), begun.Load()
		if sum := stats.Missed + uint64(stats.Waiting); sum < least || sum > most {
			t.Fatalf("the stats are %+v with %d to %d published", stats, least, most)
		}
	}
}

func TestExclusiveHandlesAllowStatsFromOthers(t *testing.T) {
	const count = 30_000
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 256 << 10, Exclusive: true})
	sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(16), Exclusive: true})
	visitors := f.Open()
	var finished atomic.Bool
	watched := crowd(t, 1, func(int) error {
		for !finished.Load() {
			before, stats, after := pub.Stats().Published, sub.Stats(), pub.Stats().Published
			if given := stats.Received + uint64(stats.Waiting); given < before || given > after || stats.Held > 1 {
				return fmt.Errorf("the stats are %+v with %d to %d published", stats, before, after)
			}
			// This brings in the sessions' own goroutines too.
			if err := testkit.Must(visitors.DeclarePublisher("k", ipc.PublisherConfig{})).Close(); err != nil {
				return err
			}
		}
		return nil
	})
	sent := crowd(t, 1, func(int) error { return testkit.ErrOf(ipctest.Send(f.Ctx, pub, 1, count, ipctest.Sized)) })
	err := ipctest.Consume(f.Ctx, sub, 1, count, ipctest.Sized)
	finished.Store(true)
	watched()
	testkit.OK(t, err)
	sent()
}

// Only the race detector can fail the handover itself.
func TestPublishingHandsOverHeapData(t *testing.T) {
	const count = 2000
	for name, cfg := range map[string]ipc.SubscriberConfig{"fifo": ipctest.FIFO(4), "ring": ipctest.Ring(count)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub, pub := f.Subscriber("k", cfg), f.Publisher("k", ipc.PublisherConfig{})
			values := make([]int, count)
			sent := crowd(t, 1, func(int) error {
				for i := range values {
					values[i] = i + 1
					if _, err := pub.Put(f.Ctx, nil); err != nil {
						return err
					}
				}
				return nil
			})
			for i := range values {
				testkit.Must(sub.Recv(f.Ctx)).Release()
				testkit.Equal(t, "value", values[i], i+1)
			}
			sent()
		})
	}
}

func TestBlockedReceiversShareAThread(t *testing.T) {
	const receivers = 300
	threads := func() int { return len(testkit.Must(os.ReadDir("/proc/self/task"))) }
	f := newFixture(t)
	session := f.Open()
	before := threads()
	var calls []testkit.Pending
	for range receivers {
		sub := f.SubscriberIn(session, "k", ipctest.FIFO(1))
		calls = append(calls, testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return ipctest.Consume(ctx, sub, 1, 1, ipctest.Sized) }))
	}
	if added := threads() - before; added > receivers/10 {
		t.Errorf("%d blocked receivers took %d threads", receivers, added)
	}
	f.send(f.Publisher("k", ipc.PublisherConfig{}), 1, 1, mixed, receivers)
	for _, call := range calls {
		testkit.OK(t, call.Wait())
	}
}
