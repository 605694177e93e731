package fanout

import (
	"cmp"
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// A link keeps its publisher's pool alive until the subscriber is done with it. A Ring that runs lets go of
// old publishers' samples as new ones come, but one whose process is stopped does not. So each publisher adds
// what it leaves behind to a count in the Ring's control block, and keeps that count within a limit.

// emptyLinkBytes is about what a link and its pool take with nothing in them.
const emptyLinkBytes = 32 << 10

// isRemoteRing reports whether the subscriber is a Ring in another session. One in the
// publisher's own session runs whenever the publisher does.
func (l *Link) isRemoteRing() bool { return l.kind == link.Ring && !l.peer.Local }

// countQueuedBytes counts all that a new link would keep alive if its publisher were killed, until
// the Ring's session shows that it runs.
func (ls *Links) countQueuedBytes(l *Link) {
	l.awaitsHeartbeat = l.sender.SetQueuedBytes(emptyLinkBytes + ls.store.arena.Resident() + ls.store.populatedBytes)
}

// limitStoppedRings runs as the publisher closes. It takes back what subscribers that have closed will not
// read, and whatever would take a stopped Ring past its limit.
func (ls *Links) limitStoppedRings() {
	allowances := map[*Link]int{} // of the Rings that would pass the limit
	for _, l := range ls.all {
		ls.reclaimFrom(l)
		if l.group == nil && l.sender.SubscriberState() == link.Closed { // a member's samples go to its group
			ls.reclaimUnread(l)
		}
		if !l.isRemoteRing() || !l.mayStillRead() {
			continue
		}
		bytes := emptyLinkBytes
		for _, ln := range l.lanes {
			_, laneBytes := ls.newestWithin(ln, math.MaxInt)
			bytes += laneBytes
		}
		allowance := l.sender.SetFinalQueuedBytes(bytes)
		if allowance < bytes {
			allowances[l] = allowance
			l.peer.Wake() // all of them before any wait
		}
	}
	for l, allowance := range allowances {
		if l.sender.SubscriberStopped() {
			ls.evictBeyond(l, allowance)
		}
	}
	// Each link keeps the whole pool alive, with what others have yet to read.
	left := emptyLinkBytes + ls.store.payloads.InUse() + ls.store.payloads.Idle() + ls.store.envelopes.InUse()
	for _, l := range ls.all {
		if l.isRemoteRing() && l.mayStillRead() {
			l.sender.SetFinalQueuedBytes(left)
		}
	}
}

// evictBeyond leaves a Ring about so many bytes of unread samples, highest priority first and then newest first.
func (ls *Links) evictBeyond(l *Link, allowance int) {
	highestFirst := func(a, b *Lane) int { return cmp.Compare(b.priority, a.priority) }
	for _, ln := range slices.SortedFunc(slices.Values(l.lanes), highestFirst) {
		samples, bytes := ls.newestWithin(ln, allowance)
		allowance -= bytes
		ls.evictAllBut(ln, samples)
		ln.signalEviction()
	}
}

// newestWithin walks a ring's unread samples, newest first, until the pages that they pin reach a limit.
// It returns how many it has met, and the bytes of those pages.
func (ls *Links) newestWithin(ln *Lane, limit int) (samples, bytes int) {
	unread := ln.out.Len()
	lastBlock := ^uint32(0)
	for ; samples < unread && bytes < limit; samples++ {
		e, run := ln.out.EntryAt(unread - 1 - samples)
		id := run.BufferID(e)
		if !ln.link.ledger.owes(id) {
			continue
		}
		if size := ls.store.payloads.FootprintOf(id.Set()); size >= slab.PageSize || id.Block() != lastBlock {
			bytes += max(size, slab.PageSize)
		}
		bytes += ls.store.envelopeBytes(id.Set())
		lastBlock = id.Block()
	}
	return samples, bytes
}
