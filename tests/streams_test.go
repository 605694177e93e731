package tests

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestMillionMixedMessagesThroughSmallFIFO(t *testing.T) {
	const count = 1_000_000
	f := newFixture(t)
	sub := f.Subscriber("stream", ipctest.FIFO(32))
	pub := f.remotePublisher("stream", ipc.PublisherConfig{PoolBytes: 256 << 10})
	pub.startSend(1, count, mixed)
	// A loaded machine may need longer than the fixture's timeout.
	testkit.OK(t, ipctest.Consume(t.Context(), sub, 1, count, ipctest.Sized))
	pub.awaitDone()
	f.expectStats(sub, ipc.SubscriberStats{Received: count, Publishers: 1})
}

func TestOnePublisherToSeveralProcesses(t *testing.T) {
	const count = 5000
	f := newFixture(t)
	pub := f.Publisher("stream", ipc.PublisherConfig{PoolBytes: 256 << 10})
	var subs []remoteSubscriber
	for _, capacity := range []int{1, 7, 4096} {
		sub := f.remoteSubscriber("stream", "fifo", capacity)
		sub.startConsume(1, count, mixed)
		subs = append(subs, sub)
	}
	f.send(pub, 1, count, mixed, len(subs))
	for _, sub := range subs {
		sub.awaitDone()
	}
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: count, Subscribers: len(subs)})
}

func TestSeveralProcessesToOneSubscriber(t *testing.T) {
	const publishers, count = 4, 10_000
	f := newFixture(t)
	sub := f.Subscriber("stream/*", ipctest.FIFO(8))
	for i := range publishers {
		f.remotePublisher(fmt.Sprint("stream/", i), ipc.PublisherConfig{PoolBytes: 256 << 10}).startSend(1, count, mixed)
	}
	last := map[string]uint64{}
	for range publishers * count {
		s, err := sub.Recv(f.Ctx)
		testkit.OK(t, err)
		last[s.Key()]++
		testkit.Equal(t, "sequence", s.Sequence(), last[s.Key()])
		testkit.OK(t, ipctest.Intact(s, ipctest.Sized))
		s.Release()
	}
	f.expectStats(sub, ipc.SubscriberStats{Received: publishers * count, Publishers: publishers})
}

// A subscriber stops polling idle links, and must still see their next sample at once, in order.
func TestThousandIdlePublishersAreEachStillHeard(t *testing.T) {
	const publishers = 1000
	f := newFixture(t)
	sub := f.Subscriber("k/*", reportingEnds(ipc.FIFO(4)))
	s := f.Open()
	idle := make([]*ipc.Publisher, publishers)
	for i := range idle {
		idle[i] = f.PublisherIn(s, fmt.Sprint("k/", i), ipc.PublisherConfig{PoolBytes: 4096})
	}
	busy := f.Publisher("k/busy", ipc.PublisherConfig{})
	testkit.Equal(t, "publishers", sub.Stats().Publishers, publishers+1)
	for range 500 { // long enough for the subscriber to stop polling the rest
		f.Put(busy, "busy", 1)
		f.expectOnly(sub, "busy")
	}
	for i := range idle {
		f.Put(idle[i*37%publishers], "rare", 1)
		f.Put(busy, "busy", 1)
		f.expectOnly(sub, "rare", "busy")
	}
	testkit.OK(t, s.Close())
	for remaining := publishers; remaining > 0; remaining-- {
		_, err := sub.TryRecv()
		testkit.Mentions(t, err, fmt.Sprintf("closed; %d remain", remaining))
	}
	f.ExpectEmpty(sub)
}
