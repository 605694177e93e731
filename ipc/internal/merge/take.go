package merge

import (
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
)

// Status says why Claim took nothing.
type Status uint8

// The statuses.
const (
	OK           Status = iota
	Behind              // there is news or a flag: catch up and try again
	Empty               // nothing waits
	AtEnd               // an end waits to be reported
	Disconnected        // drained to the last sample
	HoldsTooMany        // MaxHeld
	HoldsTooMuch        // three quarters of a pool
)

// minHeld is how many samples a subscriber may hold of a pool, however large they are.
const minHeld = 2

// Claim takes up to limit samples, at most [lane.MaxBatch], from one lane. The
// caller must then call Sample for each in turn. With a limit of zero it takes
// nothing, and says OK if a sample waits.
func (q *Queue) Claim(limit int) (int, Status) {
	for {
		ln, n := q.solo, 0
		if ln == nil {
			if ln = q.pick(); q.solo != nil {
				continue
			} else if ln != nil {
				q.descriptors[0], n = ln.head[0], 1
			}
		} else {
			n = ln.in.Peek(q.descriptors[:max(limit, 1)])
		}
		// After the lanes: a link or a lane that is not attached yet could
		// hold something earlier than what was just seen.
		if !q.config.Point.Quiet(q.Seen) && q.config.Point.Behind(q.Seen) {
			return 0, Behind
		}
		if n == 0 || limit == 0 || len(q.ends) > 0 {
			return 0, q.idleStatus(n, limit)
		}
		if n = min(n, q.config.MaxHeld-q.held); n == 0 {
			return 0, HoldsTooMany
		}
		q.claimed = ln
		if n = ln.link.admit(q.descriptors[:n]); n == 0 {
			return 0, HoldsTooMuch
		}
		if q.take(ln, n) {
			return n, OK
		}
	}
}

func (q *Queue) idleStatus(waiting, limit int) Status {
	switch {
	case len(q.ends) > 0:
		return AtEnd
	case waiting > 0:
		return OK
	case q.draining:
		return Disconnected
	case q.held >= q.config.MaxHeld && limit > 0:
		return HoldsTooMany
	}
	return Empty
}

// admit returns how many of the samples fit under the limit on a link's pool.
func (l *Link) admit(descriptors []lane.Descriptor) int {
	payload, envelopes := l.heldPayload, l.heldEnvelopes
	for i := range descriptors {
		payload += int(descriptors[i].Footprint)
		envelopes += int(descriptors[i].EnvelopeSize)
		if (payload > l.maxPayload || envelopes > l.maxEnvelopes) && l.held+i >= minHeld {
			return i
		}
	}
	return len(descriptors)
}

func (q *Queue) take(ln *Lane, n int) bool {
	l := ln.link
	if !ln.in.Take(n) {
		if ln != q.solo {
			q.took(ln, 0)
		}
		return false
	}
	l.receiver.Signal()
	q.countEvicted(ln)
	units := uint64(len(l.receiver.Pool) / lane.Unit)
	for i := range n {
		d := &q.descriptors[i]
		if d.Size > uint64(d.Footprint)*lane.Unit || uint64(d.Offset)+uint64(d.Footprint) > units ||
			d.EnvelopeSize != 0 && uint64(d.Envelope)+uint64(d.EnvelopeSize) > units {
			q.missed += uint64(n)
			q.CutOff(l, lane.ErrCorrupt)
			return false
		}
	}
	q.received += uint64(n)
	q.held += n
	l.held += n
	q.unreported, l.unreported = l.unreported, 0 // before a look at the lane finds later losses
	if ln != q.solo {
		q.took(ln, n)
	}
	return true
}

// Limiting returns the publisher whose pool made Claim say HoldsTooMuch, and
// the bytes held of it.
func (q *Queue) Limiting() (hello *lane.Hello, bytes int) {
	l := q.claimed.link
	return &l.receiver.Hello, (l.heldPayload + l.heldEnvelopes) * lane.Unit
}
