package fanout

import (
	"cmp"
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// A Ring that runs lets go of old publishers' samples as new ones come. For one that is
// stopped, publishers keep what they leave within link.MaxWaiting.

// linkBytes is about what a link and its pool take with nothing in them.
const linkBytes = 32 << 10

// tallyUnseen counts all that a new link would keep alive if its publisher were killed.
func (l *Link) tallyUnseen() {
	l.unseen = l.sender.SetQueuedBytes(linkBytes + l.store.arena.Resident() + l.store.touchedBytes)
}

// limitLeftovers takes back, as the publisher closes, whatever its subscribers will not receive.
func (ls *Links) limitLeftovers() {
	allowances := map[*Link]int{}
	for _, l := range ls.all {
		ls.harvestLink(l)
		if l.group == nil && l.sender.SubscriberState() == link.Closed { // a member's go to its group
			ls.reclaim(l)
		}
		if !l.tallied() || l.cut || l.abandoned {
			continue
		}
		bytes := linkBytes + l.weighNewest(math.MaxInt, func(*Lane, int) {})
		if allowance := l.sender.SetFinalQueuedBytes(bytes); allowance < bytes {
			allowances[l] = allowance
			l.peer.Wake() // all of them before any wait
		}
	}
	for l, allowance := range allowances {
		if l.sender.SubscriberStopped() {
			l.weighNewest(allowance, func(ln *Lane, samples int) {
				ls.takeBackEvicted(ln, ln.out.Ring.Keep(samples))
				ln.signalEviction()
			})
		}
	}
	// Each link keeps the whole pool alive, with what others have yet to read.
	left := linkBytes + ls.f.store.payloads.InUse() + ls.f.store.payloads.Idle() + ls.f.store.envelopes.InUse()
	for _, l := range ls.all {
		if l.tallied() && !l.cut && !l.abandoned {
			l.sender.SetFinalQueuedBytes(left)
		}
	}
}

// tallied is false for a subscriber in the publisher's own session, which runs whenever that does.
func (l *Link) tallied() bool { return l.kind == link.Ring && !l.peer.Local }

// weighNewest walks a Ring's unread samples, highest priority first and then newest first, until
// the pages that they pin reach a limit. It passes on how many of each lane it has met, and returns their bytes.
func (l *Link) weighNewest(limit int, met func(ln *Lane, samples int)) (bytes int) {
	for _, ln := range slices.SortedFunc(slices.Values(l.lanes), func(a, b *Lane) int { return cmp.Compare(b.priority, a.priority) }) {
		unread, samples, page := ln.out.Len(), 0, ^uint32(0)
		for ; samples < unread && bytes < limit; samples++ {
			e, run := ln.out.EntryAt(unread - 1 - samples)
			id := run.BufferID(e)
			if !l.owes.hasAll(id.Set()) {
				continue
			}
			if size := l.store.payloads.FootprintOf(id.Set()); size >= slab.PageSize || id.Block() != page {
				bytes += max(size, slab.PageSize)
			}
			bytes, page = bytes+l.store.envelopeBytes(id.Set()), id.Block()
		}
		met(ln, samples)
	}
	return bytes
}
