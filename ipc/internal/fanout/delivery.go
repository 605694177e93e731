package fanout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// maxStrikes is the number of misses in a row after which a lane of bounded
// patience is no longer waited for.
const maxStrikes = 10

// Delivery is a sample that some lane could not take at once. Deliveries queue
// for each lane in order of sequence, and any caller of Advance moves them all.
type Delivery struct {
	Outcome
	Done bool
	Full *Link // for want of whose room it was Refused
	// Signal gets a token when Done becomes true.
	Signal chan struct{}

	buffer pool.Buffers // one
	about  facts
	began  int64
	stops  []stop
	missed []*Link // applied at the end, since a publish that fails misses nobody
}

// stop is a lane that a delivery waits for.
type stop struct {
	queue   *Lane // where it waits its turn: the lane itself, or a group's seat
	lane    *Lane // for a group, that of the member last chosen, if any
	offered bool  // it lies in a rendezvous
}

// Begin starts to publish a sample, and takes over the caller's reference.
func (f *Fanout) Begin(b pool.Buffers, m *Message) *Delivery {
	if len(f.spare) == 0 {
		f.spare = append(f.spare, &Delivery{Signal: make(chan struct{}, 1)})
	}
	d := f.spare[len(f.spare)-1]
	f.spare = f.spare[:len(f.spare)-1]
	d.Outcome, d.Done, d.buffer, d.began = Outcome{}, false, b, 0
	f.sequence++
	m.sequence, m.time = f.sequence, 0
	f.annotate(b, m)
	d.about = m.facts
	for _, ln := range m.Route {
		d.waitFor(ln)
	}
	f.pending = append(f.pending, d)
	if fault.Enabled {
		fault.At("publish/queued")
	}
	f.Advance()
	return d
}

func (d *Delivery) waitFor(ln *Lane) {
	ln.waiting++
	ln.credit = 0 // keeps later samples from passing
	d.stops = append(d.stops, stop{queue: ln, lane: ln})
}

// End recycles a delivery that is done.
func (f *Fanout) End(d *Delivery) Outcome {
	select {
	case <-d.Signal:
	default:
	}
	f.spare = append(f.spare, d)
	return d.Outcome
}

