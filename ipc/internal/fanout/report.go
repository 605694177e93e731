package fanout

import (
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// maxWeighed bounds the unread samples of a link that a report looks at, since
// the publisher waits meanwhile.
const maxWeighed = 2048

// Report describes the pool and the links. It takes in what has been returned,
// and pushes and evicts nothing.
func (f *Fanout) Report() inspect.PublisherCounts {
	f.Writer.closeRun()
	r := inspect.PublisherCounts{Published: f.Published(), PublishedBytes: f.Writer.bytes, AwaitingRoom: len(f.Backlog.pending)}
	for _, l := range f.Links.all {
		r.Links = append(r.Links, f.reportLink(l))
	}
	r.Redelivered, r.Dropped = f.Groups.Counts()
	r.Refused, r.Unlinked = f.Lender.reportRefusals(), f.Router.reportRefused()
	for _, g := range f.Groups.all {
		r.Groups = append(r.Groups, g.report())
	}
	r.Pool = inspect.Pool{
		Budget: f.store.payloads.Size(), Fixed: f.config.Slots > 0,
		InUse: f.store.payloads.InUse(), Loans: f.store.payloads.Loans.Count(), History: f.history.bytes,
	}
	if r.Pool.Loans > 0 {
		r.Pool.Loaned = f.store.payloads.Loans.Bytes()
	}
	for _, c := range f.store.payloads.Classes() {
		r.Pool.Classes = append(r.Pool.Classes, inspect.SizeClass(c))
	}
	return r
}

func (g *group) report() inspect.Group {
	r := inspect.Group{
		Name: g.name, Members: len(g.members), OrphanedBytes: g.vacancy.bytes, Redelivered: g.redelivered, Dropped: g.dropped,
	}
	for _, seat := range g.vacancy.lanes {
		r.Orphaned, r.Blocked = r.Orphaned+len(seat.orphans), r.Blocked+seat.waiting
	}
	return r
}

func (f *Fanout) reportLink(l *Link) inspect.Link {
	r := inspect.Link{Subscriber: inspect.ID(l.subscriber), Who: l.who, State: l.state()}
	if l.group != nil {
		r.Group = l.group.name
	}
	for _, ln := range l.lanes {
		one := inspect.Lane{Priority: ln.priority, Kind: string(l.kind), Capacity: l.capacity, Blocked: ln.waiting}
		if l.group != nil && l.target != nil && ln.out.Len() >= l.capacity {
			one.Blocked = f.Groups.queue(ln).waiting
		}
		ln.out.Len() // loads the tail
		one.Tail, one.Head = ln.out.Queue.Cursors()
		if r.Lanes = append(r.Lanes, one); !l.abandoned {
			r.Queued += one.Unread()
		}
	}
	// After the cursors, so that a sample that is taken and released in between
	// does not look held.
	f.Links.harvestLink(l)
	owed := l.count
	r.Queued = min(r.Queued, owed)
	for _, pins := range l.pins {
		owed += pins
	}
	switch r.Held = owed - r.Queued; {
	case r.Queued == 0:
	case r.Held == 0:
		r.QueuedBytes = l.bytes
	case r.Queued > maxWeighed:
		r.QueuedBytes = int(float64(l.bytes) * float64(r.Queued) / float64(owed))
	default:
		r.QueuedBytes = min(l.weighUnread(), l.bytes)
	}
	r.HeldBytes = l.bytes - r.QueuedBytes
	return r
}

// weighUnread goes by the ledger, since the subscriber can write the entries.
func (l *Link) weighUnread() (bytes int) {
	for _, ln := range l.lanes {
		for id := range ln.out.Unread() {
			if l.owes.hasAll(id.Set()) {
				bytes += l.store.payloads.FootprintOf(id.Set())
			}
		}
	}
	return bytes
}

func (l *Link) state() inspect.LinkState {
	switch state := l.sender.SubscriberState(); {
	case l.cut:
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
