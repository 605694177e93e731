package fanin

import (
	"math"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/release"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Status says why Claim took nothing.
type Status uint8

// The statuses.
const (
	OK           Status = iota
	Behind              // catch up with any news or flags, and try again
	Empty               // nothing waits
	AtEnd               // an end waits to be reported
	Disconnected        // drained to the last sample
	HoldsTooMany        // MaxHeld
	HoldsTooMuch        // three quarters of a pool
)

// minHeld is how many samples a subscriber may hold of a pool, however large they are.
const minHeld = 2

// Claim takes the next sample, and with it up to limit-1 that share its descriptor.
func (q *Queue) Claim(limit int) (*Held, Status) {
	ln := q.solo
	if ln == nil {
		if ln = q.pick(); ln == nil || len(q.ends) > 0 {
			return nil, q.idle()
		} else if alias.Enabled {
			limit = 1
		}
	}

	// Whoever answers large samples is kept busy by a harvest after each, and may
	// first look when the next is there already.
	if ln.guess.large() {
		ln.guess.anticipate(ln.link.pool)
	}
	// left counts the descriptor's samples that are still in the lane.
	var (
		from *link.Descriptor
		left int
	)
	if ln.in.FIFO != nil {
		from, left = ln.in.FIFO.Front()
	} else if from = ln.in.Ring.Front(); from != nil {
		left = 1
	}
	// After the lanes: a link or a lane that is not attached yet could hold
	// something earlier than what was just seen.
	if p := q.config.Point; !p.Quiet(q.Seen) && p.Behind(q.Seen) {
		return nil, Behind
	}
	if left <= 0 {
		if ln != q.solo || q.held >= q.config.MaxHeld {
			return nil, q.vanished(ln)
		}
		if !ln.guess.large() {
			ln.guess.anticipate(ln.link.pool)
		}
		return nil, Empty
	}

	h := q.spare
	if h == nil {
		h = q.newHeld()
	}
	h.descriptor = *from // the publisher can change the original at any time
	d, l := &h.descriptor, ln.link
	if fault.Enabled {
		fault.At("take/copied")
	}
	n := 1
	if left*int(d.Count) != 1 || d.EnvelopeSize != 0 && d.Envelope != 0 || q.held >= q.config.MaxHeld || l.heldPayload+int(d.Footprint) > l.maxPayload {
		var status Status
		if n, status = q.portion(ln, d, left, limit); status != OK {
			return nil, status
		}
	}
	if ln.in.FIFO != nil {
		ln.in.FIFO.TakeQuietly(n)
	} else if !ln.in.Ring.Take(n) {
		return nil, q.vanished(ln)
	}
	if fault.Enabled {
		fault.At("take/claimed")
	}
	l.receiver.Signal()
	if fault.Enabled {
		fault.At("take/signalled")
	}

	units, start := n*int(d.Footprint), int(d.Offset)*link.Unit
	if d.Size > uint64(d.Footprint)*link.Unit || start+units*link.Unit > len(l.pool) {
		q.missed++
		q.CutOff(l, link.ErrCorrupt)
		return nil, Behind
	}
	q.spare = h.nextSpare
	if h.Topic != ln.plain {
		h.Topic, h.Attachment, h.lane, h.pool = ln.plain, nil, ln, l.pool
	}
	h.Count, h.owed = n, n
	h.Missed, l.unreported = l.unreported+uint64(d.Skipped), 0
	release.Store64(&h.live, ^uint64(0)>>(uint(-n)%64))
	q.held += n
	l.held += n
	l.heldPayload += units
	ln.guess.offset, ln.guess.footprint = d.Offset, d.Footprint
	if d.EnvelopeSize != 0 && !q.open(h) {
		return nil, Behind
	}
	if ln != q.solo {
		if !l.retired {
			q.took(ln, n)
		}
		if alias.Enabled {
			h = q.exchange(h)
		}
	}
	return h, OK
}

// vanished follows a look at a lane that did not have what it seemed to, or that
// has nothing for a subscriber at its limit.
func (q *Queue) vanished(ln *Lane) Status {
	if ln != q.solo {
		q.took(ln, 0)
		return Behind
	}
	found := ln.in.Peek(&ln.head)
	if q.countEvicted(ln); found {
		return Behind
	}
	if ln.in.Corrupt() {
		q.CutOff(ln.link, link.ErrCorrupt)
		return Behind
	}
	return q.idle()
}

func (q *Queue) idle() Status {
	switch {
	case q.config.Point.Behind(q.Seen):
		return Behind
	case len(q.ends) > 0:
		return AtEnd
	case q.draining:
		return Disconnected
	case q.held >= q.config.MaxHeld:
		return HoldsTooMany
	}
	return Empty
}

// portion moves a descriptor on to its first unread sample, and returns how many
// to take from there within the limits.
func (q *Queue) portion(ln *Lane, d *link.Descriptor, left, limit int) (int, Status) {
	l := ln.link
	if ln.in.Ring != nil {
		left = d.Samples()
	}
	done := d.Samples() - left
	if left < 1 || done < 0 || d.Samples() > link.MaxBatch {
		d.Size = math.MaxUint64 // fails the bounds, unless it proves to be a ring's torn copy
		return 1, OK
	}
	if done > 0 {
		d.Sequence, d.Token, d.Skipped = d.Sequence+uint64(done), d.Token+link.Token(done), 0
		d.Offset += uint32(done) * d.Footprint
	}
	n := min(left, limit)
	fit := (l.maxPayload - l.heldPayload) / max(int(d.Footprint), 1)
	if d.EnvelopeSize != 0 && d.Envelope != 0 {
		fit = min(fit, (l.maxEnvelopes-l.heldEnvelopes)/int(d.EnvelopeSize))
	}
	fit = max(fit, minHeld-l.held)
	switch {
	case q.held >= q.config.MaxHeld:
		return 0, HoldsTooMany
	case fit > 0:
		return min(n, fit, q.config.MaxHeld-q.held), OK
	}
	if ln.in.Ring != nil { // the sample that does not fit may have been evicted
		before := ln.in.Ring.Missed()
		if ln.in.Len(); ln.in.Ring.Missed() != before {
			return 0, q.vanished(ln)
		}
	}
	q.limiting = l
	return 0, HoldsTooMuch
}

// Pending returns what Claim would say to a subscriber that holds nothing.
func (q *Queue) Pending() Status {
	ln := q.pick()
	if ln != nil && ln == q.solo {
		found := ln.in.Peek(&ln.head)
		if q.countEvicted(ln); !found {
			ln = nil
		}
	}
	switch status := q.idle(); {
	case status != Empty && status != HoldsTooMany:
		return status
	case ln != nil:
		return OK
	}
	return Empty
}

// Limiting returns the publisher whose pool made Claim say HoldsTooMuch, and
// the bytes held of it.
func (q *Queue) Limiting() (hello *link.Hello, bytes int) {
	l := q.limiting
	return &l.receiver.Hello, (l.heldPayload + l.heldEnvelopes) * link.Unit
}
