package fanout

import (
	"errors"
	"math"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
	"github.com/samepage-ipc/samepage/pool"
)

// Message is what the samples of one call have in common.
type Message struct {
	Route    []*Lane
	Envelope pool.Buffers
	Priority int
}

// Outcome is how a sample fared.
type Outcome struct {
	Reached int
	Err     error
	Refused bool // it was neither published nor numbered
}

// Room returns how many samples, up to n, every lane of a route takes at once.
func (f *Fanout) Room(route []*Lane, n int) int {
	for _, ln := range route {
		if ln.credit < n {
			if ln.waiting > 0 || ln.link.kind == lane.Rendezvous {
				return 0
			}
			n = min(n, f.room(ln))
		}
	}
	return n
}

// room returns how many samples a lane takes now, and grants it as credit where
// only the subscriber's reading could change it.
func (f *Fanout) room(ln *Lane) int {
	l := ln.link
	if l.kind == lane.Ring {
		ln.credit = math.MaxInt
		return ln.credit
	}
	room := max(l.capacity-ln.out.Len(), 0)
	switch {
	case room == 0:
		f.checkLane(ln)
	case l.patience >= 0:
		// A queue that may be skipped must not make the publisher wait for memory instead.
		if f.pinsItsShare(l) {
			if f.harvestLink(l); f.pinsItsShare(l) {
				return 0
			}
		}
		return 1
	case l.kind == lane.FIFO && ln.waiting == 0:
		ln.credit = room
	}
	return room
}

// pinsItsShare reports whether a link pins as much as such links leave between
// them: half the pool if it is alone, and never all of it however many there are.
func (f *Fanout) pinsItsShare(l *Link) bool {
	left := f.payloads.Size() - min(f.bounded, f.payloads.InUse())
	return l.bytes > 0 && (l.bytes >= left || l.envelopeBytes >= f.envelopes.Size()-f.envelopes.InUse())
}

// Send publishes samples for which there is Room, and takes over the caller's
// reference to each.
func (f *Fanout) Send(b pool.Buffers, m *Message) (o Outcome) {
	about := facts{sequence: f.sequence + 1, priority: m.Priority}
	f.sequence += uint64(b.Count())
	if m.Envelope.Count() != 0 || f.timed {
		f.annotate(b, m, &about)
	}
	route, footprint := m.Route, b.Footprint()
	if f.config.History > 0 {
		f.remember(b, about)
	}
	if len(route) == 0 {
		f.Release(b)
	}
	var order int64
	for i, ln := range route {
		if i < len(route)-1 { // the last lane gets the caller's
			b.Retain()
		}
		if order == 0 {
			order = ln.link.order()
		}
		f.push(ln, b, &about, order, &o)
	}
	f.sent(footprint, b.Count(), b.Len())
	return o
}

// order returns what places a sample among those of other links.
func (l *Link) order() int64 {
	if l.sender.Solo() {
		return 0
	}
	return clock.Machine()
}

func (f *Fanout) annotate(b pool.Buffers, m *Message, about *facts) {
	if f.timed {
		about.time = time.Now().UnixNano()
	}
	if about.envelope = m.Envelope; m.Envelope.Count() != 0 {
		for i := range b.Count() {
			m.Envelope.Retain()
			f.note(b.At(i).ID()).envelope = m.Envelope
			f.enveloped++
		}
	}
}

// push commits samples to a lane that has room for them, and takes over one
// reference to each.
func (f *Fanout) push(ln *Lane, b pool.Buffers, about *facts, order int64, o *Outcome) {
	l, count := ln.link, b.Count()
	var d *lane.Descriptor
	if l.target == nil {
		f.Release(b)
		return
	} else if ln.out.FIFO != nil {
		d = ln.out.FIFO.Stage()
	} else {
		d = ln.out.Ring.Stage()
	}
	if d == nil { // a lane's room does not shrink by itself
		f.cutOff(l)
		f.Release(b)
		return
	}
	d.Sequence, d.Order, d.Time, d.Size = about.sequence, order, 0, uint64(b.Len())
	d.Offset, d.Footprint = uint32(uint(b.Offset())/lane.Unit), uint32(uint(b.Footprint())/lane.Unit)
	d.EnvelopeSize, d.Count, d.Token, d.Skipped = 0, uint16(count), b.ID(), 0
	if l.timestamps || l.skipped != 0 || about.envelope.Count() != 0 {
		f.describe(d, l, about, count)
	}
	if count > 1 {
		extend(ln, d, count)
	}
	f.charge(l, b)

	if fault.Enabled {
		fault.At("publish/charged")
	}
	var err error
	if ln.out.FIFO != nil {
		err = ln.out.FIFO.Commit()
	} else {
		err = ln.out.Ring.Commit()
	}
	ln.credit = max(ln.credit-count, 0)
	if err != nil {
		f.refused(l, b, err, o)
		return
	}
	if fault.Enabled {
		fault.At("publish/committed")
	}
	l.sender.Signal()
	if fault.Enabled {
		fault.At("publish/signalled")
	}
	ln.strikes = 0
	o.Reached++
}

// describe fills in what most descriptors lack.
func (f *Fanout) describe(d *lane.Descriptor, l *Link, about *facts, count int) {
	if l.timestamps {
		if about.time == 0 {
			about.time = time.Now().UnixNano()
		}
		d.Time = about.time
	}
	skipped := min(l.skipped, math.MaxUint32)
	l.skipped -= skipped
	d.Skipped = uint32(skipped)
	if e := about.envelope; e.Count() != 0 {
		d.Envelope = uint32((wholePages(f.payloads.Size()) + e.Offset()) / lane.Unit)
		d.EnvelopeSize = uint16(e.Footprint() / lane.Unit)
		l.envelopeBytes += e.Footprint() * count
	}
}

// extend gives the rest of a staged descriptor's samples their places.
func extend(ln *Lane, first *lane.Descriptor, count int) {
	if ln.out.FIFO != nil {
		ln.out.FIFO.Repeat(count - 1)
		return
	}
	d := *first
	for d.Skipped = 0; count > 1; count-- {
		d.Sequence++
		d.Offset += d.Footprint
		d.Token++
		d.Count--
		*ln.out.Ring.Stage() = d
	}
}

func (f *Fanout) refused(l *Link, b pool.Buffers, err error, o *Outcome) {
	if errors.Is(err, lane.ErrCursor) {
		f.cutOff(l)
		o.Err = f.indeterminate(l)
		return
	}
	// The subscriber has drained the lane and sealed it.
	f.retire(l)
	f.settle(l, b.ID(), b.Count())
}

// pushOne is push for a sample that the caller goes on holding.
func (f *Fanout) pushOne(ln *Lane, b pool.Buffers, about *facts, o *Outcome) {
	b.Retain()
	f.push(ln, b, about, ln.link.order(), o)
	f.sent(b.Footprint(), 1, 0) // its bytes count once, when its delivery completes
}
