package wake

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/leader"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

// Hub shares a session's bell among its sleeping goroutines. One of them, the
// leader, sleeps in the kernel and wakes the others, which park in Go.
type Hub struct {
	first *layout // the session's first control block, whose bell the leader sleeps on
	extra extraControls

	mu          sync.Mutex
	group       leader.Group
	leader      *sleeper
	leaderLeft  sync.Cond
	closed      bool
	sleepers    []*sleeper
	spare       []*sleeper
	usedIndexes int
	freeIndexes []uint16
}

// sleeper is one goroutine in [Hub.sleep].
type sleeper struct {
	waiter   *Waiter
	epoch    epoch
	position int // in Hub.sleepers
	follower leader.Follower
	onRing   func() bool // Hub.onRing, bound once so that sleeping does not allocate
}

// due reports whether the sleeper's waiter has been flagged or notified.
func (s *sleeper) due() bool {
	return s.waiter.flagged() || s.waiter.notifications.Load() != s.epoch.notifications
}

// NewHub returns the hub for a session's own control block.
func NewHub(c *Control) *Hub {
	h := &Hub{first: c.shared}
	h.leaderLeft.L = &h.mu
	h.extra.init()
	return h
}

// NewWaiter returns a waiter for the publisher or subscriber that a gate guards.
// A late flag for the last user of its index does no harm.
func (h *Hub) NewWaiter(g *gate.Gate) (*Waiter, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var index uint16
	switch last := len(h.freeIndexes) - 1; {
	case last >= 0:
		index, h.freeIndexes = h.freeIndexes[last], h.freeIndexes[:last]
	case h.usedIndexes < MaxWaiters:
		index = uint16(h.usedIndexes)
		h.usedIndexes++
	default:
		return nil, fmt.Errorf("%w: a session has at most %d publishers and subscribers; close some, or open another session",
			errs.ErrShortage, MaxWaiters)
	}
	return &Waiter{
		generation: &h.first.generation,
		flags:      h.first.flagsOf(index),
		gate:       g,
		hub:        h,
		index:      index,
		Callers:    leader.Group{Fair: true},
	}, nil
}

// Generation returns a number that changes whenever the session has something to catch up with.
func (h *Hub) Generation() uint64 { return h.first.generation.Load() + extraGeneration(h.extra.list()) }

// Declarations returns a number that changes when that includes peers' declarations.
func (h *Hub) Declarations() uint64 {
	count := h.first.declarations.Load()
	for _, block := range h.extra.list() {
		count += block.declarations.Load()
	}
	return count
}

// Close returns once nobody uses the control blocks. Every waiter must have been detached.
func (h *Hub) Close() {
	h.extra.stop()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.group.Disable()
	for h.leader != nil {
		h.first.bell.Ring()
		h.leaderLeft.Wait()
	}
}

// sleep blocks until the waiter is flagged, or has been notified since the epoch, or the context
// ends, or the deadline, if not zero, passes. It may also return early.
func (h *Hub) sleep(ctx context.Context, w *Waiter, since epoch, deadline time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.addSleeper(w, since)
	defer h.removeSleeper(s)
	if s.due() {
		return
	}
	if h.group.Acquire(ctx, &h.mu, &s.follower, deadline) {
		h.lead(ctx, s, deadline)
		h.group.Release()
	}
}

func (h *Hub) addSleeper(w *Waiter, since epoch) *sleeper {
	if len(h.spare) == 0 {
		s := new(sleeper)
		s.onRing = func() bool { return h.onRing(s) }
		h.spare = append(h.spare, s)
	}
	s := h.spare[len(h.spare)-1]
	h.spare = h.spare[:len(h.spare)-1]
	s.waiter = w
	s.epoch = since
	s.position = len(h.sleepers)
	h.sleepers = append(h.sleepers, s)
	w.sleepers = append(w.sleepers, s)
	w.asleep.Add(1) // before the load in due; pairs with Waiter.Notify
	return s
}

func (h *Hub) removeSleeper(s *sleeper) {
	s.waiter.asleep.Add(-1)
	s.waiter.sleepers = slices.DeleteFunc(s.waiter.sleepers, func(other *sleeper) bool { return other == s })
	s.waiter = nil
	last := h.sleepers[len(h.sleepers)-1]
	h.sleepers[s.position] = last
	last.position = s.position
	h.sleepers = h.sleepers[:len(h.sleepers)-1]
	h.spare = append(h.spare, s)
}

// lead sleeps on the bell, and leaves the hub's lock meanwhile.
func (h *Hub) lead(ctx context.Context, s *sleeper, deadline time.Time) {
	h.leader = s
	h.mu.Unlock()
	s.waiter.futex.Sleep(ctx, &h.first.bell, deadline, s.onRing)
	h.mu.Lock()
	h.leader = nil
	if s.waiter.detached {
		s.waiter.futex.Forget()
	}
	h.leaderLeft.Broadcast()
}

// onRing wakes the followers that are due, and reports whether the leader should get up. It runs
// before the leader sleeps and after each ring. A new generation wakes only the leader, which
// catches up on behalf of all.
func (h *Hub) onRing(leading *sleeper) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sleepers {
		if s != leading && s.due() {
			s.follower.Wake()
		}
	}
	return h.closed || leading.due() || leading.waiter.Generation() != leading.epoch.generation
}

// wakeAll wakes every goroutine that sleeps for a waiter.
func (h *Hub) wakeAll(w *Waiter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range w.sleepers {
		if s == h.leader {
			h.first.bell.Ring()
		} else {
			s.follower.Wake()
		}
	}
}
