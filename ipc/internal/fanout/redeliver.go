package fanout

import (
	"cmp"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// orphan is a group's sample that has come back from a member, and waits at a seat for another.
type orphan struct {
	*sample
	redelivered bool
}

// conclude acts on a member's return that is not a plain release, and reports whether that made sense.
func (d *Dispatcher) conclude(l *Link, jobs slab.Set, kind link.ReturnKind) bool {
	if l.group == nil || jobs.Len() != 1 {
		return false
	}
	id := jobs.First()
	if kind == link.Unpinned {
		return l.unpin(id)
	}
	if !l.owes.hasAll(jobs) {
		return false
	}
	switch s := l.store.sample(id); kind {
	case link.Acknowledged:
	case link.Forfeited:
		d.retry(l, s, true)
		d.reportDrops()
	case link.Declined:
		d.adopt(l.group, s, true)
	case link.Overflowed:
		d.overflow(l.group, s)
		return l.settle(jobs)
	default:
		return false
	}
	l.pin(id)
	return l.settle(jobs)
}

// retry follows a member's forfeiting a job, or dying with it.
func (d *Dispatcher) retry(l *Link, s *sample, forfeited bool) {
	g := l.group
	j := s.give(g.name)
	switch j.deaths++; {
	case j.deaths >= d.f.config.MaxDeaths:
		d.lose(g, s, Poisoned).Forfeited = forfeited
	case forfeited && len(g.members) > 1:
		d.adoptAt(d.seatAvoiding(g, s.priority, l.subscriber), s, true)
	default:
		d.adopt(g, s, true)
	}
}

// requeueHeld follows a member's hanging up. What it still owes then, it died holding.
func (d *Dispatcher) requeueHeld(l *Link) {
	d.f.Links.reclaim(l)
	fault.At("group/reclaimed")
	for jobs := range l.owes.sets() {
		for id := range jobs.All() {
			d.retry(l, l.store.sample(id), false)
		}
	}
	d.shake(l.group)
	d.reportDrops()
}

// dismiss parts from a member as the publisher closes, takes back what it has
// given up, and returns how many jobs it still has.
func (d *Dispatcher) dismiss(l *Link) (unfinished int) {
	if l.sender.HungUp() {
		d.requeueHeld(l)
		return 0
	}
	// Pairs with Receiver.Wake and Receiver.HungUp, which follow the member's stores:
	// either the loads below find what it gave up, or it learns that nobody will.
	l.sender.HangUp()
	d.f.Links.harvestLink(l)
	if l.sender.SubscriberState() == link.Closed {
		d.f.Links.reclaim(l)
	}
	return l.count
}

// adopt gives the group a reference of its own to a sample that a member is about to lose.
func (d *Dispatcher) adopt(g *group, s *sample, redelivered bool) {
	d.adoptAt(d.seat(g, s.priority), s, redelivered)
}

func (d *Dispatcher) adoptAt(seat *Lane, s *sample, redelivered bool) {
	g := seat.seatOf
	if n := len(seat.orphans); n > 0 && seat.orphans[n-1].sequence > s.sequence {
		seat.unsorted = true
	}
	seat.orphans, seat.unwanted = append(seat.orphans, orphan{s, redelivered}), nil
	s.buffer.Retain()
	d.own(g, s)
	s.give(g.name)
	d.shake(g)
}

// own takes over a reference to an orphan.
func (d *Dispatcher) own(g *group, s *sample) {
	d.orphans++
	g.vacancy.charge(s.set(), s.buffer.Footprint())
}

// disown ends an orphan's wait.
func (d *Dispatcher) disown(g *group, s *sample) {
	d.orphans--
	g.vacancy.settle(s.set())
}

func (d *Dispatcher) shake(g *group) {
	if !g.shaken && !d.f.closed {
		g.shaken = true
		d.f.config.Restless()
	}
}

// rehome gives orphans to members with room, oldest first.
func (d *Dispatcher) rehome(pass uint64) {
	for _, g := range d.all {
		for _, seat := range g.vacancy.lanes {
			d.rehomeFrom(seat, pass)
		}
	}
}

func (d *Dispatcher) rehomeFrom(seat *Lane, pass uint64) {
	if seat.unsorted {
		slices.SortFunc(seat.orphans, func(a, b orphan) int { return cmp.Compare(a.sequence, b.sequence) })
		seat.unsorted = false
	}
	for len(seat.orphans) > 0 && d.place(seat, seat.orphans[0], pass) {
		seat.orphans = seat.orphans[1:]
	}
	open := func(t *Target) bool {
		full := t.link != nil && slices.ContainsFunc(t.link.lanes, func(ln *Lane) bool {
			return ln.priority == seat.priority && ln.blockedIn == pass
		})
		return !full && d.wantsAnOrphan(t, seat)
	}
	if !d.f.config.Wildcard || !slices.ContainsFunc(seat.seatOf.members, open) {
		return
	}
	// Other keys have other members. Placing harvests, which can append to the orphans.
	tried, kept := len(seat.orphans), 0
	for i := range tried {
		if o := seat.orphans[i]; !d.place(seat, o, pass) {
			seat.orphans[kept] = o
			kept++
		}
	}
	seat.orphans = slices.Delete(seat.orphans, kept, tried)
}

// wantsAnOrphan remembers a no, so that one key's orphans do not slow every
// publish of another.
func (d *Dispatcher) wantsAnOrphan(t *Target, seat *Lane) bool {
	if len(seat.orphans) == 0 || seat.unwanted[t] {
		return false
	}
	if slices.ContainsFunc(seat.orphans, func(o orphan) bool { return t.matches(o.topic.key) }) {
		return true
	}
	if seat.unwanted == nil {
		seat.unwanted = map[*Target]bool{}
	}
	seat.unwanted[t] = true
	return false
}

// widen follows a member's gaining a key expression.
func (g *group) widen() {
	for _, seat := range g.vacancy.lanes {
		seat.unwanted = nil
	}
}

// place gives an orphan to a member with room, if there is one.
func (d *Dispatcher) place(seat *Lane, o orphan, pass uint64) bool {
	g := seat.seatOf
	for {
		ln, room := d.choose(seat, o.topic.key, pass, oldJob)
		if room == 0 {
			return false
		}
		// It stops being an orphan first, since the member can give it back within the send.
		o.buffer.Retain()
		d.disown(g, o.sample)
		if d.f.Writer.resend(ln, o.sample, o.redelivered).Reached == 0 && !ln.link.owes.hasAll(o.set()) { // the member has left
			d.own(g, o.sample)
			continue
		}
		d.f.store.release(o.set())
		if fault.Enabled {
			fault.At("group/redelivered")
		}
		if o.redelivered {
			g.redelivered++
			d.redelivered++
		}
		return true
	}
}

// Tend drops the orphans that have no member left to go to, and reports whether
// any orphan or delivery has moved. The caller must have caught up with the news,
// since a successor may have been declared before the last member went.
func (d *Dispatcher) Tend() (moved bool) {
	if len(d.all) == 0 {
		return false
	}
	waiting := d.orphans + len(d.f.Backlog.pending)
	for _, g := range d.all {
		if g.shaken {
			g.shaken = false
			d.dropOrphans(g, NoMember, func(s *sample) bool { return !d.awaits(g, s.topic.key) })
		}
	}
	d.f.Backlog.Advance()
	d.reportDrops()
	d.disband()
	return waiting != d.orphans+len(d.f.Backlog.pending)
}

// Restless reports whether a subscriber's flag may call for a redelivery: an
// orphan waits for room, or a member that is leaving may close with samples unread.
func (d *Dispatcher) Restless() bool {
	return !d.f.closed && (d.orphans > 0 || slices.ContainsFunc(d.all, func(g *group) bool { return g.shaken }) ||
		slices.ContainsFunc(d.f.Links.all, func(l *Link) bool { return l.group != nil && l.target == nil && !l.abandoned && !l.cut }))
}

// Arm is [Links.Arm], if there are orphans.
func (d *Dispatcher) Arm() {
	if d.orphans > 0 {
		d.f.Links.Arm()
	}
}
