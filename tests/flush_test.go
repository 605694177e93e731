package tests

import (
	"context"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestFlushWaitsForEarlierSamplesOnly(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(8))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	testkit.OK(t, pub.Flush(testkit.Cancelled()))
	f.putEach(pub, "a")
	held := f.Take(sub)
	err := pub.Flush(testkit.Cancelled())
	testkit.Is(t, err, context.Canceled)
	testkit.Mentions(t, err, "1 samples", "the subscriber to")

	flush := testkit.Blocked(f.Ctx, t, pub.Flush)
	f.putEach(pub, "later")
	held.Release()
	testkit.OK(t, flush.Wait())
}

func TestFlushWaitsForNoPlainRing(t *testing.T) {
	f := newFixture(t)
	monitor := f.Subscriber("**", ipc.SubscriberConfig{})
	logger := f.Subscriber("**", ipctest.FIFO(8))
	member := f.Subscriber("k", memberOf(ipc.Ring(8)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "a", 3)
	f.Put(pub, "b", 3)
	f.Take(monitor)
	testkit.Mentions(t, pub.FlushGroups(testkit.Cancelled()), "2 samples", `group "workers"`)
	f.receive(member, "a", "b")
	testkit.OK(t, pub.FlushGroups(testkit.Cancelled()))
	testkit.Is(t, pub.Flush(testkit.Cancelled()), context.Canceled)
	f.receive(logger, "a", "b")
	testkit.OK(t, pub.Flush(testkit.Cancelled()))
}

// hookedContext calls a function whenever its user is about to sleep.
type hookedContext struct {
	context.Context
	beforeSleep func()
}

func (c hookedContext) Done() <-chan struct{} {
	c.beforeSleep()
	return c.Context.Done()
}

// The buffer is released and used again between Flush's look at it and its sleep.
func TestFlushIgnoresALaterSampleInTheSameBuffer(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(8))
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	f.putEach(pub, "earlier")
	held := f.Take(sub)
	testkit.OK(t, pub.Flush(hookedContext{f.Ctx, sync.OnceFunc(func() {
		held.Release()
		f.putEach(pub, "later")
	})}))
	f.Expect(sub, "later")
}
