package fanout

import (
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

const (
	// reclaimBytes is how much is sent between reclaims. Small samples thus share the
	// cache misses of one, and large ones cycle through a few buffers.
	reclaimBytes = 32 << 10
	// maxUnreclaimed bounds the samples sent between reclaims.
	maxUnreclaimed = reclaimBytes/slab.Align + 3*link.MaxRun
)

func (ls *Links) reclaimIfDue() {
	if ls.sentBytes >= reclaimBytes {
		ls.reclaim()
	}
}

// reclaim settles what all subscribers have returned.
func (ls *Links) reclaim() {
	ls.writer.chargeLedgers()
	ls.sentBytes = 0
	ls.grownBytes = 0
	for _, l := range ls.all {
		if l.ledger.bytes != 0 {
			ls.reclaimFrom(l)
		}
	}
}

// reclaimFrom settles what one subscriber has returned.
func (ls *Links) reclaimFrom(l *Link) {
	ls.writer.chargeLedgers()
	for _, ln := range l.lanes {
		for !l.cutOff {
			samples, kind, found := ln.out.NextReturn()
			if !found {
				break
			}
			if kind == link.Released {
				ls.settle(l, samples)
			} else if valid := ls.redeliverer.handleReturn(l, samples, kind); !valid {
				ls.cutOff(l)
			}
		}
	}
}

// settle takes payloads off a link's ledger. If the link does not owe them, it is cut off.
func (ls *Links) settle(l *Link, payloads slab.Set) {
	if l.cutOff {
		return
	}
	if owed := l.ledger.settle(payloads); !owed {
		ls.cutOff(l)
	}
}

// reclaimUnread takes back all that a subscriber that has closed or died does not hold: its
// returns, and then the samples that it had not read.
func (ls *Links) reclaimUnread(l *Link) {
	if l.kind == link.Rendezvous {
		ls.backlog.Advance() // an offer belongs to its delivery, which withdraws it
	}
	ls.reclaimFrom(l)
	if !l.mayStillRead() {
		return
	}
	l.stoppedReading = true
	for _, ln := range l.lanes {
		if ln.out.Ring != nil {
			ls.evictAllBut(ln, 0)
			continue
		}
		for id := range ln.out.Unread() {
			ls.settleUnread(l, id)
		}
	}
}

// evictAllBut takes back the unread samples of a ring, other than the newest few.
func (ls *Links) evictAllBut(ln *Lane, newest int) { ls.settleEvicted(ln, ln.out.Ring.Keep(newest)) }

// settleEvicted settles the n entries that a ring has just evicted.
func (ls *Links) settleEvicted(ln *Lane, n int) {
	ls.writer.chargeLedgers()
	for i := -n; i < 0; i++ {
		e, run := ln.out.EntryAt(i)
		ls.settleUnread(ln.link, run.BufferID(e))
	}
	ls.checkCursor(ln)
}

// settleUnread settles a sample that the subscriber will never read. A job is requeued if its member has gone,
// and dropped if its member's Ring has evicted it. The ID comes from an entry, which the subscriber can write.
func (ls *Links) settleUnread(l *Link, id slab.ID) {
	if l.group != nil && !l.cutOff && l.ledger.owes(id) {
		if l.stoppedReading {
			ls.redeliverer.requeue(l.group, ls.store.metaOf(id), asRedelivery)
		} else if l.kind == link.Ring {
			ls.drops.addOverflow(l.group, ls.store.metaOf(id))
		}
	}
	ls.settle(l, id.Set())
}
