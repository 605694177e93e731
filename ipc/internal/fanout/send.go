package fanout

import (
	"errors"
	"math"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/fault"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// Message is what the samples of one call have in common.
type Message struct {
	Route []*Lane
	facts
	numbered bool // the samples have been through Send or Begin
}

// Outcome is how a sample fared.
type Outcome struct {
	Reached int
	Err     error
	Refused bool // it was neither published nor numbered
	Counted bool // the CountGroup is among those reached
}

// reach counts a link that has been given a sample.
func (o *Outcome) reach(l *Link) {
	o.Reached++
	o.Counted = o.Counted || l.counted
}

// Room returns how many samples, up to n, every lane of a route takes at once.
func (f *Fanout) Room(route []*Lane, n int) int {
	for _, ln := range route {
		if ln.credit < n {
			if ln.waiting > 0 || ln.link.kind == link.Rendezvous {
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
	if l.kind == link.Ring {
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
	case l.kind == link.FIFO && ln.waiting == 0:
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
	if !m.numbered {
		m.sequence, m.time = f.sequence+1, 0
		f.sequence += uint64(b.Count())
		f.publishedBytes += uint64(b.Len() * b.Count())
		if m.Envelope.Count() != 0 || f.timed {
			f.annotate(b, m)
			f.remember(b, m.facts)
		}
	}
	// A subscriber is waiting for the commit, so all that can follow it does.
	var order int64
	footprint, given := b.Footprint(), false
	for i, ln := range m.Route {
		var (
			d   *link.Descriptor
			err error
		)
		l := ln.link
		if l.target == nil {
			continue
		} else if ln.out.FIFO == nil {
			d = ln.out.Ring.Stage()
		} else if d = ln.out.FIFO.Stage(); d == nil { // a lane's room does not shrink by itself
			f.cutOff(l)
			continue
		}
		if !l.sender.Solo() && order == 0 {
			order = clock.Machine()
		}
		d.Sequence, d.Order, d.Time, d.Size = m.sequence, order, 0, uint64(b.Len())
		d.Offset, d.Footprint = uint32(uint(b.Offset())/link.Unit), uint32(uint(b.Footprint())/link.Unit)
		d.EnvelopeSize, d.Count, d.Token, d.Skipped = 0, 1, b.ID(), 0
		if l.detailed || l.skipped != 0 || m.Envelope.Count()|m.mirrored != 0 {
			f.describe(d, l, m, b.Count())
		}
		given = i == len(m.Route)-1 // the last lane gets the caller's references
		if b.Count() > 1 {
			extend(ln, d, b.Count())
			f.charge(l, b, given) // a ring's commit may evict some of these very samples
		}
		if fault.Enabled {
			fault.At("publish/staged")
		}
		if ln.out.FIFO != nil {
			err = ln.out.FIFO.Commit()
		} else {
			err = ln.out.Ring.Commit()
		}
		if fault.Enabled {
			fault.At("publish/committed")
		}
		l.sender.Signal()
		if fault.Enabled {
			fault.At("publish/signalled")
		}
		if b.Count() == 1 {
			f.charge(l, b, given)
		}
		if ln.credit, ln.strikes = max(ln.credit-b.Count(), 0), 0; err != nil {
			f.refused(l, b, m, err, &o)
		} else if l.group == nil {
			o.Reached++
		} else {
			o.reach(l)
			if l.kind != link.Rendezvous { // an offer may yet be withdrawn
				f.markGiven(l.group, b)
			}
		}
	}
	if !given {
		f.Release(b)
	}
	f.sent(footprint, b.Count())
	return o
}

func (f *Fanout) annotate(b pool.Buffers, m *Message) {
	if f.timed {
		m.time = time.Now().UnixNano()
	}
	for i := 0; i < b.Count() && m.Envelope.Count() != 0; i++ {
		m.Envelope.Retain()
		f.note(b.At(i).ID()).Envelope = m.Envelope
		f.enveloped++
	}
}

// describe fills in what most descriptors lack.
func (f *Fanout) describe(d *link.Descriptor, l *Link, m *Message, count int) {
	if l.timestamps {
		if m.time == 0 {
			m.time = time.Now().UnixNano()
		}
		d.Time = m.time
	}
	d.Count |= l.marks
	skipped := min(l.skipped, math.MaxUint32)
	l.skipped -= skipped
	d.Skipped = uint32(skipped)
	if m.mirrored != 0 {
		d.Envelope, d.EnvelopeSize = 0, uint16(uint(m.mirrored+link.Unit-1)/link.Unit)
	} else if e := m.Envelope; e.Count() != 0 {
		d.Envelope = uint32((wholePages(f.payloads.Size()) + e.Offset()) / link.Unit)
		d.EnvelopeSize = uint16(e.Footprint() / link.Unit)
		l.envelopeBytes += e.Footprint() * count
	}
}

// extend gives the rest of a staged descriptor's samples their places.
func extend(ln *Lane, first *link.Descriptor, count int) {
	first.Count = uint16(count)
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

func (f *Fanout) refused(l *Link, b pool.Buffers, m *Message, err error, o *Outcome) {
	if errors.Is(err, link.ErrCursor) {
		f.cutOff(l)
		o.Err = f.indeterminate(l)
		return
	}
	// The subscriber has drained the lane and sealed it.
	f.part(l)
	if g := l.group; g != nil && !m.numbered && f.awaits(g, string(f.keyOf(b))) { // sendTo's callers try another themselves
		f.adopt(g, b, 0)
		o.reach(l)
	}
	f.settle(l, b.ID(), b.Count())
}

// sendTo gives one more lane a sample that is numbered, and that the caller goes on holding.
func (f *Fanout) sendTo(ln *Lane, b pool.Buffers, about *facts) Outcome {
	b.Retain()
	ln.link.given++
	m := Message{Route: ln.alone[:], facts: *about, numbered: true}
	o := f.Send(b, &m)
	about.time = m.time
	return o
}
