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
	f.dropNext()
	r := inspect.PublisherCounts{Published: f.Published(), PublishedBytes: f.publishedBytes, AwaitingRoom: len(f.pending)}
	for _, l := range f.links {
		r.Links = append(r.Links, f.reportLink(l))
	}
	r.Redelivered, r.Dropped = f.GroupCounts()
	r.Refused = f.reportRefusals()
	for _, g := range f.groups.all {
		r.Groups = append(r.Groups, g.report())
	}
	r.Pool = inspect.Pool{
		Budget: f.payloads.Size(), Fixed: f.config.Slots > 0,
		InUse: f.payloads.InUse(), Loans: f.payloads.Loans(), History: f.history.bytes,
	}
	if r.Pool.Loans > 0 {
		r.Pool.Loaned = f.payloads.Loaned()
	}
	for _, c := range f.payloads.Classes() {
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
			one.Blocked = ln.queue().waiting
		}
		if ln.out.FIFO != nil {
			one.Tail, one.Head = ln.out.FIFO.Cursors()
		} else {
			one.Tail, one.Head = ln.out.Ring.Cursors()
		}
		if r.Lanes = append(r.Lanes, one); !l.abandoned {
			r.Queued += one.Unread()
		}
	}
	// After the cursors, so that a sample that is taken and released in between
	// does not look held.
	f.harvestLink(l)
	owed := l.count()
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
		r.QueuedBytes = min(f.weighUnread(l), l.bytes)
	}
	r.HeldBytes = l.bytes - r.QueuedBytes
	return r
}

// weighUnread goes by the ledger, since the subscriber can write the descriptors.
func (f *Fanout) weighUnread(l *Link) (bytes int) {
	weigh := func(first link.Token, count int) {
		if b := f.owed(l, first, count); b.Count() != 0 {
			bytes += b.Footprint() * count
		}
	}
	for _, ln := range l.lanes {
		if ln.out.FIFO != nil {
			for d, left := range ln.out.FIFO.Unread() {
				weigh(d.Token+link.Token(d.Samples()-left), left)
			}
			continue
		}
		for i := range ln.out.Ring.Len() {
			weigh(ln.out.Ring.At(i).Token, 1)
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
