package fanout

import (
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// share returns the lane of the member that is next, and how many of n samples it takes now.
func (d *Dispatcher) share(seat *Lane, key string, n int) (*Lane, int) {
	ln, room := d.choose(seat, key, d.f.nextPass(), newJob)
	switch {
	case room == 0 || ln.link.kind == link.Rendezvous:
		return nil, 0
	case n == 1:
		return ln, 1
	}
	return ln, min(n, room, max(level(d.loads, n)-ln.link.count, 1))
}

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

// jobAge says whether a group has had a sample before.
type jobAge uint8

const (
	newJob jobAge = iota
	oldJob
)

// choose returns the lane of the least loaded member that has room for a key, or
// failing that of the least loaded, or nil. A lane found full stays so for the
// pass, so that no later sample gets ahead.
//
// A member that fails at every job always has room. So a job that it has forfeited waits for
// another if there is one, or it would soon have used up that job's tries.
func (d *Dispatcher) choose(seat *Lane, key string, pass uint64, age jobAge) (best *Lane, room int) {
	g := seat.seatOf
	members, at, chosen := g.members, g.turn, 0
	d.loads = d.loads[:0]
	d.f.Writer.charge()
	for range members {
		if at >= len(members) {
			at = 0
		}
		t := members[at]
		at++
		if t.ID == seat.avoids && slices.ContainsFunc(g.members, func(other *Target) bool { return other != t && d.wants(other, key) }) {
			continue
		}
		ln := d.memberLane(t, key, seat.priority)
		if ln == nil {
			continue
		}
		l, free := ln.link, 0
		if l.count > 0 && len(members) > 1 {
			d.f.Links.harvestLink(l)
		}
		if ln.blockedIn != pass && (age == oldJob || !g.swampedBy(ln)) {
			free = d.free(ln)
		}
		switch {
		case l.target == nil:
			continue
		case free > 0:
			d.loads = append(d.loads, l.count)
		case l.kind != link.Ring:
			ln.blockedIn = pass
		}
		if best == nil || free > 0 && room == 0 || (free > 0) == (room > 0) && l.count < best.link.count {
			best, room, chosen = ln, free, at
		}
	}
	if room == 0 && best != nil && best.link.kind == link.Ring {
		room = 1 // its oldest gives way
	}
	if room > 0 {
		g.turn = chosen
	}
	return best, room
}

// maxForfeits is how many of a member's forfeited jobs may wait before it is given no new ones.
const maxForfeits = 1024

func (g *group) swampedBy(ln *Lane) bool {
	if g.vacancy.count < maxForfeits {
		return false
	}
	seat := g.findSeat(ln.priority, ln.link.subscriber)
	return seat != nil && len(seat.orphans) >= maxForfeits
}

func (d *Dispatcher) memberLane(t *Target, key string, priority int) *Lane {
	if !d.wants(t, key) {
		return nil
	}
	if t.link == nil && t.refusal == nil && d.f.config.Lazy {
		_ = d.f.Links.connect(t) // the sample waits, and the next publish reports it
	}
	if t.link == nil {
		return nil
	}
	return d.f.Links.laneOf(t.link, priority)
}

// free returns how many samples a member's lane takes without losing any.
func (d *Dispatcher) free(ln *Lane) int {
	switch l := ln.link; {
	case ln.offered:
		return 0
	case l.kind != link.Ring:
		return d.f.Links.room(ln, 1)
	case l.count < l.capacity:
		return l.capacity - l.count
	default:
		return max(l.capacity-ln.out.Len(), 0)
	}
}
