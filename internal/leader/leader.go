// Package leader is the leader/followers pattern: of the goroutines that wait on one
// source of events, one does the blocking wait on behalf of all, and the others park in Go.
//
// The leader wakes a follower whose own event has come, and when it leaves, the follower that
// has been parked longest takes over. A goroutine that waits alone pays for no channel operation.
//
// A Group has no lock of its own. Every call needs the lock that guards the waiters' state.
package leader

import (
	"context"
	"sync"
	"time"
)

// Group is the goroutines that wait on one source of events. The zero value is ready.
type Group struct {
	// Fair keeps a newcomer from leading ahead of parked followers. That bounds each
	// follower's wait, and costs a goroutine switch at every change of leader.
	Fair bool

	hasLeader   bool
	disabled    bool
	first, last *node // the parked followers, oldest first
	spare       *node // a free list, so that parking does not allocate
}

// Follower is the handle by which others wake one goroutine in [Group.Acquire]. The zero value is ready.
type Follower struct{ parked *node }

// Wake makes the follower's Acquire return false. It does nothing unless the follower is parked,
// so a waiter must check for its event before Acquire, and keep the lock in between.
//
// The follower leaves the queue at once, since until it runs it would keep newcomers from leading.
func (f *Follower) Wake() {
	n := f.parked
	if n == nil {
		return
	}
	f.parked = nil
	n.woken = true
	n.signal()
	n.group.dequeue(n)
	n.group.signalSuccessor() // it may have been offered the lead
}

// Busy reports whether any goroutine leads or is parked.
func (g *Group) Busy() bool { return g.hasLeader || g.first != nil }

// Acquire waits until the caller is the leader, who must then call Release. It leaves the lock
// while it is parked. It returns false if the follower is woken, the context ends or the deadline
// passes first. The follower may be nil, and the deadline zero.
func (g *Group) Acquire(ctx context.Context, lock sync.Locker, follower *Follower, deadline time.Time) bool {
	if g.mayLead(nil) {
		g.hasLeader = true
		return true
	}
	n := g.enqueue()
	if follower != nil {
		follower.parked = n
	}
	leads := false
	for !leads {
		signalled := n.park(ctx, lock, deadline)
		if !signalled || n.woken {
			break
		}
		leads = g.mayLead(n)
	}
	if follower != nil {
		follower.parked = nil
	}
	if !n.woken {
		g.dequeue(n)
	}
	g.recycle(n)
	if leads {
		g.hasLeader = true
	} else {
		g.signalSuccessor() // the caller may have been offered the lead
	}
	return leads
}

// Release ends the caller's leadership.
func (g *Group) Release() {
	g.hasLeader = false
	g.signalSuccessor()
}

// Disable lets nobody become the leader again, for a source of events that is going away.
func (g *Group) Disable() { g.disabled = true }

// mayLead reports whether a parked follower, or with nil a newcomer, may take the lead.
func (g *Group) mayLead(n *node) bool {
	return !g.hasLeader && !g.disabled && (!g.Fair || g.first == n)
}

func (g *Group) signalSuccessor() {
	if g.first != nil && g.mayLead(g.first) {
		g.first.signal()
	}
}

func (g *Group) enqueue() *node {
	n := g.spare
	if n == nil {
		n = newNode(g)
	}
	g.spare = n.next
	n.prev, n.next = g.last, nil
	if g.last == nil {
		g.first = n
	} else {
		g.last.next = n
	}
	g.last = n
	return n
}

func (g *Group) dequeue(n *node) {
	if n.prev == nil {
		g.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		g.last = n.prev
	} else {
		n.next.prev = n.prev
	}
}

// recycle keeps a node for the next follower, without any signal that came too late.
func (g *Group) recycle(n *node) {
	n.woken = false
	if len(n.signals) > 0 {
		<-n.signals
	}
	n.next = g.spare
	g.spare = n
}

// node is one parked goroutine's place in the queue.
type node struct {
	group      *Group
	prev, next *node
	signals    chan struct{}
	timer      *time.Timer
	woken      bool // by Follower.Wake, and not merely offered the lead
}

func newNode(g *Group) *node {
	n := &node{group: g, signals: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	n.timer.Stop()
	return n
}

func (n *node) signal() {
	select {
	case n.signals <- struct{}{}:
	default:
	}
}

// park blocks without the lock, and reports whether a signal ended that.
func (n *node) park(ctx context.Context, lock sync.Locker, deadline time.Time) bool {
	lock.Unlock()
	defer lock.Lock()
	if !deadline.IsZero() {
		n.timer.Reset(time.Until(deadline))
		defer n.timer.Stop()
	}
	select {
	case <-n.signals:
		return true
	case <-n.timer.C:
	case <-ctx.Done():
	}
	return false
}
