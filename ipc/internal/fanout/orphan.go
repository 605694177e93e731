package fanout

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// orphan is a group's sample that has come back from a member, and waits at a
// seat for another. Its note has its facts.
type orphan struct {
	buffer   pool.Buffers // one
	sequence uint64
	marks    uint16
}

// deaths counts the members that forfeited a sample or died holding it. The sequence tells it
// from the buffer's later ones.
type deaths struct {
	sequence uint64
	count    int
}

// DropCause is why a group lost a sample. Its values are those of ipc.DropCause.
type DropCause uint8

// The causes.
const (
	Poisoned DropCause = iota + 1
	NoMember
	PublisherClosed
	Overflow
)

// Drop is a sample that was published to a group, and that no member will finish.
type Drop struct {
	Group, Key string
	Sequence   uint64
	Attachment []byte
	Cause      DropCause
	Forfeited  bool // and not a death, at its last try
}

// reclaim takes back what a member that has gone had not read.
func (f *Fanout) reclaim(l *Link) {
	if l.kind == link.Rendezvous {
		f.Advance() // an offer belongs to its delivery
	}
	if f.harvestLink(l); !l.cut && !l.abandoned {
		f.takeBackUnread(l)
	}
}

// bequeath follows a member's hanging up. What it still owes then, it died holding.
func (f *Fanout) bequeath(l *Link) {
	g := l.group
	f.reclaim(l)
	fault.At("group/reclaimed")
	for i, word := range l.owes {
		for ; word != 0; word &= word - 1 {
			f.retry(g, f.owed(l, link.Token(i*64+bits.TrailingZeros64(word)), 1), false)
		}
	}
	f.shake(g)
	f.reportDrops()
}

func (g *group) strike(id pool.ID, sequence uint64) int {
	d := g.deaths[id]
	if d.sequence != sequence {
		d = deaths{sequence: sequence}
	}
	if d.count++; g.deaths == nil {
		g.deaths = map[pool.ID]deaths{}
	}
	g.deaths[id] = d
	return d.count
}

// adopt gives the group references of its own to samples that a member is about to lose.
func (f *Fanout) adopt(g *group, b pool.Buffers, marks uint16) {
	for i := range b.Count() {
		one := b.At(i)
		n := f.note(one.ID())
		seat := g.seat(n.Priority)
		seat.orphans, seat.unsorted = append(seat.orphans, orphan{one, n.sequence, marks}), true
		seat.unwanted = nil
		f.charge(&g.vacancy, one, false)
		f.groups.orphans++
	}
	f.markGiven(g, b)
	f.shake(g)
}

// disown ends an orphan's wait.
func (f *Fanout) disown(g *group, o orphan) {
	f.groups.orphans--
	f.settle(&g.vacancy, o.buffer.ID(), 1)
}

func (f *Fanout) shake(g *group) {
	if !g.shaken && !f.closed {
		g.shaken = true
		f.config.Restless()
	}
}

// rehome gives orphans to members with room, oldest first.
func (f *Fanout) rehome(pass uint64) {
	for _, g := range f.groups.all {
		for _, seat := range g.vacancy.lanes {
			f.rehomeFrom(seat, pass)
		}
	}
}

func (f *Fanout) rehomeFrom(seat *Lane, pass uint64) {
	if seat.unsorted {
		slices.SortFunc(seat.orphans, func(a, b orphan) int { return cmp.Compare(a.sequence, b.sequence) })
		seat.unsorted = false
	}
	for len(seat.orphans) > 0 && f.place(seat, seat.orphans[0], pass) {
		seat.orphans = seat.orphans[1:]
	}
	open := func(t *Target) bool {
		full := t.link != nil && slices.ContainsFunc(t.link.lanes, func(ln *Lane) bool {
			return ln.priority == seat.priority && ln.blockedIn == pass
		})
		return !full && f.wantsAnOrphan(t, seat)
	}
	if !f.config.Wildcard || !slices.ContainsFunc(seat.seatOf.members, open) {
		return
	}
	// Other keys have other members. Placing harvests, which can append to the orphans.
	tried, kept := len(seat.orphans), 0
	for i := range tried {
		if o := seat.orphans[i]; !f.place(seat, o, pass) {
			seat.orphans[kept] = o
			kept++
		}
	}
	seat.orphans = slices.Delete(seat.orphans, kept, tried)
}

