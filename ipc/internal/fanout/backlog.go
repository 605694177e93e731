package fanout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// maxMisses is the number of misses in a row after which a lane that blocks for a bounded time
// is not waited for, until its subscriber takes a sample.
const maxMisses = 10

// Backlog is the samples that some recipient could not take at once. Each recipient gets them in order
// of sequence, so concurrent publishes never pass each other, and a full lane holds up only the samples
// that need it. Any caller of Advance moves them all.
type Backlog struct {
	pending       []*Delivery // in order of sequence
	spare         []*Delivery
	lostSequences uint64 // of failed publishes, that could not be given out again

	config        *Config
	store         *sampleStore
	writer        *Writer
	links         *Links
	unlinkedRings *UnlinkedRings
	history       *history
	balancer      *balancer
	redeliverer   *Redeliverer
	drops         *dropLog
}

// Begin numbers the sample of a live loan, and gives it to the recipients that have room. The caller then
// calls Advance until the delivery is Done, or else Abandon, and finally End.
func (b *Backlog) Begin(l slab.Loan, m *Message) *Delivery {
	b.writer.closeRun()
	if len(b.spare) == 0 {
		b.spare = append(b.spare, new(Delivery))
	}
	d := b.spare[len(b.spare)-1]
	b.spare = b.spare[:len(b.spare)-1]

	var meta sampleMeta
	b.writer.number(&meta, l, m)
	d.Outcome = Outcome{}
	d.Done = false
	d.sample = b.store.saveMeta(&meta)
	d.waitingSince = 0
	for _, ln := range m.Route.lanes {
		d.waitFor(recipient{lane: ln})
	}
	for _, q := range m.Route.groups {
		d.waitFor(recipient{queue: q})
	}
	d.missedLinks = append(d.missedLinks, m.Route.laneless...)
	d.unlinkedRings = m.Route.unlinkedRings
	b.pending = append(b.pending, d)
	if fault.Enabled {
		fault.At("publish/queued")
	}
	b.Advance()
	return d
}

// End returns the outcome of a delivery that is Done, and keeps the delivery for reuse.
func (b *Backlog) End(d *Delivery) Outcome {
	b.spare = append(b.spare, d)
	return d.Outcome
}

// Advance sends whatever there is room for: orphans first, and then the deliveries in order. It returns
// how long it is until the next bounded wait runs out, or zero if none will.
func (b *Backlog) Advance() (nextTimeout time.Duration) {
	round := b.links.newRound()
	if b.redeliverer.orphanCount > 0 {
		b.redeliverer.redeliver(round)
	}
	stillPending := b.pending[:0]
	for _, d := range b.pending {
		waiting := d.recipients[:0]
		for _, r := range d.recipients {
			var (
				timeout time.Duration
				waits   bool
			)
			if r.queue != nil {
				timeout, waits = b.tryGroup(d, &r, round)
			} else {
				timeout, waits = b.tryLane(d, &r, round)
			}
			if !waits {
				*r.deliveries()--
				continue
			}
			if r.lane != nil {
				r.lane.fullInRound = round
			}
			waiting = append(waiting, r)
			if timeout > 0 && (nextTimeout == 0 || timeout < nextTimeout) {
				nextTimeout = timeout
			}
		}
		d.recipients = waiting
		if len(waiting) > 0 {
			stillPending = append(stillPending, d)
		} else {
			b.complete(d)
		}
	}
	b.pending = stillPending
	return nextTimeout
}

