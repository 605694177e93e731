package wake

import (
	"structs"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// admission is how publishers tell whether a session runs, and can take another link for a Ring.
// None of its words orders anything: a stale one admits a link too many, or puts one off.
type admission struct {
	_          structs.HostLayout
	sent       atomic.Uint64 // writers: publishers, by atomic add, after connecting
	accepted   atomic.Uint64 // writer: the owner
	allowed    atomic.Uint64 // writer: the owner; the most that sent should reach
	heartbeats atomic.Uint32 // writer: the owner, whenever it catches up
	_          uint32
	// dueSince is the Unix time in milliseconds at which a heartbeat first became due, as a
	// tagged count whose tag is the heartbeats of that time. Writers: publishers; the owner clears it.
	dueSince atomic.Uint64
}

// OutOfMappings reports whether the session's process can map no more links.
func (c *Control) OutOfMappings() bool { return c.shared.outOfMappings.Load() != 0 }

// SetOutOfMappings sets what OutOfMappings reports. Only the owner calls it.
func (c *Control) SetOutOfMappings(out bool) {
	var word uint32
	if out {
		word = 1
	}
	c.shared.outOfMappings.Store(word)
}

// RingLinks returns how many links for Rings wait to be accepted, and how many more are allowed.
func (c *Control) RingLinks() (waiting, allowed int) {
	a := &c.shared.admission
	sent := a.sent.Load()
	return int(sent - a.accepted.Load()), int(a.allowed.Load() - sent)
}

// SentRingLink counts a connection that a publisher has made for a Ring's link.
func (c *Control) SentRingLink() { c.shared.admission.sent.Add(1) }

// AcceptedRingLink counts such a connection that the owner has accepted.
func (c *Control) AcceptedRingLink() { c.shared.admission.accepted.Add(1) }

// AllowRingLinks says that the owner has room for n links beyond those that it has accepted.
func (c *Control) AllowRingLinks(n int) {
	a := &c.shared.admission
	a.allowed.Store(a.accepted.Load() + uint64(n))
}

// Heartbeat shows publishers that the owner runs.
func (c *Control) Heartbeat() { c.shared.admission.heartbeat() }

// Heartbeat is [Control.Heartbeat] for the waiter's session.
func (w *Waiter) Heartbeat() {
	if !w.detached {
		w.hub.first.admission.heartbeat()
	}
	for _, extra := range w.extraControls() {
		extra.admission.heartbeat()
	}
}

func (a *admission) heartbeat() {
	a.dueSince.Store(0) // or its tag would fit again once the count has gone round
	a.heartbeats.Add(1)
}

// Heartbeats returns a number that changes with each heartbeat.
func (c *Control) Heartbeats() uint32 { return c.shared.admission.heartbeats.Load() }

// StalledAfter is how long a heartbeat may be overdue. It is far longer than a session that runs takes to wake.
const StalledAfter = 50 * time.Millisecond

// wallMillis reads the wall clock, which all namespaces share. If that is stepped, one
// answer of Stalled comes early or late.
func wallMillis() int { return int(time.Now().UnixMilli()) & maxCount }

// ExpectHeartbeat starts the clock for [Control.Stalled], unless it runs already. A publisher calls
// it, with the Heartbeats that it saw, before it does something that wakes the session.
func (c *Control) ExpectHeartbeat(heartbeats uint32) {
	dueSince := &c.shared.admission.dueSince
	if countIfTagged(dueSince.Load(), heartbeats) == 0 {
		dueSince.Store(uint64(heartbeats)<<tagShift | uint64(wallMillis()))
	}
}

// Stalled reports whether an expected heartbeat is long overdue, as it is when the session is stopped.
func (c *Control) Stalled() bool {
	dueSince := countIfTagged(c.shared.admission.dueSince.Load(), c.Heartbeats())
	return dueSince != 0 && time.Duration(wallMillis()-dueSince)*time.Millisecond >= StalledAfter
}

// AwaitOwner polls for something that the session does if it runs, and reports whether that
// came. It waits no longer than it takes to find the session stalled.
func (c *Control) AwaitOwner(done func() bool) bool {
	const pause = 200 * time.Microsecond
	deadline := clock.Now() + int64(StalledAfter)
	for !done() {
		if c.Stalled() || clock.Now() > deadline {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
