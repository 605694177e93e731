package fanout

import (
	"errors"
	"math"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
	"github.com/samepage-ipc/samepage/pool"
)

// Message is what the samples of one call have in common.
type Message struct {
	Route    []*Lane
	Envelope *pool.Buffer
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
		if f.pinsHalf(l) {
			if f.harvestLink(l); f.pinsHalf(l) {
				return 0
			}
		}
		return 1
	case l.kind == lane.FIFO && ln.waiting == 0:
		ln.credit = room
	}
	return room
}

func (f *Fanout) pinsHalf(l *Link) bool {
	return 2*l.bytes >= f.payloads.Size() || 2*l.envelopeBytes >= f.envelopes.Size()
}

// Send publishes at most [lane.MaxBatch] samples for which there is Room, and
// takes over the caller's reference to each.
func (f *Fanout) Send(buffers []*pool.Buffer, m *Message) (o Outcome) {
	for _, b := range buffers {
		f.number(b, m)
	}
	var order int64
	for _, ln := range m.Route {
		if order == 0 {
			order = ln.link.order()
		}
		f.push(ln, buffers, order, &o)
	}
	for _, b := range buffers {
		f.conclude(b)
	}
	return o
}

// order returns what places a sample among those of other links.
func (l *Link) order() int64 {
	if l.sender.Solo() {
		return 0
	}
	return clock.Machine()
}

func (f *Fanout) number(b *pool.Buffer, m *Message) {
	for int(b.ID()) >= len(f.samples) {
		f.samples = append(f.samples, sample{})
	}
	f.sequence++
	s := &f.samples[b.ID()]
	s.sequence, s.priority, s.time = f.sequence, m.Priority, 0
	if m.Envelope != nil {
		m.Envelope.Retain()
		s.envelope = m.Envelope
	}
	if f.config.Timestamps || f.config.History > 0 { // a late subscriber may ask
		s.time = time.Now().UnixNano()
	}
}

// push commits samples to a lane that has room for them.
func (f *Fanout) push(ln *Lane, buffers []*pool.Buffer, order int64, o *Outcome) {
	l := ln.link
	if l.target == nil {
		return
	}
	for _, b := range buffers {
		d := ln.out.Stage()
		if d == nil { // a lane's room does not shrink by itself
			f.cutOff(l)
			return
		}
		s := &f.samples[b.ID()]
		var stamp int64
		if l.timestamps {
			if s.time == 0 {
				s.time = time.Now().UnixNano()
			}
			stamp = s.time
		}
		skipped := min(l.skipped, math.MaxUint32)
		l.skipped -= skipped
		d.Sequence, d.Order, d.Time, d.Size = s.sequence, order, stamp, uint64(b.Len())
		d.Offset, d.Footprint = uint32(b.Offset()/lane.Unit), uint32(b.Footprint()/lane.Unit)
		d.Token, d.Skipped, d.EnvelopeSize = b.ID(), uint32(skipped), 0
		if e := s.envelope; e != nil {
			d.Envelope = uint32((wholePages(f.payloads.Size()) + e.Offset()) / lane.Unit)
			d.EnvelopeSize = uint32(e.Footprint() / lane.Unit)
			l.envelopeBytes += e.Footprint()
		}
		l.charge(b)
	}
	ln.credit = max(ln.credit-len(buffers), 0)
	if err := ln.out.Commit(); err != nil {
		f.refused(l, buffers, err, o)
		return
	}
	l.sender.Signal()
	ln.strikes = 0
	o.Reached++
}

func (f *Fanout) refused(l *Link, buffers []*pool.Buffer, err error, o *Outcome) {
	if errors.Is(err, lane.ErrCursor) {
		f.cutOff(l)
		o.Err = f.indeterminate(l)
		return
	}
	// The subscriber has drained the lane and sealed it.
	f.retire(l)
	for _, b := range buffers {
		f.settle(l, b.ID())
	}
}

// conclude ends a sample's publication.
func (f *Fanout) conclude(b *pool.Buffer) {
	if f.config.History > 0 {
		f.remember(b)
	}
	f.sent(b)
	f.Release(b)
}
