// Package gate is the lock around a publisher or subscriber, or anything else that
// is held only briefly.
//
// There are two ways in. The handle's user calls Enter and Leave. Anyone else, such as a
// background goroutine or a call of Close, calls Lock and Unlock.
//
// A gate starts shared: it is taken by compare-and-swap, and left with a plain store.
// After a long streak of entries by one goroutine it becomes biased, and that owner
// then enters with a plain store too. Anyone else pays for both sides with a system
// call. If a second goroutine calls Enter, the gate is shared from then on.
package gate

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/release"
)

// biasAfter is the streak that earns a bias, which costs microseconds to take away.
const biasAfter = 1024

// anyone stands for the owner of an exclusive gate, which may be any one goroutine at a time.
const anyone = 1

// The modes, which index Gate.inside.
const (
	shared = iota
	biased // to one goroutine
	exclusive
)

// Gate is a lock. The zero value is ready.
type Gate struct {
	// inside has a word for each mode, so that an owner that has just lost its bias can
	// spoil nothing. The shared word stays set for as long as there is a bias.
	inside [4]uint32
	// owner is set by a holder of the gate, and cleared by the holder of queue. It is
	// zero while the gate is shared, and while someone other than the owner is inside.
	owner   atomic.Uintptr
	request atomic.Uint32 // writer: the holder of queue; it sends newcomers there
	queue   sync.Mutex    // so that only its head polls

	isExclusive bool // by MakeExclusive

	// For whoever is inside.
	mode      uint8
	revoked   bool
	streak    int
	last      uintptr // the goroutine that has the streak
	suspended uintptr // the owner to restore on Unlock
}

// MakeExclusive promises that calls to Enter will not overlap. It must precede all use.
func (g *Gate) MakeExclusive() { g.isExclusive = true }

// Enter takes the gate on behalf of the handle's user.
func (g *Gate) Enter() {
	if !g.TryEnterExclusive() && !TryEnterBiased(g) {
		g.EnterShared()
	}
}

// TryEnterExclusive enters an exclusive gate that is biased, and reports whether it did. It is the first
// of the three steps of Enter, which hot paths write out, since together they are too large to inline.
func (g *Gate) TryEnterExclusive() bool {
	// Pairs with suspend, whose barrier keeps the load from passing the store.
	release.Store32(&g.inside[exclusive], 1)
	return g.owner.Load() == anyone
}

// EnterShared enters by compare-and-swap, and biases the gate after a long streak. It is the last step of Enter.
func (g *Gate) EnterShared() {
	self, mode := uintptr(anyone), uint8(exclusive)
	if g.isExclusive {
		release.Store32(&g.inside[exclusive], 0)
	} else {
		self, mode = goroutine(), biased
	}
	entered := g.request.Load() == 0 && atomic.CompareAndSwapUint32(&g.inside[shared], 0, 1)
	if !entered {
		if asOwner := g.enterQueued(self, mode); asOwner {
			return
		}
	}
	if self != g.last {
		g.last, g.streak = self, 0
	}
	g.streak++
	if g.streak >= biasAfter && !g.revoked && self != 0 && barrier.Available() {
		g.mode = mode
		release.Store32(&g.inside[mode], 1)
		g.owner.Store(self)
	}
}

// enterQueued waits in the queue, and reports whether the caller entered as the owner.
func (g *Gate) enterQueued(self uintptr, mode uint8) bool {
	g.queue.Lock()
	if self != 0 && g.owner.Load() == self {
		release.Store32(&g.inside[mode], 1)
		g.queue.Unlock()
		return true
	}
	g.acquire()
	g.revoke()
	return false
}

// Leave undoes Enter. It pairs with the load or the swap of whoever comes next.
func (g *Gate) Leave() { release.Store32(&g.inside[g.mode%4], 0) }

// Lock takes the gate from any goroutine, and leaves a bias as it is.
func (g *Gate) Lock() {
	g.queue.Lock()
	g.acquire()
}

// acquire takes the gate for the holder of queue, which it keeps only if it has suspended an owner.
func (g *Gate) acquire() {
	g.request.Store(1)
	for tries := 0; ; tries++ {
		if owner := g.owner.Load(); owner != 0 {
			g.suspend(owner)
			break
		}
		entered := atomic.LoadUint32(&g.inside[shared]) == 0 && atomic.CompareAndSwapUint32(&g.inside[shared], 0, 1)
		if entered {
			defer g.queue.Unlock()
			break
		}
		backOff(tries)
	}
	g.request.Store(0)
}

// suspend takes the bias away until Unlock, and waits for the owner to be out. The barrier
// stands in for the one that the owner leaves out between its store and its load.
func (g *Gate) suspend(owner uintptr) {
	g.owner.Store(0)
	barrier.Process()
	for tries := 0; atomic.LoadUint32(&g.inside[g.mode]) != 0; tries++ {
		backOff(tries)
	}
	g.suspended = owner
}

// Unlock undoes Lock.
func (g *Gate) Unlock() {
	if g.suspended != 0 && !barrier.Available() {
		g.revoke()
	}
	if owner := g.suspended; owner != 0 {
		g.suspended = 0
		g.owner.Store(owner)
		g.queue.Unlock()
		return
	}
	g.Leave()
}

// Share ends any bias for good, for a caller that holds Lock and will take it often.
func (g *Gate) Share() {
	g.revoke()
	g.revoked = true
}

// revoke makes the gate shared for good, if its caller has suspended an owner.
func (g *Gate) revoke() {
	if g.suspended != 0 {
		g.mode = shared
		g.suspended = 0
		g.revoked = true
		g.queue.Unlock()
	}
}

// backOff pauses between polls of the gate, which are needed since leaving wakes nobody.
// A holder is soon out unless it
// has lost its processor, and then a sleep gives it one.
func backOff(tries int) {
	const spins, yields, nap = 200, 20, 20 * time.Microsecond
	if tries > spins+yields {
		time.Sleep(nap)
	} else if tries > spins {
		runtime.Gosched()
	}
}

// AsUser returns a locker that calls Enter and Leave.
func (g *Gate) AsUser() sync.Locker { return (*user)(g) }

type user Gate

func (u *user) Lock()   { (*Gate)(u).Enter() }
func (u *user) Unlock() { (*Gate)(u).Leave() }
