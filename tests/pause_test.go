package tests

import (
	"context"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestStoppedFIFOSubscriberLosesNothing(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "fifo", 4)
	sub.Stop()
	pub := f.Publisher("k", ipc.PublisherConfig{}) // opening sweeps, and must spare it
	f.send(pub, 1, 4, 100, 1)
	_, err := pub.TryPublish(f.Loan(pub, 100))
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Mentions(t, err, peerName)

	rest := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
		_, err := ipctest.Send(ctx, pub, 5, 50, ipctest.Always(100))
		return err
	})
	testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 1)
	sub.Continue()
	sub.do("consume", 1, 50, 100)
	testkit.OK(t, rest.Wait())
}

func TestStoppedRingSubscriberHoldsUpNobody(t *testing.T) {
	const count = 2000
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 8 * page})
	sub := f.remoteSubscriber("k", "ring", 256)
	f.send(pub, 1, 2, page, 1)
	sub.do("hold", 1, 2)
	sub.Stop()
	reached, err := ipctest.Send(testkit.Cancelled(), pub, 3, count, ipctest.Always(page))
	testkit.OK(t, err)
	testkit.Equal(t, "reached", reached, count-2)

	sub.Continue()
	sub.do("release", page)
	sub.Send("stats")
	sub.Expect(2, count-8, 6)
}

func TestSubscribingToAStoppedPublisher(t *testing.T) {
	f := newFixture(t)
	pub := f.remotePublisher("k", 0)
	pub.Stop()
	sub := f.Subscriber("k", ipctest.FIFO(8))
	f.expectCounts(sub, ipc.SubscriberStats{Publishers: 1})
	f.ExpectEmpty(sub)
	for range 20 { // each would leave the publisher a connection to accept
		testkit.OK(t, f.Subscriber("k", ipctest.FIFO(1)).Close())
	}
	pub.Send("send", 1, 3, mixed)
	pub.Continue()
	pub.done()
	f.expectCounts(sub, ipc.SubscriberStats{Waiting: 3, Publishers: 1})

	pub.Stop()
	f.consume(sub, 1, 3, mixed)
	testkit.OK(t, sub.Close())
	pub.Continue()
	pub.do("send", 4, 100, mixed)
}

func TestStreamSurvivesPausesAtAnyMoment(t *testing.T) {
	const count = 30_000
	f := newFixture(t)
	sub, pub := f.remoteSubscriber("k", "fifo", 4), f.remotePublisher("k", 128<<10)
	witness := f.Subscriber("k", ipctest.FIFO(4))
	sub.Send("consume", 1, count, mixed)
	pub.Send("send", 1, count, mixed)
	for i := 0; i < count; i += 300 {
		paused := []peer{sub, pub}[i/300%2]
		paused.Stop()
		paused.Continue()
		f.consume(witness, i+1, i+300, mixed)
	}
	sub.done()
	pub.done()
}
