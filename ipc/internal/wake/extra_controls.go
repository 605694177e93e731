package wake

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/shm"
)

// extraControls is the control blocks that a session has made after the file of its first was
// deleted. Old peers go on using the old blocks, so all of them count. Counters and flags are read
// where peers write them. Only the ringing is forwarded, by a goroutine for each extra bell.
type extraControls struct {
	blocks     atomic.Pointer[[]*layout] // replaced, and never edited
	ctx        context.Context
	cancel     context.CancelFunc
	forwarders sync.WaitGroup
}

func (e *extraControls) init() {
	e.blocks.Store(new([]*layout))
	e.ctx, e.cancel = context.WithCancel(context.Background())
}

func (e *extraControls) list() []*layout { return *e.blocks.Load() }

// stop ends the forwarding goroutines, and waits for them.
func (e *extraControls) stop() {
	e.cancel()
	e.forwarders.Wait()
}

// extraGeneration returns what extra blocks add to a session's generation. It is either zero or
// so large that the sum never equals the first block's counter, which is all that the fast paths load.
func extraGeneration(blocks []*layout) (generation uint64) {
	for _, block := range blocks {
		generation += 1<<48 + block.generation.Load()
	}
	return generation
}

// Add makes the hub heed another control block too. Calls must not overlap, and must precede
// any declaration that leads a publisher to that block.
func (h *Hub) Add(c *Control) {
	blocks := append(slices.Clip(h.extra.list()), c.shared)
	h.extra.blocks.Store(&blocks)
	h.first.orderByClock()
	c.shared.orderByClock()
	h.first.generation.Add(1) // sends everyone off the fast path
	h.extra.forwarders.Go(func() {
		var sleeper shm.Sleeper
		sleeper.Sleep(h.extra.ctx, &c.shared.bell, time.Time{}, func() bool {
			h.first.bell.Ring()
			return false
		})
	})
}