// tryLane tries to give a delivery to a recipient's lane. If the delivery has to go on
// waiting, timeout is for how much longer, or zero if without end.
func (b *Backlog) tryLane(d *Delivery, r *recipient, round uint64) (timeout time.Duration, waits bool) {
	ln := r.lane
	l := ln.link
	if ln.misses > 0 && ln.out.Len() < ln.unreadAtMiss {
		ln.misses = 0
	}
	mayWait := l.maxBlock != 0 && ln.misses < maxMisses
	switch {
	case r.offered:
		taken := ln.out.Len() == 0
		b.links.checkCursor(ln)
		if taken || l.target == nil {
			b.endOffer(d, r)
			return 0, false
		}
	case l.target == nil:
		return 0, false
	case ln.fullInRound != round && b.links.room(ln, 1) > 0:
		b.push(d, r, mayWait)
		if !r.offered {
			return 0, false
		}
	}

	// The lane is full, or has an offer that its subscriber has not taken.
	if l.maxBlock < 0 {
		return 0, l.target != nil || r.offered
	}
	if mayWait {
		now := clock.Now()
		if d.waitingSince == 0 {
			d.waitingSince = now
		}
		timeout = l.maxBlock - time.Duration(now-d.waitingSince)
		if timeout > 0 {
			return timeout, true
		}
	}
	if r.offered {
		if withdrawn := b.endOffer(d, r); !withdrawn {
			return 0, false
		}
	}
	ln.misses++
	ln.unreadAtMiss = ln.out.Len()
	d.missedLinks = append(d.missedLinks, l)
	return 0, false
}

// push gives a delivery to a lane that has room. In a rendezvous that may be waited for, that is only an offer.
func (b *Backlog) push(d *Delivery, r *recipient, mayWait bool) {
	ln := r.lane
	l := ln.link
	if l.target == nil { // the look at its room found its cursor corrupt
		return
	}
	misses := ln.misses
	o := b.writer.sendTo(ln, d.sample, asFirstDelivery)
	d.Err = cmp.Or(d.Err, o.Err)
	if o.Reached == 0 {
		return
	}
	if l.kind != link.Rendezvous {
		d.markReached(l)
		return
	}
	ln.misses = misses // room in a rendezvous is no sign of its subscriber
	if !mayWait {      // it keeps the sample, as a queue of one would
		ln.unreadAtMiss = 1
		d.markReached(l)
		return
	}
	r.offered = true
	if fault.Enabled {
		fault.At("publish/offered")
	}
}

// tryGroup is tryLane for a group. It chooses a member, and another if that one leaves without the sample.
func (b *Backlog) tryGroup(d *Delivery, r *recipient, round uint64) (timeout time.Duration, waits bool) {
	key := d.sample.topic.key
	for {
		if !r.offered {
			r.lane, _ = b.balancer.choose(r.queue, key, round, newJob)
			if r.lane == nil {
				g := r.queue.group
				return 0, g.needsCheck || g.canTake(key) // until the check, a successor may not be known
			}
			if fault.Enabled {
				fault.At("group/chosen")
			}
		}
		l := r.lane.link
		reachedBefore := d.Reached
		timeout, waits = b.tryLane(d, r, round)
		if r.offered {
			r.lane.offerPending = true
		}
		mayHaveIt := d.Reached > reachedBefore || r.offered || l.cutOff && d.Err != nil
		if l.target != nil || mayHaveIt {
			return timeout, waits
		}
	}
}

// endOffer withdraws an offer from a rendezvous, and reports whether it came back.
// If the subscriber took it first, the delivery has reached that subscriber.
func (b *Backlog) endOffer(d *Delivery, r *recipient) (withdrawn bool) {
	ln := r.lane
	l := ln.link
	r.offered = false
	ln.offerPending = false
	var skipped uint32 // what the offer's header would have told the subscriber
	if ln.out.Len() > 0 {
		_, run := ln.out.EntryAt(0)
		skipped = run.Skipped
	}
	evicted := 0
	if !l.cutOff {
		evicted = ln.out.Ring.Keep(0)
	}
	b.links.settleEvicted(ln, evicted)
	switch {
	case l.cutOff:
		d.Err = l.indeterminateError(b.config.Key)
		return false
	case evicted == 0:
		ln.misses = 0
		d.markReached(l)
		return false
	}
	if fault.Enabled {
		fault.At("publish/withdrawn")
	}
	l.skipped += uint64(skipped)
	ln.signalEviction()
	return true
}

