package tests

import (
	"context"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// interlude runs a function when its user is first about to sleep.
type interlude struct {
	context.Context
	run func()
}

func (c interlude) Done() <-chan struct{} {
	c.run()
	return c.Context.Done()
}

func TestFlushIgnoresALaterSampleInTheSameBuffer(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(8))
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	f.jobs(pub, "earlier")
	held := f.Take(sub)
	testkit.OK(t, pub.Flush(interlude{f.Ctx, sync.OnceFunc(func() {
		held.Release()
		f.jobs(pub, "later")
	})}))
	f.Expect(sub, "later")
}
