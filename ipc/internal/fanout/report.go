package fanout

import (
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Published returns the number of samples published.
func (f *Fanout) Published() uint64 { return f.Writer.sequence - f.Backlog.unpublished() }

// Redelivered returns how often a job has been given to a member again, over all groups.
func (f *Fanout) Redelivered() uint64 { return f.Redeliverer.redelivered }

// Dropped returns how many jobs have been lost, over all groups.
func (f *Fanout) Dropped() uint64 { return f.drops.total }

// BytesInUse reclaims, and returns how much of the budget is loaned, queued, held or kept as history.
func (f *Fanout) BytesInUse() int {
	f.Writer.closeRun()
	f.Links.reclaim()
	return f.store.payloads.InUse()
}

// Report describes the publisher for an inspector. It reclaims, but pushes and evicts nothing.
func (f *Fanout) Report() inspect.PublisherCounts {
	f.Writer.closeRun()
	r := inspect.PublisherCounts{
		Published:      f.Published(),
		PublishedBytes: f.Writer.payloadBytes,
		AwaitingRoom:   len(f.Backlog.pending),
	}
	for _, l := range f.Links.all { // first, since this reclaims
		r.Links = append(r.Links, f.Links.report(l))
	}
	for _, t := range f.UnlinkedRings.all {
		r.Unlinked = append(r.Unlinked, t.reportUnlinked())
	}
	for _, g := range f.Groups.all {
		r.Groups = append(r.Groups, g.report())
	}
	r.Redelivered = f.Redelivered()
	r.Dropped = f.Dropped()
	r.Refused = f.Shortages.report()
	r.Pool = f.reportPool()
	return r
}

func (f *Fanout) reportPool() inspect.Pool {
	payloads := f.store.payloads
	r := inspect.Pool{
		Budget:  payloads.Size(),
		Fixed:   f.config.fixed(),
		InUse:   payloads.InUse(),
		Loans:   payloads.Loans.Count(),
		History: f.history.bytes,
	}
	if r.Loans > 0 {
		r.Loaned = payloads.Loans.Bytes()
	}
	for _, c := range payloads.Classes() {
		r.Classes = append(r.Classes, inspect.SizeClass(c))
	}
	return r
}

func (t *Target) reportUnlinked() inspect.UnlinkedRing {
	return inspect.UnlinkedRing{
		Subscriber: inspect.ID(t.ID),
		Who:        t.Who,
		Missed:     t.linkFailure.missed,
		Cause:      t.linkFailure.cause.Error(),
	}
}

func (g *group) report() inspect.Group {
	r := inspect.Group{
		Name:          g.name,
		Members:       len(g.members),
		OrphanedBytes: g.orphanLedger.bytes,
		Redelivered:   g.redelivered,
		Dropped:       g.dropped,
	}
	for _, q := range g.queues {
		r.Orphaned += len(q.orphans)
		r.Blocked += q.deliveries
	}
	return r
}

// maxWeighed bounds the unread samples of a link whose sizes a report adds up, since the
// publisher waits meanwhile. Beyond that it estimates.
const maxWeighed = 2048

func (ls *Links) report(l *Link) inspect.Link {
	r := inspect.Link{Subscriber: inspect.ID(l.subscriber), Who: l.who, State: l.state()}
	if l.group != nil {
		r.Group = l.group.name
	}
	for _, ln := range l.lanes {
		lane := ln.report()
		r.Lanes = append(r.Lanes, lane)
		if !l.stoppedReading {
			r.Queued += lane.Unread()
		}
	}
	// The returns are read after the cursors, so that a sample that is taken and
	// released in between does not look held.
	ls.reclaimFrom(l)
	r.Queued = min(r.Queued, l.ledger.count)
	r.Held = l.ledger.count - r.Queued
	for _, pins := range l.ledger.pins {
		r.Held += pins
	}
	bytes := l.ledger.bytes
	switch {
	case r.Queued == 0:
	case r.Held == 0:
		r.QueuedBytes = bytes
	case r.Queued > maxWeighed:
		r.QueuedBytes = int(float64(bytes) * float64(r.Queued) / float64(r.Queued+r.Held))
	default:
		r.QueuedBytes = min(ls.unreadBytes(l), bytes)
	}
	r.HeldBytes = bytes - r.QueuedBytes
	return r
}

func (ln *Lane) report() inspect.Lane {
	l := ln.link
	r := inspect.Lane{Priority: ln.priority, Kind: string(l.kind), Capacity: l.capacity, Blocked: ln.deliveries}
	unread := ln.out.Len() // which also brings the cursors up to date
	if l.group != nil && l.target != nil && unread >= l.capacity {
		r.Blocked = l.group.queue(ln.priority).deliveries
	}
	r.Tail, r.Head = ln.out.Queue.Cursors()
	return r
}

// unreadBytes returns how much of the pool a link's unread samples occupy. It checks
// them against the ledger, since the subscriber can write the entries.
func (ls *Links) unreadBytes(l *Link) (bytes int) {
	for _, ln := range l.lanes {
		for id := range ln.out.Unread() {
			if l.ledger.owes(id) {
				bytes += ls.store.payloads.FootprintOf(id.Set())
			}
		}
	}
	return bytes
}

func (l *Link) state() inspect.LinkState {
	switch state := l.sender.SubscriberState(); {
	case l.cutOff:
		return inspect.CutOff
	case state == link.Closed:
		return inspect.Closed
	case state == link.Draining:
		return inspect.Draining
	case l.finished:
		return inspect.Unlinked
	}
	return inspect.Open
}