// Abandon stops waiting for a delivery, which is then Done. Its error wraps cause, unless that is nil.
// If it has reached nobody it is Unpublished, and otherwise the remaining recipients miss it.
func (b *Backlog) Abandon(d *Delivery, cause error) {
	at := slices.Index(b.pending, d)
	b.pending = slices.Delete(b.pending, at, at+1)
	full, err := b.giveUpOnRecipients(d)
	if err == nil {
		b.complete(d)
		return
	}
	if cause != nil {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	switch {
	case d.Err != nil:
		d.Err = errors.Join(d.Err, err)
		b.complete(d)
	case d.Reached > 0:
		d.Err = fmt.Errorf("%w, to %d: %w", errs.ErrPartial, d.Reached, err)
		b.complete(d)
	default:
		d.Err = err
		d.Unpublished = true
		d.Full = full
		b.reuseSequence(d, b.pending[at:])
		b.store.release(d.sample.set())
		d.finish()
	}
}

// giveUpOnRecipients lists the recipients that a delivery still waits for as having missed it. It returns the
// error for the last of them, and its link if it has one. The error is nil if they have all taken it or gone.
func (b *Backlog) giveUpOnRecipients(d *Delivery) (full *Link, err error) {
	for _, r := range d.recipients {
		*r.deliveries()--
		if r.offered {
			if withdrawn := b.endOffer(d, &r); !withdrawn {
				continue
			}
		}
		switch {
		case r.lane != nil && r.lane.link.target != nil:
			l := r.lane.link
			d.missedLinks = append(d.missedLinks, l)
			full, err = l, l.fullError(b.config.Key)
		case r.queue != nil: // a group outlasts its members
			g := r.queue.group
			d.missedGroups = append(d.missedGroups, g)
			full, err = nil, g.errNoMember
		}
	}
	d.recipients = d.recipients[:0]
	return full, err
}

// reuseSequence gives a failed delivery's number to the next, and so on, unless someone may have seen a later one.
func (b *Backlog) reuseSequence(d *Delivery, later []*Delivery) {
	allLaterArePending := b.writer.sequence-d.sample.sequence == uint64(len(later))
	if !allLaterArePending || slices.ContainsFunc(later, (*Delivery).mayHaveBeenSeen) {
		b.lostSequences++
		return
	}
	b.writer.sequence--
	for _, other := range later {
		other.sample.sequence--
	}
}

// complete finishes a delivery that has been published. It counts the misses, and adds the sample to history.
func (b *Backlog) complete(d *Delivery) {
	s := d.sample
	b.writer.payloadBytes += uint64(s.payload.Len())
	for _, l := range d.missedLinks {
		if l.target != nil {
			b.links.skip(l)
		}
		if l.group != nil {
			b.drops.addOverflow(l.group, s)
		}
	}
	for _, g := range d.missedGroups {
		b.drops.add(g, s, NoMember)
		b.drops.report()
	}
	for _, t := range d.unlinkedRings {
		b.unlinkedRings.countMiss(t, s)
	}
	b.history.add(s)
	b.store.release(s.set())
	d.finish()
}

// include adds a link that has just been sent history to the deliveries whose keys it wants. They
// would otherwise reach it neither as history nor live, and leave it with a stale last value.
func (b *Backlog) include(l *Link, wanted func(key string) bool) {
	for _, d := range b.pending {
		s := d.sample
		if !wanted(s.topic.key) || l.wasGiven(s) || l.target != nil && l.target.formerLink.carried(s) {
			continue
		}
		ln := b.links.laneFor(l, s.priority)
		if ln == nil {
			continue
		}
		if r := recipientOf(ln); !d.waitsFor(r) {
			d.waitFor(r)
		}
	}
}

// abandonAll sends what it can, and abandons the other deliveries, newest first.
func (b *Backlog) abandonAll(cause error) {
	b.Advance()
	for len(b.pending) > 0 {
		b.Abandon(b.pending[len(b.pending)-1], cause)
	}
}

// unpublished returns how many sequence numbers have reached nobody, so far or for good.
func (b *Backlog) unpublished() uint64 {
	n := b.lostSequences
	for _, d := range b.pending {
		if d.Reached == 0 {
			n++
		}
	}
	return n
}
