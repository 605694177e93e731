package fanout

import (
	"math"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// Assign is Room and Send for a route that may hold seats. It publishes as many
// of b as every recipient takes at once, and takes over the references to those.
func (f *Fanout) Assign(b pool.Buffers, m *Message, key string) (n int, o Outcome) {
	assigned := &f.groups.assigned
	assigned.Route, n = assigned.Route[:0], b.Count()
	for i, ln := range m.Route {
		switch {
		case ln.seatOf == nil:
			n = f.Room(m.Route[i:i+1], n)
		case ln.waiting > 0 || len(ln.orphans) > 0:
			n = 0
		default:
			ln, n = f.share(ln, key, n)
		}
		if n == 0 {
			return 0, o
		}
		assigned.Route = append(assigned.Route, ln)
	}
	for _, ln := range assigned.Route {
		ln.link.given += n
	}
	b, assigned.facts = b.Slice(0, n), m.facts
	assigned.sequence, assigned.time = f.sequence+1, 0
	f.number(b, &assigned.facts)
	if o = f.Send(b, assigned); assigned.time != 0 {
		f.number(b, &assigned.facts)
	}
	if f.groups.orphans > 0 { // a member may have refused them
		f.Advance()
	}
	return n, o
}

// PlainGrouped returns the message for a sample without options, if its route is
// known and needs Assign, and otherwise nil.
func (f *Fanout) PlainGrouped() *Message {
	if !f.Grouped() || f.plain.Route == nil {
		return nil
	}
	return &f.plain
}

// number notes what it takes to send samples again, but for the Envelope, whose
// reference annotate and Release look after.
func (f *Fanout) number(b pool.Buffers, about *facts) {
	for i := range b.Count() {
		n := f.note(b.ID() + pool.ID(i))
		n.sequence, n.Priority, n.time, n.mirrored = about.sequence+uint64(i), about.Priority, about.time, about.mirrored
	}
}

// share returns the lane of the member that is next, and how many of n samples it takes now.
func (f *Fanout) share(seat *Lane, key string, n int) (*Lane, int) {
	if n == 1 {
		if ln := f.obvious(seat, key); ln != nil {
			return ln, 1
		}
	}
	f.pass++
	ln, room := f.choose(seat, key, f.pass)
	if room == 0 || ln.link.kind == link.Rendezvous {
		return nil, 0
	}
	return ln, min(n, room, max(level(f.groups.loads, n)-ln.link.load(), 1))
}

// obvious is choose for members that use one priority, and a least loaded one
// that is known to have room. Otherwise it returns nil.
func (f *Fanout) obvious(seat *Lane, key string) (best *Lane) {
	g := seat.seatOf
	members, at, chosen, least := g.members, g.turn, 0, math.MaxInt
	for range members {
		if at >= len(members) {
			at = 0
		}
		t := members[at]
		if at++; !f.wants(t, key) {
			continue
		}
		l := t.link
		if l == nil || len(l.lanes) != 1 {
			return nil
		}
		ln := l.lanes[0]
		if _, returned := ln.out.Returns.Front(); returned > 0 && len(members) > 1 {
			f.harvestLink(l)
		}
		if l.load() < least {
			if best, chosen, least = ln, at-1, l.load(); least == 0 {
				break
			}
		}
	}
	if best == nil || best.priority != seat.priority || best.credit == 0 || best.link.target == nil ||
		best.out.Ring != nil && best.link.load() >= best.link.capacity {
		return nil
	}
	g.pass(chosen)
	return best
}

func (g *group) pass(chosen int) {
	if g.turn = chosen + 1; g.turn >= len(g.members) {
		g.turn = 0
	}
}

// load returns the samples that a member has been given and not released, as of
// its last harvest.
func (l *Link) load() int { return l.given - l.settled }

// level returns the load that the least loaded reach if they share n more samples.
func level(loads []int, n int) int {
	for height := math.MaxInt; ; {
		sum, below := n, 0
		for _, load := range loads {
			if load < height {
				sum, below = sum+load, below+1
			}
		}
		if below == 0 {
			return 0
		}
		next := (sum + below - 1) / below
		if next >= height {
			return height
		}
		height = next
	}
}

// choose returns the lane of the least loaded member that has room for a key, or
// failing that of the least loaded, or nil. A lane found full stays so for the
// pass, so that no later sample gets ahead.
func (f *Fanout) choose(seat *Lane, key string, pass uint64) (best *Lane, room int) {
	g := seat.seatOf
	members, chosen := g.members, 0
	f.groups.loads = f.groups.loads[:0]
	for i := range members {
		if i += g.turn % len(members); i >= len(members) {
			i -= len(members)
		}
		ln := f.memberLane(members[i], key, seat.priority)
		if ln == nil {
			continue
		}
		l, free := ln.link, 0
		if f.harvestLink(l); ln.blockedIn != pass {
			free = f.free(ln)
		}
		switch {
		case l.target == nil:
			continue
		case free > 0:
			f.groups.loads = append(f.groups.loads, l.load())
		case l.kind != link.Ring:
			ln.blockedIn = pass
		}
		if best == nil || free > 0 && room == 0 || (free > 0) == (room > 0) && l.load() < best.link.load() {
			best, room, chosen = ln, free, i
		}
	}
	if room == 0 && best != nil && best.link.kind == link.Ring {
		room = 1 // its oldest gives way
	}
	if room > 0 {
		g.pass(chosen)
	}
	return best, room
}

func (f *Fanout) memberLane(t *Target, key string, priority int) *Lane {
	if !f.wants(t, key) {
		return nil
	}
	if t.link == nil && f.config.Lazy {
		_ = f.connect(t) // the sample waits, and the next publish reports it
	}
	if t.link == nil {
		return nil
	}
	return f.laneOf(t.link, priority)
}

// free returns how many samples a member's lane takes without losing any.
func (f *Fanout) free(ln *Lane) int {
	switch l := ln.link; {
	case ln.offered:
		return 0
	case l.kind == link.Ring:
		if ln.credit = math.MaxInt; l.load() < l.capacity {
			return l.capacity - l.load()
		}
		return max(l.capacity-ln.out.Len(), 0)
	}
	return f.room(ln)
}

// attemptGroup is attempt for a stop at a seat. A member that leaves without the
// sample is replaced.
func (f *Fanout) attemptGroup(d *Delivery, s *stop, pass uint64) (left time.Duration, waits bool) {
	key := string(f.keyOf(d.buffer))
	for {
		if !s.offered {
			if s.lane, _ = f.choose(s.queue, key, pass); s.lane == nil {
				s.lane = s.queue
				g := s.queue.seatOf
				return 0, g.shaken || f.awaits(g, key) // until Tend, a successor may not be known
			}
			if fault.Enabled {
				fault.At("group/chosen")
			}
		}
		reached, l := d.Reached, s.lane.link
		f.number(d.buffer, &d.about) // the job can come back within the attempt, which can also give it a time
		left, waits = f.attempt(d, s, pass)
		s.lane.offered = s.lane.offered || s.offered
		f.number(d.buffer, &d.about)
		if l.target != nil || d.Reached > reached || s.offered || l.cut && d.Err != nil {
			return left, waits
		}
	}
}
