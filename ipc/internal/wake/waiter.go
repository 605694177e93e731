package wake

import (
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/leader"
	"github.com/samepage-ipc/samepage/internal/spin"
	"github.com/samepage-ipc/samepage/shm"
)

// Waiter is how one publisher or subscriber learns that peers want its attention, and waits for
// that. Its methods need that handle's gate, unless they say otherwise.
type Waiter struct {
	// These point into the control block until Detach, which also holds hub.mu.
	generation *atomic.Uint64
	flags      *atomic.Uint32

	// Spinner decides whether a wait starts by spinning. It needs no gate.
	Spinner spin.Policy
	// Callers is the user's goroutines that wait for the same thing. Only their leader sleeps
	// here, so that one sample does not wake a crowd.
	Callers leader.Group

	gate          *gate.Gate
	hub           *Hub
	index         uint16
	detached      bool
	notifications atomic.Uint64 // counts calls to Notify
	asleep        atomic.Int32  // the length of sleepers
	sleepers      []*sleeper    // under hub.mu
	futex         shm.Sleeper   // for whichever of them is the hub's leader
}

// Index returns the number under which peers flag this waiter.
func (w *Waiter) Index() uint16 { return w.index }

func (w *Waiter) extraControls() []*layout {
	if w.detached {
		return nil
	}
	return w.hub.extra.list()
}

// Generation returns what [Hub.Generation] does.
func (w *Waiter) Generation() uint64 {
	return w.generation.Load() + extraGeneration(w.extraControls())
}

// Behind reports whether the session's generation has moved from the one seen, or a flag is up.
func (w *Waiter) Behind(seen uint64) bool { return w.Generation() != seen || w.flagged() }

// UpToDate is a quick and cautious opposite of Behind: true is always right.
func (w *Waiter) UpToDate(seen uint64) bool { return w.SlowBits(seen) == 0 }

// SlowBits returns zero if the waiter is UpToDate. A fast path ORs several such words, and so branches only once.
func (w *Waiter) SlowBits(seen uint64) uint64 {
	return (w.generation.Load() ^ seen) | uint64(w.flags.Load())
}

func (w *Waiter) flagged() bool {
	flags := w.flags.Load()
	for _, extra := range w.extraControls() {
		flags |= extra.flagsOf(w.index).Load()
	}
	return flags != 0
}

// TakeFlags lowers the flags and returns those that were up. It pairs with [Control.Flag].
func (w *Waiter) TakeFlags() uint32 {
	if !w.flagged() {
		return 0
	}
	flags := w.flags.Swap(0)
	for _, extra := range w.extraControls() {
		flags |= extra.flagsOf(w.index).Swap(0)
	}
	if fault.Enabled {
		fault.At("flag/lowered")
	}
	w.Notify() // a sleeper may have been counting on them
	return flags
}

// FlagSelf raises a flag and wakes nobody, so that the handle's next call takes its slow path. It needs no gate.
func (w *Waiter) FlagSelf() {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.flags.Or(1)
}

// Notify makes every goroutine that sleeps here, or is about to, look again. It needs no gate.
func (w *Waiter) Notify() {
	// Pairs with Hub.sleep, which counts itself in and then loads the notifications.
	w.notifications.Add(1)
	if w.asleep.Load() != 0 {
		w.hub.wakeAll(w)
	}
}

// Update takes the gate, from any goroutine, runs f and then calls Notify.
func (w *Waiter) Update(f func()) {
	w.gate.Lock()
	defer w.gate.Unlock()
	f()
	w.Notify()
}

// Detach gives up the waiter's place in the control block, so that it can outlive its session.
// From then on only Notify wakes it.
func (w *Waiter) Detach() {
	if w.detached {
		return
	}
	h := w.hub
	h.mu.Lock()
	generation := new(atomic.Uint64)
	generation.Store(w.generation.Load())
	w.generation = generation
	w.flags = new(atomic.Uint32)
	w.detached = true
	h.freeIndexes = append(h.freeIndexes, w.index)
	if h.leader == nil || h.leader.waiter != w { // else the leader forgets as it leaves
		w.futex.Forget()
	}
	h.mu.Unlock()
	w.Notify()
}
