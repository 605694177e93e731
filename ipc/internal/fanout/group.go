package fanout

import (
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// group is the subscribers that share a name, of which each sample goes to one.
//
// A route holds a group's seat: a lane that has no queue. A sample trades it for a
// member's lane as it is sent, and until then waits its turn at the seat.
type group struct {
	name     string
	required bool
	members  []*Target // replaced and never edited, since a walk can drop one
	turn     int       // the member that wins the next tie
	markedIn uint64
	missedIn uint64 // the pass that found none of its members with a link

	// vacancy stands for the group as a link does for a subscriber. Its lanes are
	// the seats, and its ledger has the orphans.
	vacancy    Link
	shaken     bool // some orphan or delivery may have nobody left to go to
	overflowed bool // it has lost a job for want of room

	redelivered, dropped uint64
}

// Dispatcher shares samples out among the members of a publisher's groups, and again
// if they come back unfinished.
type Dispatcher struct {
	f       *Fanout
	all     []*group
	orphans int
	drops   []Drop // not reported yet
	loads   []int  // of the members that had room at the last choice
	// deserted is, for each group whose last member has gone, the sequence at the time.
	deserted map[string]uint64

	redelivered, dropped uint64
	unattended           uint64 // by groups that have a member again
}

// maxDeserted bounds what is kept for groups that never come back.
const maxDeserted = 64

func newDispatcher(f *Fanout) Dispatcher {
	d := Dispatcher{f: f, deserted: map[string]uint64{}}
	if f.config.RequireGroup != "" {
		d.named(f.config.RequireGroup)
	}
	return d
}

// Counts returns how many samples have been redelivered and dropped, over all groups.
func (d *Dispatcher) Counts() (redelivered, dropped uint64) { return d.redelivered, d.dropped }

// Unattended returns how many samples have passed a group by since it lost its last member.
func (d *Dispatcher) Unattended() uint64 {
	samples := d.unattended
	for _, since := range d.deserted {
		samples += d.publishedSince(since)
	}
	return samples
}

func (d *Dispatcher) publishedSince(sequence uint64) uint64 {
	return max(d.f.Writer.sequence, sequence) - sequence
}

func (d *Dispatcher) find(name string) *group {
	for _, g := range d.all {
		if g.name == name {
			return g
		}
	}
	return nil
}

func (d *Dispatcher) named(name string) *group {
	if g := d.find(name); g != nil {
		return g
	}
	config := &d.f.config
	g := &group{name: name, required: name == config.RequireGroup}
	g.vacancy = Link{
		ledger: ledger{store: &d.f.store}, group: g, target: new(Target), index: -1, patience: -1, who: fmt.Sprintf("the group %q", name),
		full: fmt.Errorf("%w: key %q: the group %q has no member; start one", errs.ErrFull, config.Key, name),
	}
	d.all = append(d.all, g)
	return g
}

func (d *Dispatcher) join(t *Target) {
	t.group = d.named(t.Group)
	t.group.members = append(slices.Clip(t.group.members), t)
	t.Who += fmt.Sprintf(" of the group %q", t.Group)
	if since, was := d.deserted[t.Group]; was {
		d.unattended += d.publishedSince(since)
		delete(d.deserted, t.Group)
	}
}

func (d *Dispatcher) leave(t *Target) {
	g := t.group
	g.members = slices.DeleteFunc(slices.Clone(g.members), func(other *Target) bool { return other == t })
	if len(g.members) == 0 && !g.required && !d.f.config.Wildcard && len(d.deserted) < maxDeserted {
		d.deserted[g.name] = d.f.Writer.sequence
	}
	d.shake(g)
}

// seat returns where a group's samples of one priority wait.
func (d *Dispatcher) seat(g *group, priority int) *Lane { return d.seatAvoiding(g, priority, 0) }

// seatAvoiding returns where those wait that a member has forfeited, so that they hold up no others.
func (d *Dispatcher) seatAvoiding(g *group, priority int, member uint64) *Lane {
	if seat := g.findSeat(priority, member); seat != nil {
		return seat
	}
	seat := &Lane{link: &g.vacancy, id: d.f.nextPass(), priority: priority, seatOf: g, avoids: member}
	g.vacancy.lanes = append(g.vacancy.lanes, seat)
	return seat
}

// dropIdleSeats keeps a publisher that goes through many priorities from collecting them.
// No route may be in use.
func (d *Dispatcher) dropIdleSeats() {
	for _, g := range d.all {
		if len(g.vacancy.lanes) > 2*link.MaxLanes {
			g.vacancy.lanes = slices.DeleteFunc(g.vacancy.lanes, func(seat *Lane) bool { return seat.waiting == 0 && len(seat.orphans) == 0 })
			d.f.Router.reroute()
		}
	}
}

func (g *group) findSeat(priority int, avoids uint64) *Lane {
	for _, seat := range g.vacancy.lanes {
		if seat.priority == priority && seat.avoids == avoids {
			return seat
		}
	}
	return nil
}

func (d *Dispatcher) wants(t *Target, key string) bool { return !d.f.config.Wildcard || t.matches(key) }

// awaits reports whether a sample can count on the group to take it some time.
func (d *Dispatcher) awaits(g *group, key string) bool {
	return g.required || slices.ContainsFunc(g.members, func(t *Target) bool { return t.refusal == nil && d.wants(t, key) })
}

// queue returns where a delivery to the lane's recipient waits.
func (d *Dispatcher) queue(ln *Lane) *Lane {
	if g := ln.link.group; g != nil {
		return d.seat(g, ln.priority)
	}
	return ln
}

// disband forgets the groups of which nothing is left.
func (d *Dispatcher) disband() {
	d.all = slices.DeleteFunc(d.all, func(g *group) bool {
		return !g.required && !g.shaken && len(g.members) == 0 && g.vacancy.bytes == 0 &&
			!slices.ContainsFunc(d.f.Links.all, func(l *Link) bool { return l.group == g })
	})
}
