// Package gate is the lock around a publisher or subscriber, or anything else that
// is held only briefly.
//
// Whoever is inside has set the busy word, and leaves with a plain store. By
// default it is set by compare-and-swap. An exclusive gate has one owner at a
// time, who sets it with a plain store too; everyone else then pays for both
// sides with a membarrier system call.
package gate

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/release"
)

// Gate is a lock. The zero value is an ordinary one.
type Gate struct {
	exclusive bool
	busy      uint32        // nobody sleeps while it is set
	request   atomic.Uint32 // writer: the holder of mu; it sends newcomers to the queue
	mu        sync.Mutex    // the queue, so that only its head polls busy
}

// From linux/membarrier.h.
const (
	privateExpedited         = 1 << 3
	registerPrivateExpedited = 1 << 4
)

func membarrier(command uintptr) bool {
	_, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, command, 0, 0)
	return errno == 0
}

var registered = sync.OnceValue(func() bool { return membarrier(registerPrivateExpedited) })

// MakeExclusive promises that calls to Enter will not overlap. It must precede
// all use. The race detector cannot see the ordering that membarrier gives.
func (g *Gate) MakeExclusive() { g.exclusive = !race.Enabled && registered() }

// Enter takes the gate on behalf of the handle's user.
func (g *Gate) Enter() {
	if !g.Pass() {
		g.Queue()
	}
}

// Pass is the first half of Enter, apart so that hot paths can inline it. If it
// fails, Queue must follow.
func (g *Gate) Pass() bool {
	if g.exclusive {
		// Pairs with Lock, whose membarrier keeps the load from passing the store.
		release.Store32(&g.busy, 1)
		return g.request.Load() == 0
	}
	return g.request.Load() == 0 && atomic.CompareAndSwapUint32(&g.busy, 0, 1)
}

// Queue is the second half of Enter.
func (g *Gate) Queue() {
	if !g.exclusive {
		g.Lock()
		return
	}
	release.Store32(&g.busy, 0)
	g.mu.Lock()
	release.Store32(&g.busy, 1)
	g.mu.Unlock()
}

// Leave undoes Enter. It pairs with the load or the swap of whoever comes next.
func (g *Gate) Leave() { release.Store32(&g.busy, 0) }

// Lock takes the gate from any goroutine.
func (g *Gate) Lock() {
	g.mu.Lock()
	g.request.Store(1)
	if g.exclusive {
		for !membarrier(privateExpedited) { // once registered, it fails only for want of memory
			runtime.Gosched()
		}
		g.awaitIdle()
		return // the request keeps the owner out, and mu everyone else
	}
	for g.awaitIdle(); !atomic.CompareAndSwapUint32(&g.busy, 0, 1); {
		g.awaitIdle()
	}
	g.endRequest()
}

// Unlock undoes Lock.
func (g *Gate) Unlock() {
	if g.exclusive {
		g.endRequest()
	} else {
		g.Leave()
	}
}

func (g *Gate) endRequest() {
	g.request.Store(0)
	g.mu.Unlock()
}

// awaitIdle polls, since leaving wakes nobody. A holder is soon out unless it has
// lost its processor, and then a sleep gives it one.
func (g *Gate) awaitIdle() {
	const spins, yields, nap = 200, 20, 20 * time.Microsecond
	for i := 0; atomic.LoadUint32(&g.busy) != 0; i++ {
		if i > spins+yields {
			time.Sleep(nap)
		} else if i > spins {
			runtime.Gosched()
		}
	}
}

// Owner returns a locker that calls Enter and Leave.
func (g *Gate) Owner() sync.Locker { return (*owner)(g) }

type owner Gate

func (o *owner) Lock()   { (*Gate)(o).Enter() }
func (o *owner) Unlock() { (*Gate)(o).Leave() }
