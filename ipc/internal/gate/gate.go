// Package gate is the lock around a publisher or subscriber.
//
// By default it is a mutex. An exclusive gate has one owner at a time, who
// passes with no atomic instruction; everyone else pays for both sides with a
// membarrier system call.
package gate

import (
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/internal/race"
)

// Gate is a lock. The zero value is an ordinary one.
type Gate struct {
	exclusive bool
	busy      uint32        // writer: the owner, who never sleeps while it is set
	request   atomic.Uint32 // writer: the outsider that holds mu
	mu        sync.Mutex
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
	// Pairs with Lock, whose membarrier keeps this load from passing the store.
	if g.exclusive {
		if store(&g.busy, 1); g.request.Load() == 0 {
			return
		}
	}
	g.queue()
}

func (g *Gate) queue() {
	if g.exclusive {
		store(&g.busy, 0)
	}
	g.mu.Lock()
}

// Leave undoes Enter.
func (g *Gate) Leave() {
	if g.busy != 0 {
		store(&g.busy, 0) // pairs with the load in Lock
		return
	}
	g.unlock()
}

//go:noinline
func (g *Gate) unlock() { g.mu.Unlock() } // keeps Leave small enough to inline

// Lock takes the gate from any goroutine.
func (g *Gate) Lock() {
	g.mu.Lock()
	if !g.exclusive {
		return
	}
	g.request.Store(1)
	for !membarrier(privateExpedited) { // once registered, it fails only for want of memory
		runtime.Gosched()
	}
	for atomic.LoadUint32(&g.busy) != 0 {
		runtime.Gosched()
	}
}

// Unlock undoes Lock.
func (g *Gate) Unlock() {
	if g.exclusive {
		g.request.Store(0) // pairs with the load in Enter
	}
	g.mu.Unlock()
}

// Owner returns a locker that calls Enter and Leave.
func (g *Gate) Owner() sync.Locker { return (*owner)(g) }

type owner Gate

func (o *owner) Lock()   { (*Gate)(o).Enter() }
func (o *owner) Unlock() { (*Gate)(o).Leave() }
