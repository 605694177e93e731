package fanout

import (
	"math/bits"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// conclude acts on a member's return that is not a plain release.
func (f *Fanout) conclude(l *Link, r link.Return) {
	if r.Kind() == link.Unpinned {
		f.unpin(l, r.First)
		return
	}
	job := f.owed(l, r.First, 1)
	if l.group == nil || r.Samples() != 1 || job.Count() == 0 {
		f.cutOff(l)
		return
	}
	switch r.Kind() {
	case link.Acknowledged:
	case link.Forfeited:
		f.retry(l.group, job, true)
		f.reportDrops()
	case link.Declined:
		f.adopt(l.group, job, link.Redelivered)
	case link.Overflowed:
		f.overflow(l.group, job)
	default:
		f.cutOff(l)
		return
	}
	if r.Kind() != link.Overflowed {
		f.pin(l, job)
	}
	f.settle(l, r.First, 1)
}

// pin keeps the buffer of a job that a member no longer owes, and still reads.
func (f *Fanout) pin(l *Link, job pool.Buffers) {
	if l.pins == nil {
		l.pins = map[pool.ID]int{}
	}
	job.Retain()
	l.pins[job.ID()]++
	f.account(l, job.Footprint())
}

func (f *Fanout) unpin(l *Link, id pool.ID) {
	switch l.pins[id] {
	case 0:
		f.cutOff(l)
		return
	case 1:
		delete(l.pins, id)
	default: // it was given the job again while it still read it
		l.pins[id]--
	}
	job := f.payloads.Buffers(id, 1)
	f.account(l, -job.Footprint())
	f.Release(job)
}

// retry follows a member's forfeiting a job, or dying with it.
func (f *Fanout) retry(g *group, job pool.Buffers, forfeited bool) {
	if g.strike(job.ID(), f.note(job.ID()).sequence) < f.config.MaxDeaths {
		f.adopt(g, job, link.Redelivered)
	} else {
		f.lose(g, job, Poisoned)
		f.groups.drops[len(f.groups.drops)-1].Forfeited = forfeited
	}
}

// overflow counts a job that its members had no room for. That can be most of a fast
// stream, so only a group's first is reported, unless every drop is wanted.
func (f *Fanout) overflow(g *group, job pool.Buffers) {
	if g.overflowed && !f.config.EveryDrop {
		f.countDrop(g, job)
		return
	}
	g.overflowed = true
	f.lose(g, job, Overflow)
	f.reportDrops()
}

// dismiss parts from a member as the publisher closes, takes back what it has
// given up, and returns how many jobs it still has.
func (f *Fanout) dismiss(l *Link) (unfinished int) {
	if l.sender.HungUp() {
		f.bequeath(l)
		return 0
	}
	// Pairs with Receiver.Wake and Receiver.HungUp, which follow the member's stores:
	// either the loads below find what it gave up, or it learns that nobody will.
	l.sender.HangUp()
	if f.harvestLink(l); l.sender.SubscriberState() == link.Closed {
		f.reclaim(l)
	}
	return l.count()
}

// count returns the number of samples that are owed.
func (l *ledger) count() (samples int) {
	for _, word := range l.owes {
		samples += bits.OnesCount64(word)
	}
	return samples
}

// recipients is the groups that have had a sample, whatever they made of it. It
// outlives them, so that history gives nothing to a restarted group again.
type recipients struct {
	generation uint64 // of the buffer; the names are stale if it has another
	names      []string
}

func (f *Fanout) markGiven(g *group, b pool.Buffers) {
	for i := 0; i < b.Count() && f.config.History > 0; i++ {
		r := &f.note(b.At(i).ID()).groups
		if generation := b.At(i).Generation(); r.generation != generation {
			r.generation, r.names = generation, r.names[:0]
		}
		if !slices.Contains(r.names, g.name) {
			r.names = append(r.names, g.name)
		}
	}
}

// has reports whether a link owes a sample that history keeps, or its group has ever had it.
func (f *Fanout) has(l *Link, b pool.Buffers) bool {
	r := &f.note(b.ID()).groups
	return l.hasAll(row(b.ID(), 1)) || l.group != nil && r.generation == b.Generation() && slices.Contains(r.names, l.group.name)
}
