package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// expectNumber takes and releases a sample with that sequence number and missed count.
func (f *fixture) expectNumber(sub *ipc.Subscriber, sequence, missed uint64) {
	f.T.Helper()
	s := f.Take(sub)
	testkit.Equal(f.T, "sequence and missed", [2]uint64{s.Sequence(), s.Missed()}, [2]uint64{sequence, missed})
	s.Release()
}

func TestRingKeepsTheNewest(t *testing.T) {
	for _, capacity := range []int{1, 3, 8, 100} {
		f := newFixture(t)
		pub := f.Publisher("k", ipc.PublisherConfig{})
		f.send(pub, 1, 5, 64, 0) // not meant for it, so not missed
		sub := f.Subscriber("k", ipctest.Ring(capacity))
		f.send(pub, 6, 305, 64, 1)
		missed := uint64(300 - capacity)
		f.expectCounts(sub, ipc.SubscriberStats{Missed: missed, Waiting: capacity, Publishers: 1})
		f.expectInUse(pub, 64*capacity)
		f.expectNumber(sub, 6+missed, missed)
		f.consume(sub, 307-capacity, 305, 64)
		f.ExpectEmpty(sub)
	}
}

func TestRingCapacityIsAcrossPublishers(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("*", ipctest.Ring(3))
	a, b := f.Publisher("a", ipc.PublisherConfig{}), f.Publisher("b", ipc.PublisherConfig{})
	for i := range 5 {
		f.Put(a, fmt.Sprint("a", i), 1)
		f.Put(b, fmt.Sprint("b", i), 1)
	}
	f.expectCounts(sub, ipc.SubscriberStats{Missed: 7, Waiting: 3, Publishers: 2})
	f.expectNumber(sub, 4, 3)
	f.expectNumber(sub, 5, 4)
	f.Expect(sub, "b4")
	f.expectInUse(a, 0)
	f.expectInUse(b, 0)
}

func TestDefaultQueueLogsItsFirstLoss(t *testing.T) {
	var log bytes.Buffer
	f := newFixture(t)
	session := f.OpenWith(ipc.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	sub, chosen := f.SubscriberIn(session, "the/key", ipc.SubscriberConfig{}), f.SubscriberIn(session, "the/key", ipctest.Ring(256))
	pub := f.Publisher("the/key", ipc.PublisherConfig{})
	f.send(pub, 1, 257, 8, 2)
	f.expectNumber(sub, 2, 1)
	f.send(pub, 258, 260, 8, 2)
	f.expectNumber(sub, 5, 2)
	f.expectNumber(chosen, 5, 4)
	testkit.Equal(t, "warnings", strings.Count(log.String(), "the/key"), 1)
}

func TestFIFOCapacityIsPerPublisher(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(3))
	for range 2 {
		pub := f.Publisher("k", ipc.PublisherConfig{})
		f.send(pub, 1, 3, 8, 1)
		testkit.Is(t, testkit.ErrOf(pub.TryPublish(f.Loan(pub, 8))), ipc.ErrFull)
	}
	f.consume(sub, 1, 3, 8)
	f.consume(sub, 1, 3, 8)
	f.ExpectEmpty(sub)
}

// giveUps are the ways in which a publish fails on a full FIFO.
var giveUps = map[string]func(*fixture, *ipc.Publisher) (int, error){
	"try": func(f *fixture, pub *ipc.Publisher) (int, error) { return pub.TryPublish(f.Loan(pub, 64)) },
	"cancelled before": func(f *fixture, pub *ipc.Publisher) (int, error) {
		reached, err := pub.Put(testkit.Cancelled(), nil)
		testkit.Is(f.T, err, context.Canceled)
		return reached, err
	},
	"cancelled while waiting": func(f *fixture, pub *ipc.Publisher) (reached int, err error) {
		ctx, cancel := context.WithCancel(f.Ctx)
		publishing := testkit.Blocked(ctx, f.T, func(ctx context.Context) (err error) {
			reached, err = pub.Put(ctx, nil)
			return err
		})
		cancel()
		err = publishing.Wait()
		testkit.Is(f.T, err, context.Canceled)
		return reached, err
	},
}

