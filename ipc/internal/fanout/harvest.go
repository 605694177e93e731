package fanout

import (
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

const (
	// harvestBytes is how much is sent between harvests. Small samples thus share the
	// cache misses of one, and large ones cycle through a few buffers.
	harvestBytes = 32 << 10
	// maxUnharvested bounds the samples sent between harvests.
	maxUnharvested = harvestBytes/slab.Align + 3*link.MaxRun
)

func (ls *Links) harvestIfDue() {
	if ls.unharvested >= harvestBytes {
		ls.harvest()
	}
}

// harvest takes in what subscribers have returned.
func (ls *Links) harvest() {
	ls.f.Writer.charge()
	ls.unharvested, ls.f.Lender.grown = 0, 0
	for _, l := range ls.all {
		if l.bytes != 0 {
			ls.harvestLink(l)
		}
	}
}

func (ls *Links) harvestLink(l *Link) {
	ls.f.Writer.charge()
	for _, ln := range l.lanes {
		for !l.cut {
			samples, kind, found := ln.out.NextReturn()
			if !found {
				break
			}
			if kind == link.Released {
				ls.settle(l, samples)
			} else if !ls.f.Groups.conclude(l, samples, kind) {
				ls.cutOff(l)
			}
		}
	}
}

// takeBackEvicted settles the n entries that a ring has just evicted.
func (ls *Links) takeBackEvicted(ln *Lane, n int) {
	ls.f.Writer.charge()
	for i := -n; i < 0; i++ {
		e, run := ln.out.EntryAt(i)
		ls.takeBack(ln.link, run.BufferID(e))
	}
	ls.checkLane(ln)
}

// reclaim takes back what a subscriber that has gone had not read.
func (ls *Links) reclaim(l *Link) {
	if l.kind == link.Rendezvous {
		ls.f.Backlog.Advance() // an offer belongs to its delivery
	}
	ls.harvestLink(l)
	if l.cut || l.abandoned {
		return
	}
	l.abandoned = true
	for _, ln := range l.lanes {
		if ln.out.Ring != nil {
			ls.takeBackEvicted(ln, ln.out.Ring.Keep(0))
			continue
		}
		for id := range ln.out.Unread() {
			ls.takeBack(l, id)
		}
	}
}

// takeBack settles an unread sample on the word of its entry, which the subscriber can write.
func (ls *Links) takeBack(l *Link, id slab.ID) {
	switch {
	case l.group == nil || l.cut || !l.owes.hasAll(id.Set()):
	case l.abandoned:
		ls.f.Groups.adopt(l.group, l.store.sample(id), true)
	case l.kind == link.Ring:
		ls.f.Groups.overflow(l.group, l.store.sample(id))
	}
	ls.settle(l, id.Set())
}