// Advance delivers whatever has become possible. It returns how long it is
// until some lane's patience runs out, or zero if none will.
func (f *Fanout) Advance() (soonest time.Duration) {
	f.pass++
	pass := f.pass
	if f.groups.orphans > 0 {
		f.rehome(pass)
	}
	pending := f.pending[:0]
	for _, d := range f.pending {
		stops := d.stops[:0]
		for _, s := range d.stops {
			var (
				left  time.Duration
				waits bool
			)
			if s.queue.seatOf == nil {
				left, waits = f.attempt(d, &s, pass)
			} else {
				left, waits = f.attemptGroup(d, &s, pass)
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
			f.complete(d)
		}
	}
	f.pending = pending
	return soonest
}

// attempt tries one stop. If the delivery still waits for it, left is the
// lane's remaining patience, or zero if that has no end.
func (f *Fanout) attempt(d *Delivery, s *stop, pass uint64) (left time.Duration, waits bool) {
	ln, l := s.lane, s.lane.link
	if ln.strikes > 0 && ln.out.Len() < ln.unread {
		ln.strikes = 0
	}
	impatient := l.patience == 0 || ln.strikes >= maxStrikes
	switch {
	case s.offered:
		taken := ln.out.Len() == 0
		if f.checkLane(ln); taken || l.target == nil {
			f.withdraw(d, s)
			return 0, false
		}
	case l.target == nil:
		return 0, false
	case ln.blockedIn != pass && f.room(ln) > 0:
		strikes := ln.strikes
		o := f.sendTo(ln, d.buffer, &d.about)
		d.Err = cmp.Or(d.Err, o.Err)
		if o.Reached == 0 {
			return 0, false
		}
		if l.kind != link.Rendezvous {
			f.reached(d, l)
			return 0, false
		}
		ln.strikes = strikes // room in a rendezvous is no sign of its subscriber
		if impatient {       // it keeps the sample, as a queue of one would
			ln.unread = 1
			f.reached(d, l)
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
	if !s.offered || f.withdraw(d, s) {
		ln.strikes, ln.unread = ln.strikes+1, ln.out.Len()
		d.missed = append(d.missed, l)
	}
	return 0, false
}

func (f *Fanout) reached(d *Delivery, l *Link) {
	if d.reach(l); l.group != nil {
		f.markGiven(l.group, d.buffer)
	}
}

// withdraw ends an offer and reports whether it came back. If the subscriber
// took it first, that is a delivery.
func (f *Fanout) withdraw(d *Delivery, s *stop) bool {
	ln, l := s.lane, s.lane.link
	s.offered, ln.offered = false, false
	var skipped uint32
	if ln.out.Len() > 0 {
		skipped = ln.out.Ring.At(0).Skipped
	}
	withdrawn := !l.cut && ln.out.Ring.Keep(0) > 0
	switch f.checkLane(ln); {
	case l.cut:
		d.Err = f.indeterminate(l)
		return false
	case withdrawn:
		if fault.Enabled {
			fault.At("publish/withdrawn")
		}
		l.skipped += uint64(skipped)
		l.sender.Signal()
	default:
		ln.strikes = 0
		f.reached(d, l)
	}
	return withdrawn
}

// Abandon stops waiting for a delivery, and gives its error a cause, if any.
func (f *Fanout) Abandon(d *Delivery, cause error) {
	at := slices.Index(f.pending, d)
	f.pending = slices.Delete(f.pending, at, at+1)
	var full *Link
	for _, s := range d.stops {
		if s.queue.waiting--; s.offered && !f.withdraw(d, &s) {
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
		f.complete(d)
		return
	}
	if full.full == nil {
		full.full = fmt.Errorf("%w: key %q: %s has no room; have it receive sooner, or give it a larger FIFO or a Ring",
			errs.ErrFull, f.config.Key, full.who)
	}
	err := full.full
	if cause != nil {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	switch {
	case d.Err != nil:
		d.Err = errors.Join(d.Err, err)
		f.complete(d)
	case d.Reached > 0:
		d.Err = fmt.Errorf("%w, to %d: %w", errs.ErrPartial, d.Reached, err)
		f.complete(d)
	default:
		d.Err, d.Refused, d.Full = err, true, full
		f.unnumber(d, f.pending[at:])
		f.Release(d.buffer)
		d.finish()
	}
}

// unnumber gives a failed delivery's number to the next, unless someone has
// already seen a later one.
func (f *Fanout) unnumber(d *Delivery, later []*Delivery) {
	if f.sequence-d.about.sequence != uint64(len(later)) || slices.ContainsFunc(later, (*Delivery).exposed) {
		f.wasted++
		return
	}
	f.sequence--
	for _, other := range later {
		other.about.sequence--
	}
}

func (d *Delivery) exposed() bool {
	return d.Reached > 0 || d.Err != nil || slices.ContainsFunc(d.stops, func(s stop) bool { return s.offered })
}

func (f *Fanout) complete(d *Delivery) {
	f.publishedBytes += uint64(d.buffer.Len())
	for _, l := range d.missed {
		if l.sender != nil && l.target != nil {
			l.skip()
		}
		if l.group == nil {
			continue
		}
		f.number(d.buffer, &d.about)
		if l.sender != nil {
			f.overflow(l.group, d.buffer)
		} else {
			f.lose(l.group, d.buffer, NoMember)
			f.reportDrops()
		}
	}
	f.remember(d.buffer, d.about)
	f.Release(d.buffer)
	d.finish()
}

func (d *Delivery) finish() {
	d.Done, d.missed = true, d.missed[:0]
	d.Signal <- struct{}{}
}

func (l *Link) skip() {
	l.skipped++
	if fault.Enabled {
		fault.At("publish/skipping")
	}
	l.sender.Skip()
}

func (f *Fanout) indeterminate(l *Link) error {
	return fmt.Errorf("%w: key %q: %s corrupted its lane and was cut off; it may have the sample",
		errs.ErrIndeterminate, f.config.Key, l.who)
}
