package fanout

import (
	"slices"

	"github.com/samepage-ipc/samepage/internal/leader"
)

// Delivery is a sample in the backlog, on its way to recipients that could not all take it at once.
type Delivery struct {
	Outcome
	Done bool
	// Full is the link for want of whose room the sample is Unpublished. It is nil if a group had no member.
	Full *Link
	// Caller is the goroutine that waits for the delivery. It is woken when Done becomes true.
	Caller leader.Follower

	sample       *sampleMeta
	waitingSince int64       // zero until a bounded wait begins
	recipients   []recipient // that have yet to get it

	// These miss the sample. That is counted at the end, since a publish that fails misses nobody.
	missedLinks   []*Link
	missedGroups  []*group // that had no member for it
	unlinkedRings []*Target
}

// recipient is a subscriber or a group that a delivery waits for.
type recipient struct {
	queue   *groupQueue // the group's; nil for a subscriber
	lane    *Lane       // the subscriber's; for a group, that of the member last chosen, or nil
	offered bool        // the sample lies in the lane, which is a rendezvous
}

// deliveries returns the count of the deliveries that wait for the recipient.
func (r *recipient) deliveries() *int {
	if r.queue != nil {
		return &r.queue.deliveries
	}
	return &r.lane.deliveries
}

// recipientOf returns who a sample for a lane waits for: the lane, or for a member its group.
func recipientOf(ln *Lane) recipient {
	if g := ln.link.group; g != nil {
		return recipient{queue: g.queue(ln.priority)}
	}
	return recipient{lane: ln}
}

func (d *Delivery) waitFor(r recipient) {
	*r.deliveries()++
	d.recipients = append(d.recipients, r)
}

func (d *Delivery) waitsFor(r recipient) bool {
	return slices.ContainsFunc(d.recipients, func(other recipient) bool {
		return other.queue == r.queue && (r.queue != nil || other.lane == r.lane)
	})
}

// markReached records that a subscriber has the sample.
func (d *Delivery) markReached(l *Link) {
	d.addReached(l)
	if l.group != nil {
		d.sample.markGiven(l.group.name)
	}
}

// mayHaveBeenSeen reports whether some subscriber may know the sample's sequence.
func (d *Delivery) mayHaveBeenSeen() bool {
	return d.Reached > 0 || d.Err != nil || slices.ContainsFunc(d.recipients, func(r recipient) bool { return r.offered })
}

// finish marks the delivery as done, and wakes its caller.
func (d *Delivery) finish() {
	d.Done = true
	d.missedLinks = d.missedLinks[:0]
	d.missedGroups = d.missedGroups[:0]
	d.unlinkedRings = nil
	d.Caller.Wake()
}
