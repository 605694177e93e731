package fanout

import (
	"cmp"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// A Ring that runs lets go of old publishers' samples as new ones come. For one that is
// stopped, publishers keep what they leave within link.MaxWaiting.

// linkBytes is about what a link and its pool take with nothing in them.
const linkBytes = 32 << 10

// tallyUnseen counts what a new link has been given, in case its publisher is killed.
func (l *Link) tallyUnseen() {
	if l.unseen = l.sender.Unseen(); l.unseen {
		l.sender.SetWaiting(linkBytes + l.bytes)
	}
}

// limitLeftovers takes back, as the publisher closes, whatever a link's subscriber will not receive.
func (ls *Links) limitLeftovers(l *Link) {
	ls.harvestLink(l)
	if l.group == nil && l.sender.SubscriberState() == link.Closed { // a member's go to its group
		ls.reclaim(l)
	}
	if !l.tallied() || l.cut || l.abandoned {
		return
	}
	bytes := l.weighNewest(1<<62, func(*Lane, int) {})
	if allowance := l.sender.Allowance(linkBytes+bytes, l.peer.Wake); allowance < linkBytes+bytes {
		bytes = l.weighNewest(allowance, func(ln *Lane, samples int) {
			ls.takeBackEvicted(ln, ln.out.Ring.Keep(samples))
			ln.signalEviction()
		})
	}
	l.sender.SetWaiting(linkBytes + bytes)
}

// tallied is false for a subscriber in the publisher's own session, which runs whenever that does.
func (l *Link) tallied() bool { return l.kind == link.Ring && !l.peer.Local }

// weighNewest walks a Ring's unread samples, highest priority first and then newest first, until
// the pages that they pin reach a limit. It passes on how many of each lane it has met, and returns their bytes.
func (l *Link) weighNewest(limit int, met func(ln *Lane, samples int)) (bytes int) {
	for _, ln := range slices.SortedFunc(slices.Values(l.lanes), func(a, b *Lane) int { return cmp.Compare(b.priority, a.priority) }) {
		unread, samples, page := ln.out.Len(), 0, ^uint32(0)
		for ; samples < unread && bytes < limit; samples++ {
			e, run := ln.out.At(unread - 1 - samples)
			id := run.ID(e)
			if !l.owes.hasAll(id.Set()) {
				continue
			}
			if size := l.store.payloads.Bytes(id.Set()); size >= pool.PageSize || id.Block() != page {
				bytes += max(size, pool.PageSize)
			}
			bytes, page = bytes+l.store.envelopeBytes(id.Set()), id.Block()
		}
		met(ln, samples)
	}
	return bytes
}
