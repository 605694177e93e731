package fanout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/leader"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// maxStrikes is the number of misses in a row after which a lane of bounded
// patience is no longer waited for.
const maxStrikes = 10

// Backlog is the samples that some lane could not take at once. They queue for each
// lane in order of sequence, and any caller of Advance moves them all.
type Backlog struct {
	f       *Fanout
	pending []*Delivery // in order of sequence
	spare   []*Delivery
	wasted  uint64 // numbers of failed publishes that could not be taken back
}

// Delivery is a sample in the backlog.
type Delivery struct {
	Outcome
	Done bool
	Full *Link // for want of whose room it was Refused
	// Caller is the goroutine that waits for the delivery. It is woken when Done becomes true.
	Caller leader.Follower

	sample *sample
	began  int64
	stops  []stop
	// These are applied at the end, since a publish that fails misses nobody.
	missed  []*Link
	refused []*Target
}

// stop is a lane that a delivery waits for.
type stop struct {
	queue   *Lane // where it waits its turn: the lane itself, or a group's seat
	lane    *Lane // for a group, that of the member last chosen, if any
	offered bool  // it lies in a rendezvous
}

// Begin starts to publish a loan, which must be live.
func (b *Backlog) Begin(l slab.Loan, m *Message) *Delivery {
	b.f.Writer.closeRun()
	if len(b.spare) == 0 {
		b.spare = append(b.spare, new(Delivery))
	}
	d := b.spare[len(b.spare)-1]
	b.spare = b.spare[:len(b.spare)-1]
	var about sample
	b.f.Writer.number(&about, l, m)
	d.Outcome, d.Done, d.sample, d.began = Outcome{}, false, b.f.store.note(&about), 0
	for _, ln := range m.Route.lanes {
		d.waitFor(ln)
	}
	d.missed, d.refused = append(d.missed, m.Route.passed...), m.Route.refused
	b.pending = append(b.pending, d)
	if fault.Enabled {
		fault.At("publish/queued")
	}
	b.Advance()
	return d
}

func (d *Delivery) waitFor(ln *Lane) {
	ln.waiting++
	d.stops = append(d.stops, stop{queue: ln, lane: ln})
}

// End recycles a delivery that is done.
func (b *Backlog) End(d *Delivery) Outcome {
	b.spare = append(b.spare, d)
	return d.Outcome
}

// Advance delivers whatever has become possible. It returns how long it is
// until some lane's patience runs out, or zero if none will.
func (b *Backlog) Advance() (soonest time.Duration) {
	pass := b.f.nextPass()
	if b.f.Groups.orphans > 0 {
		b.f.Groups.rehome(pass)
	}
	pending := b.pending[:0]
	for _, d := range b.pending {
		stops := d.stops[:0]
		for _, s := range d.stops {
			var (
				left  time.Duration
				waits bool
			)
			if s.queue.seatOf == nil {
				left, waits = b.attempt(d, &s, pass)
			} else {
				left, waits = b.attemptGroup(d, &s, pass)
			}
			if !waits {
				s.queue.waiting--
				continue
			}
			s.lane.blockedIn = pass
			stops = append(stops, s)
			if left > 0 && (soonest == 0 || left < soonest) {
				soonest = left
			}
		}
		if d.stops = stops; len(stops) > 0 {
			pending = append(pending, d)
		} else {
			b.complete(d)
		}
	}
	b.pending = pending
	return soonest
}

// attempt tries one stop. If the delivery still waits for it, left is the
// lane's remaining patience, or zero if that has no end.
func (b *Backlog) attempt(d *Delivery, s *stop, pass uint64) (left time.Duration, waits bool) {
	ln, l := s.lane, s.lane.link
	if ln.strikes > 0 && ln.out.Len() < ln.unread {
		ln.strikes = 0
	}
	impatient := l.patience == 0 || ln.strikes >= maxStrikes
	switch {
	case s.offered:
		taken := ln.out.Len() == 0
		if b.f.Links.checkLane(ln); taken || l.target == nil {
			b.withdraw(d, s)
			return 0, false
		}
	case l.target == nil:
		return 0, false
	case ln.blockedIn != pass && b.f.Links.room(ln, 1) > 0:
		if l.target == nil { // its cursor was corrupt
			return 0, false
		}
		strikes := ln.strikes
		o := b.f.Writer.resend(ln, d.sample, false)
		d.Err = cmp.Or(d.Err, o.Err)
		if o.Reached == 0 {
			return 0, false
		}
		if l.kind != link.Rendezvous {
			b.reached(d, l)
			return 0, false
		}
		ln.strikes = strikes // room in a rendezvous is no sign of its subscriber
		if impatient {       // it keeps the sample, as a queue of one would
			ln.unread = 1
			b.reached(d, l)
			return 0, false
		}
		s.offered = true
		if fault.Enabled {
			fault.At("publish/offered")
		}
	}
	if l.patience < 0 {
		return 0, l.target != nil || s.offered
	}
	if !impatient {
		now := clock.Now()
		if d.began == 0 {
			d.began = now
		}
		if left = l.patience - time.Duration(now-d.began); left > 0 {
			return left, true
		}
	}
	if !s.offered || b.withdraw(d, s) {
		ln.strikes, ln.unread = ln.strikes+1, ln.out.Len()
		d.missed = append(d.missed, l)
	}
	return 0, false
}

func (b *Backlog) reached(d *Delivery, l *Link) {
	d.reach(l)
	if l.group != nil {
		d.sample.give(l.group.name)
	}
}