// wantsAnOrphan remembers a no, so that one key's orphans do not slow every
// publish of another.
func (f *Fanout) wantsAnOrphan(t *Target, seat *Lane) bool {
	if len(seat.orphans) == 0 || seat.unwanted[t] {
		return false
	}
	if slices.ContainsFunc(seat.orphans, func(o orphan) bool { return t.matches(string(f.keyOf(o.buffer))) }) {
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

func (f *Fanout) place(seat *Lane, o orphan, pass uint64) bool {
	g, key := seat.seatOf, string(f.keyOf(o.buffer))
	for {
		ln, room := f.choose(seat, key, pass)
		if room == 0 {
			return false
		}
		// It stops being an orphan first, since the member can give it back within the send.
		o.buffer.Retain()
		f.disown(g, o)
		l := ln.link
		l.marks, l.detailed = o.marks, true
		outcome := f.sendTo(ln, o.buffer, new(f.note(o.buffer.ID()).facts))
		l.marks, l.detailed = 0, l.timestamps
		if outcome.Reached == 0 && !l.hasAll(row(o.buffer.ID(), 1)) { // the member has left
			f.charge(&g.vacancy, o.buffer, true)
			f.groups.orphans++
			continue
		}
		f.Release(o.buffer)
		if fault.Enabled {
			fault.At("group/redelivered")
		}
		if o.marks != 0 {
			g.redelivered++
			f.groups.redelivered++
		}
		return true
	}
}

// Tend drops the orphans that have no member left to go to, and reports whether
// any orphan or delivery has moved. The caller must have caught up with the news,
// since a successor may have been declared before the last member went.
func (f *Fanout) Tend() (moved bool) {
	if !f.Grouped() {
		return false
	}
	waiting := f.groups.orphans + len(f.pending)
	for _, g := range f.groups.all {
		if g.shaken {
			g.shaken = false
			f.dropOrphans(g, NoMember, func(o orphan) bool { return !f.awaits(g, string(f.keyOf(o.buffer))) })
		}
	}
	f.Advance()
	f.reportDrops()
	f.disband()
	return waiting != f.groups.orphans+len(f.pending)
}

// Restless reports whether a subscriber's flag may call for a redelivery: an
// orphan waits for room, or a member that is leaving may close with samples unread.
func (f *Fanout) Restless() bool {
	return !f.closed && (f.groups.orphans > 0 || slices.ContainsFunc(f.groups.all, func(g *group) bool { return g.shaken }) ||
		slices.ContainsFunc(f.links, func(l *Link) bool { return l.group != nil && l.target == nil && !l.abandoned && !l.cut }))
}

// ArmForOrphans is Arm, if there are any.
func (f *Fanout) ArmForOrphans() {
	if f.groups.orphans > 0 {
		f.Arm()
	}
}

// closeGroups drops every orphan.
func (f *Fanout) closeGroups() {
	for _, g := range f.groups.all {
		f.dropOrphans(g, PublisherClosed, func(orphan) bool { return true })
	}
	f.reportDrops()
}

func (f *Fanout) dropOrphans(g *group, cause DropCause, doomed func(orphan) bool) {
	for _, seat := range g.vacancy.lanes {
		seat.orphans = slices.DeleteFunc(seat.orphans, func(o orphan) bool {
			if !doomed(o) {
				return false
			}
			f.lose(g, o.buffer, cause)
			f.disown(g, o)
			return true
		})
	}
}

// lose counts a sample that the caller is about to let go of.
func (f *Fanout) lose(g *group, b pool.Buffers, cause DropCause) {
	n := f.note(b.ID())
	drop := Drop{Group: g.name, Key: cmp.Or(string(f.keyOf(b)), f.config.Key), Sequence: n.sequence, Cause: cause}
	if n.Envelope.Count()|n.mirrored != 0 {
		_, attachment, _ := link.SplitEnvelope(f.envelopeOf(b))
		drop.Attachment = bytes.Clone(attachment)
	}
	f.groups.drops = append(f.groups.drops, drop)
	f.countDrop(g, b)
}

func (f *Fanout) countDrop(g *group, b pool.Buffers) {
	f.markGiven(g, b)
	g.dropped++
	f.groups.dropped++
}

func (f *Fanout) reportDrops() {
	if drops := f.groups.drops; len(drops) > 0 {
		fault.At("group/dropped")
		f.groups.drops = nil
		f.config.Dropped(drops)
	}
}

// GroupCounts returns how many samples have been redelivered and dropped, over all groups.
func (f *Fanout) GroupCounts() (redelivered, dropped uint64) {
	return f.groups.redelivered, f.groups.dropped
}
