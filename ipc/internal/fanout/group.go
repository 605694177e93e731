package fanout

import (
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/pool"
)

// group is the subscribers that share a name, of which each sample goes to one.
//
// A route holds a group's seat: a lane that has no queue and never any credit, so
// that the quick paths pass it by. A sample trades it for a member's lane as it
// is sent, and until then waits its turn at the seat.
type group struct {
	name     string
	required bool
	members  []*Target // replaced and never edited, since a walk can drop one
	turn     int       // the member that wins the next tie
	markedIn uint64

	// vacancy stands for the group as a link does for a subscriber. Its lanes are
	// the seats, and its ledger has the orphans.
	vacancy    Link
	deaths     map[pool.ID]deaths
	shaken     bool // some orphan or delivery may have nobody left to go to
	overflowed bool // it has lost a job for want of room

	redelivered, dropped uint64
}

// groups is what a publisher has for all of its groups.
type groups struct {
	all      []*group
	orphans  int
	drops    []Drop // not reported yet
	loads    []int  // of the members that had room at the last choice
	assigned Message
	// deserted is, for each group whose last member has gone, the sequence at the time.
	deserted map[string]uint64

	redelivered, dropped uint64
	unattended           uint64 // by groups that have a member again
}

// maxDeserted bounds what is kept for groups that never come back.
const maxDeserted = 64

// Unattended returns how many samples have passed a group by since it lost its last member.
func (f *Fanout) Unattended() uint64 {
	samples := f.groups.unattended
	for _, since := range f.groups.deserted {
		samples += f.sequence - min(since, f.sequence)
	}
	return samples
}

// Grouped reports whether routes may hold seats, and so need [Fanout.Assign].
func (f *Fanout) Grouped() bool { return len(f.groups.all) > 0 }

func (f *Fanout) findGroup(name string) *group {
	for _, g := range f.groups.all {
		if g.name == name {
			return g
		}
	}
	return nil
}

func (f *Fanout) groupNamed(name string) *group {
	if g := f.findGroup(name); g != nil {
		return g
	}
	g := &group{name: name, required: name == f.config.RequireGroup}
	g.vacancy = Link{
		group: g, target: new(Target), index: -1, patience: -1, who: fmt.Sprintf("the group %q", name),
		full: fmt.Errorf("%w: key %q: the group %q has no member; start one", errs.ErrFull, f.config.Key, name),
	}
	f.groups.all = append(f.groups.all, g)
	return g
}

func (f *Fanout) join(t *Target) {
	t.group = f.groupNamed(t.Group)
	t.group.members = append(slices.Clip(t.group.members), t)
	if since, was := f.groups.deserted[t.Group]; was {
		f.groups.unattended += f.sequence - min(since, f.sequence)
		delete(f.groups.deserted, t.Group)
	}
	t.Who += fmt.Sprintf(" of the group %q", t.Group)
	f.reroute()
}

func (f *Fanout) leave(t *Target) {
	g := t.group
	g.members = slices.DeleteFunc(slices.Clone(g.members), func(other *Target) bool { return other == t })
	if len(g.members) == 0 && !g.required && !f.config.Wildcard && len(f.groups.deserted) < maxDeserted {
		f.groups.deserted[g.name] = f.sequence
	}
	f.reroute()
	f.shake(g)
}

func (g *group) seat(priority int) *Lane {
	for _, seat := range g.vacancy.lanes {
		if seat.priority == priority {
			return seat
		}
	}
	seat := &Lane{link: &g.vacancy, priority: priority, seatOf: g}
	g.vacancy.lanes = append(g.vacancy.lanes, seat)
	return seat
}

// withSeats completes a route. A wildcard publisher's has just marked the groups
// that have a member for its key.
func (f *Fanout) withSeats(route []*Lane, priority int) []*Lane {
	for _, g := range f.groups.all {
		if g.required || len(g.members) > 0 && (!f.config.Wildcard || g.markedIn == f.pass) {
			route = append(route, g.seat(priority))
		}
	}
	return route
}

func (f *Fanout) wants(t *Target, key string) bool { return !f.config.Wildcard || t.matches(key) }

// awaits reports whether a sample can count on the group to take it some time.
func (f *Fanout) awaits(g *group, key string) bool {
	return g.required || slices.ContainsFunc(g.members, func(t *Target) bool { return f.wants(t, key) })
}

// queue returns where a delivery to the lane's recipient waits.
func (ln *Lane) queue() *Lane {
	if g := ln.link.group; g != nil {
		return g.seat(ln.priority)
	}
	return ln
}

// disband forgets the groups of which nothing is left.
func (f *Fanout) disband() {
	f.groups.all = slices.DeleteFunc(f.groups.all, func(g *group) bool {
		return !g.required && !g.shaken && len(g.members) == 0 && g.vacancy.bytes == 0 &&
			!slices.ContainsFunc(f.links, func(l *Link) bool { return l.group == g })
	})
}
