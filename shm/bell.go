package shm

import (
	"context"
	"structs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/race"
)

// Request is a word in shared memory by which one process asks another to do
// something once, such as to wake it. Only the asker writes it; each answerer
// remembers privately what it has answered. The zero value asks nothing.
type Request struct {
	_     structs.HostLayout
	epoch atomic.Uint64 // odd while raised
}

// Raise makes a new request. It pairs with the load in Take: an asker that
// raises and then looks, and a peer that stores atomically and then calls Take,
// cannot both miss the other.
func (r *Request) Raise() {
	// A swap, because neither the race detector nor qemu keeps a store ahead of a load.
	r.epoch.Swap((r.epoch.Load() + 1) | 1)
}

// fence keeps an atomic store ahead of a later load. Go promises that order,
// but under the race detector a store to mapped memory is only a release.
func fence() {
	if race.Enabled {
		new(atomic.Uint32).Add(1)
	}
}

// Drop withdraws the request.
func (r *Request) Drop() { r.epoch.Store((r.epoch.Load() + 1) &^ 1) }

// Changed is the quick first half of Take, for a hot path to inline.
func (r *Request) Changed(answered uint64) bool {
	return race.Enabled || r.epoch.Load() != answered // Take has the fence
}

// Difference is zero while the epoch is the one answered, for a hot path to combine with other
// words. Unlike Take, it may be loaded before the caller's last store has landed.
func (r *Request) Difference(answered uint64) uint64 { return r.epoch.Load() ^ answered }

// Take reports whether a request stands that is not the one last answered, and
// notes it as answered.
func (r *Request) Take(answered *uint64) bool {
	fence()
	epoch := r.epoch.Load()
	if epoch == *answered {
		return false
	}
	*answered = epoch
	return epoch&1 != 0
}

// Bell is a futex in shared memory with one sleeper at a time and any number of
// ringers. The zero value is ready. Ringing makes no system call unless someone
// sleeps.
//
// A ringer first changes the state that the sleeper waits for, with an atomic
// operation, and then rings.
type Bell struct {
	_      structs.HostLayout
	asleep Request       // writer: the sleeper
	rings  atomic.Uint32 // writers: the ringers, by atomic add
	_      uint32
}

// Ring wakes the sleeper, if there is one.
func (b *Bell) Ring() {
	var never uint64
	b.RingOnce(&never)
}

// RingOnce is Ring for a hot path: it wakes each sleep once, however long the
// sleeper takes to get up. The ringer keeps *answered, which starts at zero.
func (b *Bell) RingOnce(answered *uint64) {
	if b.asleep.Changed(*answered) {
		b.answer(answered)
	}
}

func (b *Bell) answer(answered *uint64) {
	if b.asleep.Take(answered) {
		if fault.Enabled {
			fault.At("bell/answered")
		}
		b.rings.Add(1) // pairs with the load in Sleep, which the kernel compares
		if fault.Enabled {
			fault.At("bell/counted")
		}
		futexWake(&b.rings)
	}
}

// Sleeper sleeps on bells. The zero value is ready; use it from one goroutine
// at a time. It stays registered with the last context that it was given, so
// that sleeping allocates nothing until the context changes.
type Sleeper struct {
	watched <-chan struct{}
	unwatch func() bool
	futex   futexWaiter

	mu   sync.Mutex
	bell *Bell // nil while awake, when the bell may be unmapped
}

// Sleep blocks until ready reports true, the context ends or the deadline, if
// not zero, passes. It calls ready before sleeping and after each ring, and
// returns its last answer. The bell must stay mapped until Sleep returns.
func (s *Sleeper) Sleep(ctx context.Context, bell *Bell, deadline time.Time, ready func() bool) bool {
	s.watch(ctx)
	s.setBell(bell)
	defer s.setBell(nil)
	defer bell.asleep.Drop()

	for {
		// Before Raise: a ringer that answers this request moves rings later.
		rings := bell.rings.Load()
		bell.asleep.Raise()
		if fault.Enabled {
			fault.At("bell/raised")
		}
		if ready() {
			return true
		}
		var timeout time.Duration
		if !deadline.IsZero() {
			timeout = time.Until(deadline)
			if timeout <= 0 {
				return false
			}
		}
		if ctx.Err() != nil {
			return false
		}
		if fault.Enabled {
			fault.At("bell/sleeping")
		}
		s.futex.wait(&bell.rings, rings, timeout)
		if fault.Enabled {
			fault.At("bell/woken")
		}
	}
}

// Forget lets go of the last context. The Sleeper stays usable.
func (s *Sleeper) Forget() {
	if s.unwatch != nil {
		s.unwatch()
	}
	s.watched, s.unwatch = nil, nil
}

// watch has the end of a context interrupt the sleeps that follow.
func (s *Sleeper) watch(ctx context.Context) {
	if done := ctx.Done(); done != nil && done != s.watched {
		s.Forget()
		s.watched, s.unwatch = done, context.AfterFunc(ctx, s.interrupt)
	}
}

func (s *Sleeper) setBell(bell *Bell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bell = bell
}

// interrupt ends a sleep whose context has ended. It ignores the sleeper's request word, so that a peer which has
// scribbled on it cannot defeat a cancellation.
func (s *Sleeper) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bell != nil {
		s.bell.rings.Add(1)
		futexWake(&s.bell.rings)
	}
}
