package tests

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestManyGoroutinesOnEachHandle(t *testing.T) {
	const goroutines, each = 8, 1500
	for name, cfg := range map[string]ipc.PublisherConfig{"full queue": {}, "short pool": {Slots: 3, SlotBytes: 64}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub := f.Subscriber("k", ipctest.FIFO(4))
			pub := f.Publisher("k", cfg)
			var seen, numbered [goroutines * each]atomic.Bool
			sent := concurrently(t, goroutines, func(id int) error {
				for i := range each {
					reached, err := pub.Put(f.Ctx, binary.LittleEndian.AppendUint32(nil, uint32(id*each+i)))
					if err != nil || reached != 1 {
						return fmt.Errorf("reached %d: %w", reached, err)
					}
				}
				return nil
			})
			concurrently(t, goroutines, func(int) error {
				var last uint64
				for n := 0; n < each; {
					s, err := sub.Recv(f.Ctx)
					if errors.Is(err, ipc.ErrHeldLimit) { // the others were held up
						continue
					}
					if err != nil {
						return err
					}
					id := binary.LittleEndian.Uint32(s.Payload())
					s.Release()
					repeatedMessage := seen[id].Swap(true)
					repeatedNumber := numbered[s.Sequence()-1].Swap(true)
					if repeatedMessage || repeatedNumber || s.Sequence() <= last {
						return fmt.Errorf("message %d, number %d after %d, is repeated or out of order", id, s.Sequence(), last)
					}
					last = s.Sequence()
					n++
				}
				return nil
			})()
			sent()
			f.expectStats(sub, ipc.SubscriberStats{Received: goroutines * each, Publishers: 1})
			f.expectInUse(pub, 0)
		})
	}
}

func TestPublishesThatTimeOutAreCountedExactly(t *testing.T) {
	const goroutines, each = 6, 500
	f := newFixture(t)
	subs := []*ipc.Subscriber{f.Subscriber("k", ipctest.FIFO(1)), f.Subscriber("k", ipctest.FIFO(3))}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	read := concurrently(t, len(subs), func(id int) error {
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
	concurrently(t, goroutines, func(int) error {
		for i := range each {
			ctx, cancel := context.WithTimeout(f.Ctx, time.Duration(i%50)*time.Microsecond)
			reached, err := pub.Put(ctx, nil)
			cancel()
			if (err == nil) != (reached == 2) || errors.Is(err, ipc.ErrPartial) != (reached == 1) {
				return fmt.Errorf("reached %d, with error %w", reached, err)
			}
			published.Add(uint64(min(reached, 1)))
			delivered.Add(uint64(reached))
		}
		return nil
	})()
	f.Put(pub, "last", 2)
	read()
	a := subs[0].Stats()
	b := subs[1].Stats()
	testkit.Equal(t, "received", a.Received+b.Received, delivered.Load()+2)
	testkit.Equal(t, "accounted for by one", a.Received+a.Missed, published.Load()+1)
	testkit.Equal(t, "accounted for by the other", b.Received+b.Missed, published.Load()+1)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: published.Load() + 1, Subscribers: 2})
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
				cancel()
				if err != nil && !errors.Is(err, context.DeadlineExceeded) {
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
	for _, cfg := range []ipc.SubscriberConfig{
		ipctest.Ring(0), ipctest.Ring(8), blockingAtMost(4, 0), blockingAtMost(0, time.Microsecond),
	} {
		f := newFixture(t)
		cfg.ReportEnds = true
		sub := f.Subscriber("k", cfg)
		var writers sync.WaitGroup
		t.Cleanup(writers.Wait)
		for _, pub := range []*ipc.Publisher{
			f.Publisher("k", ipc.PublisherConfig{}),
			f.Publisher("k", ipc.PublisherConfig{Slots: 6, SlotBytes: 8}),
		} {
			writers.Go(func() {
				var err error
				for i := 0; i < each && err == nil; i++ {
					_, err = pub.Put(f.Ctx, nil)
				}
				err = errors.Join(err, pub.End())
				if err != nil {
					t.Error(err)
				}
			})
		}
		last := map[ipc.Source]uint64{}
		for sample, err := range sub.Samples(f.Ctx) {
			if errors.Is(err, io.EOF) {
				break
			}
			if _, isEnd := errors.AsType[*ipc.EndError](err); isEnd {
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

func TestExclusiveHandlesAllowStatsFromOthers(t *testing.T) {
	const count = 30_000
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 256 << 10, Exclusive: true})
	sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(16), Exclusive: true})
	visitors := f.Open()
	var finished atomic.Bool
	watched := concurrently(t, 1, func(int) error {
		for !finished.Load() {
			before := pub.Stats().Published
			stats := sub.Stats()
			after := pub.Stats().Published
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
	sent := concurrently(t, 1, func(int) error { return testkit.ErrOf(ipctest.Send(f.Ctx, pub, 1, count, ipctest.Sized)) })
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
			sub := f.Subscriber("k", cfg)
			pub := f.Publisher("k", ipc.PublisherConfig{})
			values := make([]int, count)
			sent := concurrently(t, 1, func(int) error {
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