func TestFailedPublishLeavesNoTrace(t *testing.T) {
	for name, giveUp := range giveUps {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub, pub := f.Subscriber("the/key", ipctest.FIFO(1)), f.Publisher("the/key", ipc.PublisherConfig{})
			f.send(pub, 1, 1, 64, 1)
			reached, err := giveUp(f, pub)
			testkit.Is(t, err, ipc.ErrFull)
			testkit.Mentions(t, err, "the/key")
			testkit.Equal(t, "reached", reached, 0)
			testkit.Equal(t, "partial", errors.Is(err, ipc.ErrPartial), false)
			testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 1, Subscribers: 1, BytesInUse: 64})
			f.consume(sub, 1, 1, 64)
			f.send(pub, 2, 2, 64, 1)
			f.consume(sub, 2, 2, 64)
			f.expectCounts(sub, ipc.SubscriberStats{Received: 2, Publishers: 1})
		})
	}
}

func TestPartialPublishCountsAMiss(t *testing.T) {
	for name, giveUp := range giveUps {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			full, roomy := f.Subscriber("k", ipctest.FIFO(1)), f.Subscriber("k", ipctest.FIFO(8))
			pub := f.Publisher("k", ipc.PublisherConfig{})
			f.send(pub, 1, 1, 64, 2)
			reached, err := giveUp(f, pub)
			testkit.Is(t, err, ipc.ErrFull)
			testkit.Is(t, err, ipc.ErrPartial)
			testkit.Equal(t, "reached", reached, 1)
			f.expectCounts(full, ipc.SubscriberStats{Missed: 1, Waiting: 1, Publishers: 1})
			f.expectNumber(full, 1, 0)
			f.send(pub, 3, 3, 64, 2)
			f.expectNumber(full, 3, 1)
			for sequence := range uint64(3) {
				f.expectNumber(roomy, sequence+1, 0)
			}
			testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 3, Subscribers: 2})
		})
	}
}

func TestThoseWithRoomDoNotWaitForTheRest(t *testing.T) {
	f := newFixture(t)
	slow, closing, quick := f.Subscriber("k", ipctest.FIFO(1)), f.Subscriber("k", ipctest.FIFO(1)), f.Subscriber("k", ipctest.FIFO(2))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "one", 3)
	var reached int
	publishing := testkit.Blocked(f.Ctx, t, func(ctx context.Context) (err error) {
		reached, err = pub.Put(ctx, []byte("two"))
		return err
	})
	f.Expect(quick, "one", "two")
	testkit.OK(t, closing.Close())
	f.Expect(slow, "one")
	testkit.OK(t, publishing.Wait())
	testkit.Equal(t, "reached", reached, 2)
	f.Expect(slow, "two")
}

func TestCancelledContext(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(1)), f.Publisher("k", ipc.PublisherConfig{})
	testkit.Equal(t, "reached without waiting", testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 1, 1, ipctest.Sized)), 1)
	testkit.Is(t, testkit.ErrOf(sub.Recv(testkit.Cancelled())), context.Canceled)
	testkit.Is(t, testkit.ErrOf(sub.RecvBatch(testkit.Cancelled(), make([]ipc.Sample, 1))), context.Canceled)
	f.consume(sub, 1, 1, mixed)
}

func TestSamplesReleasesAfterEachBody(t *testing.T) {
	for retain, wantHeld := range map[bool]int{false: 0, true: 3} {
		f := newFixture(t)
		sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(8), RetainPayload: retain})
		f.send(f.Publisher("k", ipc.PublisherConfig{}), 1, 4, mixed, 1)
		var seen []ipc.Sample
		for s, err := range sub.Samples(f.Ctx) {
			testkit.OK(t, err)
			testkit.OK(t, ipctest.Intact(s, ipctest.Sized))
			if seen = append(seen, s); len(seen) == 3 {
				break
			}
		}
		var errs []error
		for _, err := range sub.Samples(testkit.Cancelled()) {
			errs = append(errs, err)
		}
		testkit.Equal(t, "errors yielded", len(errs), 1)
		testkit.Is(t, errs[0], context.Canceled)
		f.expectCounts(sub, ipc.SubscriberStats{Received: 3, Waiting: 1, Held: wantHeld, Publishers: 1})
		ipc.ReleaseAll(seen)
	}
}