// withdraw ends an offer and reports whether it came back. If the subscriber
// took it first, that is a delivery.
func (b *Backlog) withdraw(d *Delivery, s *stop) bool {
	ln, l := s.lane, s.lane.link
	s.offered, ln.offered = false, false
	var skipped uint32
	if ln.out.Len() > 0 {
		_, run := ln.out.EntryAt(0)
		skipped = run.Skipped
	}
	evicted := 0
	if !l.cut {
		evicted = ln.out.Ring.Keep(0)
	}
	b.f.Links.takeBackEvicted(ln, evicted)
	withdrawn := evicted > 0
	switch {
	case l.cut:
		d.Err = b.f.Writer.indeterminate(l)
		return false
	case withdrawn:
		if fault.Enabled {
			fault.At("publish/withdrawn")
		}
		l.skipped += uint64(skipped)
		ln.signalEviction()
	default:
		ln.strikes = 0
		b.reached(d, l)
	}
	return withdrawn
}

// Abandon stops waiting for a delivery, and gives its error a cause, if any.
func (b *Backlog) Abandon(d *Delivery, cause error) {
	at := slices.Index(b.pending, d)
	b.pending = slices.Delete(b.pending, at, at+1)
	var full *Link
	for _, s := range d.stops {
		if s.queue.waiting--; s.offered && !b.withdraw(d, &s) {
			continue
		}
		if s.lane.link.target == nil {
			s.lane = s.queue // a group outlasts its member
		}
		if l := s.lane.link; l.target != nil {
			full = l
			d.missed = append(d.missed, l)
		}
	}
	d.stops = d.stops[:0]
	if full == nil {
		b.complete(d)
		return
	}
	if full.full == nil {
		full.full = fmt.Errorf("%w: key %q: %s has no room; have it receive sooner, or give it a larger FIFO or a Ring",
			errs.ErrFull, b.f.config.Key, full.who)
	}
	err := full.full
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
		d.Err, d.Refused, d.Full = err, true, full
		b.unnumber(d, b.pending[at:])
		b.f.store.release(d.sample.set())
		d.finish()
	}
}

// unnumber gives a failed delivery's number to the next, unless someone has
// already seen a later one.
func (b *Backlog) unnumber(d *Delivery, later []*Delivery) {
	if b.f.Writer.sequence-d.sample.sequence != uint64(len(later)) || slices.ContainsFunc(later, (*Delivery).exposed) {
		b.wasted++
		return
	}
	b.f.Writer.sequence--
	for _, other := range later {
		other.sample.sequence--
	}
}

func (d *Delivery) exposed() bool {
	return d.Reached > 0 || d.Err != nil || slices.ContainsFunc(d.stops, func(s stop) bool { return s.offered })
}

func (b *Backlog) complete(d *Delivery) {
	b.f.Writer.bytes += uint64(d.sample.buffer.Len())
	for _, l := range d.missed {
		if l.sender != nil && l.target != nil {
			b.f.Links.skip(l)
		}
		if l.group == nil {
			continue
		}
		if l.sender != nil {
			b.f.Groups.overflow(l.group, d.sample)
		} else {
			b.f.Groups.lose(l.group, d.sample, NoMember)
			b.f.Groups.reportDrops()
		}
	}
	for _, t := range d.refused {
		b.f.Router.miss(t, d.sample)
	}
	b.f.Lender.remember(d.sample)
	b.f.store.release(d.sample.set())
	d.finish()
}

func (d *Delivery) finish() {
	d.Done, d.missed, d.refused = true, d.missed[:0], nil
	d.Caller.Wake()
}

// attemptGroup is attempt for a stop at a seat. A member that leaves without the
// sample is replaced.
func (b *Backlog) attemptGroup(d *Delivery, s *stop, pass uint64) (left time.Duration, waits bool) {
	groups, key := &b.f.Groups, d.sample.topic.key
	for {
		if !s.offered {
			if s.lane, _ = groups.choose(s.queue, key, pass, newJob); s.lane == nil {
				s.lane = s.queue
				g := s.queue.seatOf
				return 0, g.shaken || groups.awaits(g, key) // until Tend, a successor may not be known
			}
			if fault.Enabled {
				fault.At("group/chosen")
			}
		}
		reached, l := d.Reached, s.lane.link
		left, waits = b.attempt(d, s, pass)
		s.lane.offered = s.lane.offered || s.offered
		if l.target != nil || d.Reached > reached || s.offered || l.cut && d.Err != nil {
			return left, waits
		}
	}
}

// include adds a link that has just been given history to the deliveries that it wants. They
// would otherwise reach it neither as history nor live, and leave it with a stale last value.
func (b *Backlog) include(l *Link, wanted func(key string) bool) {
	for _, d := range b.pending {
		if !wanted(d.sample.topic.key) || l.has(d.sample) || l.target != nil && l.target.shed.had(d.sample) {
			continue
		}
		ln := b.f.Links.laneOf(l, d.sample.priority)
		if ln == nil {
			continue
		}
		if queue := b.f.Groups.queue(ln); !slices.ContainsFunc(d.stops, func(s stop) bool { return s.queue == queue }) {
			d.waitFor(queue)
		}
	}
}

func (b *Backlog) abandonAll(cause error) {
	b.Advance()
	for len(b.pending) > 0 {
		b.Abandon(b.pending[len(b.pending)-1], cause)
	}
}

// unpublished returns how many sequence numbers have reached nobody, so far or for good.
func (b *Backlog) unpublished() uint64 {
	n := b.wasted
	for _, d := range b.pending {
		if d.Reached == 0 {
			n++
		}
	}
	return n
}
