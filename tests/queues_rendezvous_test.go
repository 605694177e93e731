package tests

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestRendezvousReturnsOnceTaken(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	put := f.blockedPut(f.Ctx, pub, "polled", 1)
	f.expectOnly(sub, "polled")
	testkit.OK(t, put.Wait())
}

func TestRendezvousWakesABlockedRecv(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.remotePublisher("k", ipc.PublisherConfig{})
	for i := range 100 {
		recv := f.blockedRecv(sub, fmt.Sprint(i))
		pub.put(1, fmt.Sprint(i))
		testkit.OK(t, recv.Wait())
	}
}

func TestRendezvousWithdrawsWhatWasNotTaken(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	_, err := pub.TryPublish(f.Loan(pub, 1))
	testkit.Is(t, err, ipc.ErrFull)

	ctx, cancel := context.WithCancel(f.Ctx)
	put := f.blockedPut(ctx, pub, "withdrawn", 0)
	cancel()
	testkit.Is(t, put.Wait(), ipc.ErrFull)
	f.ExpectEmpty(sub)
	f.expectCounts(sub, 0, 0, 0)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Subscribers: 1})

	put = f.blockedPut(f.Ctx, pub, "taken", 1)
	testkit.Equal(t, "sequence", f.Take(sub).Sequence(), 1)
	testkit.OK(t, put.Wait())
}

func TestRendezvousLeavesOutAKilledSubscriber(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "fifo", 0)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	put := f.blockedPut(f.Ctx, pub, "x", 0)
	sub.Kill()
	testkit.OK(t, put.Wait())
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
}

func TestRendezvousOfferOutlivesItsPublisher(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.remotePublisher("k", ipc.PublisherConfig{})
	pub.startPut("offered", 0)
	f.awaitReady(sub.Ready())
	pub.Kill()
	f.expectOnly(sub, "offered")
}

// A publish that is cancelled just as the subscriber takes it must say which won.
func TestRendezvousAgreesOnEveryCancelledPublish(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	received := make(chan uint64)
	go func() {
		var n uint64
		for sample, err := range sub.Samples(f.Ctx) {
			if err == nil {
				n++
				if sample.Sequence() != n || sample.Missed() != 0 {
					t.Errorf("sample %d has sequence %d and missed %d", n, sample.Sequence(), sample.Missed())
				}
			}
		}
		received <- n
	}()
	var delivered uint64
	for i := range 3000 {
		ctx, cancel := context.WithTimeout(f.Ctx, time.Duration(i%30)*time.Microsecond)
		reached, err := pub.Put(ctx, nil)
		cancel()
		testkit.Equal(t, "failed", errors.Is(err, ipc.ErrFull), reached == 0)
		delivered += uint64(reached)
	}
	f.Put(pub, "last", 1)
	testkit.OK(t, sub.Drain())
	testkit.Equal(t, "received", <-received, delivered+1)
}
