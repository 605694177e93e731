package tests

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestRingKeepsTheNewest(t *testing.T) {
	for _, capacity := range []int{1, 3, 8, 100} {
		f := newFixture(t)
		pub := f.Publisher("k", ipc.PublisherConfig{})
		f.send(pub, 1, 5, 64, 0) // not meant for it, so not missed
		sub := f.Subscriber("k", ipctest.Ring(capacity))
		f.send(pub, 6, 305, 64, 1)
		missed := uint64(300 - capacity)
		f.expectStats(sub, ipc.SubscriberStats{Missed: missed, Waiting: capacity, Publishers: 1})
		f.expectInUse(pub, 64*capacity)
		f.expectSequence(sub, 6+missed, missed)
		f.consume(sub, 307-capacity, 305, 64)
		f.ExpectEmpty(sub)
	}
}

func TestRingOfZeroKeepsTheNewest(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(0))
	a := f.remotePublisher("k", ipc.PublisherConfig{})
	b := f.remotePublisher("k", ipc.PublisherConfig{})
	a.put(1, "1", "2")
	f.expectOnly(sub, "2")
	a.put(1, "3")
	b.put(1, "4")
	f.expectOnly(sub, "4")
	f.expectCounts(sub, 2, 2, 0)
}

func TestRingCapacityIsAcrossPublishers(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("*", ipctest.Ring(3))
	a, b := f.Publisher("a", ipc.PublisherConfig{}), f.Publisher("b", ipc.PublisherConfig{})
	for i := range 5 {
		f.Put(a, fmt.Sprint("a", i), 1)
		f.Put(b, fmt.Sprint("b", i), 1)
	}
	f.expectStats(sub, ipc.SubscriberStats{Missed: 7, Waiting: 3, Publishers: 2})
	f.expectSequence(sub, 4, 3)
	f.expectSequence(sub, 5, 4)
	f.Expect(sub, "b4")
	f.expectInUse(a, 0)
	f.expectInUse(b, 0)
}

func TestRingBoundHoldsAcrossPublishers(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(4))
	pubs := []remotePublisher{
		f.remotePublisher("k", ipc.PublisherConfig{}),
		f.remotePublisher("k", ipc.PublisherConfig{}),
		f.remotePublisher("k", ipc.PublisherConfig{}),
	}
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
	f.expectCounts(sub, 4, 8, 0)
}

// Only the default queue warns of a loss, since a Ring that was asked for is meant to lose.
func TestDefaultQueueIsRingOf256ThatLogsItsFirstLoss(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	sub := f.SubscriberIn(session, "the/key", ipc.SubscriberConfig{})
	chosen := f.SubscriberIn(session, "the/key", ipctest.Ring(256))
	pub := f.Publisher("the/key", ipc.PublisherConfig{})
	f.ExpectEmpty(sub)

	f.send(pub, 1, 257, 8, 2)
	f.expectCounts(sub, 0, 1, 256)
	f.expectSequence(sub, 2, 1)
	f.send(pub, 258, 260, 8, 2)
	f.expectSequence(sub, 5, 2)
	f.expectSequence(chosen, 5, 4)

	f.send(pub, 261, 305, 8, 2)
	f.expectCounts(sub, 2, 3+44, 256)
	f.expectSequence(sub, 50, 44)
	f.consume(sub, 51, 51, 8)
	f.send(pub, 306, 315, 8, 2)
	f.expectSequence(sub, 60, 8)

	testkit.Equal(t, "losses logged", f.Log.Count("lost samples"), 1)
	testkit.Equal(t, "mentions of the key", f.Log.Count("the/key"), 1)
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

func TestThoseWithRoomDoNotWaitForTheRest(t *testing.T) {
	f := newFixture(t)
	slow := f.Subscriber("k", ipctest.FIFO(1))
	closing := f.Subscriber("k", ipctest.FIFO(1))
	fast := f.Subscriber("k", ipctest.FIFO(2))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "one", 3)
	publishing := f.blockedPut(f.Ctx, pub, "two", 2)
	f.Expect(fast, "one", "two")
	testkit.OK(t, closing.Close())
	f.Expect(slow, "one")
	testkit.OK(t, publishing.Wait())
	f.Expect(slow, "two")
}

// failedPublishes are the ways in which a publish fails on a full FIFO.
var failedPublishes = map[string]func(*fixture, *ipc.Publisher) (int, error){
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
	for name, fail := range failedPublishes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub := f.Subscriber("the/key", ipctest.FIFO(1))
			pub := f.Publisher("the/key", ipc.PublisherConfig{})
			f.send(pub, 1, 1, 64, 1)
			reached, err := fail(f, pub)
			testkit.Is(t, err, ipc.ErrFull)
			testkit.Mentions(t, err, "the/key")
			testkit.Equal(t, "reached", reached, 0)
			testkit.Equal(t, "partial", errors.Is(err, ipc.ErrPartial), false)
			testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 1, Subscribers: 1, BytesInUse: 64})
			f.consume(sub, 1, 1, 64)
			f.send(pub, 2, 2, 64, 1)
			f.consume(sub, 2, 2, 64)
			f.expectStats(sub, ipc.SubscriberStats{Received: 2, Publishers: 1})
		})
	}
}

func TestPartialPublishCountsAMiss(t *testing.T) {
	for name, fail := range failedPublishes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			full, roomy := f.Subscriber("k", ipctest.FIFO(1)), f.Subscriber("k", ipctest.FIFO(8))
			pub := f.Publisher("k", ipc.PublisherConfig{})
			f.send(pub, 1, 1, 64, 2)
			reached, err := fail(f, pub)
			testkit.Is(t, err, ipc.ErrFull)
			testkit.Is(t, err, ipc.ErrPartial)
			testkit.Equal(t, "reached", reached, 1)
			f.expectStats(full, ipc.SubscriberStats{Missed: 1, Waiting: 1, Publishers: 1})
			f.expectSequence(full, 1, 0)
			f.send(pub, 3, 3, 64, 2)
			f.expectSequence(full, 3, 1)
			for sequence := range uint64(3) {
				f.expectSequence(roomy, sequence+1, 0)
			}
			testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 3, Subscribers: 2})
		})
	}
}

func TestAnEndedContextFailsEveryReceiveButNoPublishWithRoom(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	testkit.Equal(t, "reached without waiting", testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 1, 1, ipctest.Sized)), 1)
	testkit.Is(t, testkit.ErrOf(sub.Recv(testkit.Cancelled())), context.Canceled)
	testkit.Is(t, testkit.ErrOf(sub.RecvBatch(testkit.Cancelled(), make([]ipc.Sample, 1))), context.Canceled)
	f.consume(sub, 1, 1, mixed)
}
