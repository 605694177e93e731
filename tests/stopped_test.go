package tests

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestStoppedFIFOSubscriberLosesNothing(t *testing.T) {
	const size, last = 100, 50
	for _, capacity := range []int{2, 4} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			f := newFixture(t)
			sub := f.remoteSubscriber("k", "fifo", capacity)
			sub.Stop()
			pub := f.Publisher("k", ipc.PublisherConfig{}) // opening sweeps, and must spare the stopped session
			f.send(pub, 1, capacity, size, 1)
			_, err := pub.TryPublish(f.Loan(pub, size))
			testkit.Is(t, err, ipc.ErrFull)
			testkit.Mentions(t, err, remoteName)

			overflow := f.blockedSend(pub, capacity+1, size, 1)
			testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 1)
			sub.Continue()
			sub.consume(1, 1, size) // one receive makes room for it
			testkit.OK(t, overflow.Wait())

			sub.startConsume(2, last, size)
			f.send(pub, capacity+2, last, size, 1)
			sub.awaitDone()
		})
	}
}

func TestRingDropsOldestWhileItsProcessIsStopped(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "ring", 2)
	sub.Stop()
	f.putNumbers(f.Publisher("k", ipc.PublisherConfig{}), 1, 1000, 1)
	sub.Continue()
	sub.receive("999", 998)
	sub.receive("1000", 0)
}

func TestStoppedRingSubscriberHoldsUpNobody(t *testing.T) {
	const count = 2000
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 8 * page})
	sub := f.remoteSubscriber("k", "ring", 256)
	f.send(pub, 1, 2, page, 1)
	sub.hold(2)
	sub.Stop()
	reached, err := ipctest.Send(testkit.Cancelled(), pub, 3, count, ipctest.Always(page))
	testkit.OK(t, err)
	testkit.Equal(t, "reached", reached, count-2)

	sub.Continue()
	sub.release(page)
	sub.expectCounts(2, count-8, 6)
}

func TestSubscribingToAStoppedPublisher(t *testing.T) {
	f := newFixture(t)
	pub := f.remotePublisher("k", ipc.PublisherConfig{})
	pub.Stop()
	sub := f.Subscriber("k", ipctest.FIFO(8))
	f.expectStats(sub, ipc.SubscriberStats{Publishers: 1})
	f.ExpectEmpty(sub)
	for range 20 { // each would leave the publisher a connection to accept
		testkit.OK(t, f.Subscriber("k", ipctest.FIFO(1)).Close())
	}
	pub.startSend(1, 3, mixed)
	pub.Continue()
	pub.awaitDone()
	f.expectStats(sub, ipc.SubscriberStats{Waiting: 3, Publishers: 1})

	pub.Stop()
	f.consume(sub, 1, 3, mixed)
	testkit.OK(t, sub.Close())
	pub.Continue()
	pub.send(4, 100, mixed)
}

func TestStreamSurvivesPausesAtAnyMoment(t *testing.T) {
	const count = 30_000
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "fifo", 4)
	pub := f.remotePublisher("k", ipc.PublisherConfig{PoolBytes: 128 << 10})
	witness := f.Subscriber("k", ipctest.FIFO(4))
	sub.startConsume(1, count, mixed)
	pub.startSend(1, count, mixed)
	for i := 0; i < count; i += 300 {
		paused := []remote{sub.remote, pub.remote}[i/300%2]
		paused.Stop()
		paused.Continue()
		f.consume(witness, i+1, i+300, mixed)
	}
	sub.awaitDone()
	pub.awaitDone()
}
