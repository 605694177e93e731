package merge

import (
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
)

// Held is one handle on a sample. Its exported fields belong to the handle's
// user, without the gate, while Generation is the one that the user was given.
type Held struct {
	Generation uint64
	Payload    []byte
	Attachment []byte
	Missed     uint64
	Time       int64
	Queue      *Queue

	lane                *Lane
	token               lane.Token
	footprint, envelope uint32
	handles             int32 // on the original
	original            *Held // nil on the original
	nextSpare           *Held
}

func (q *Queue) newHeld() *Held {
	h := q.spare
	if h == nil {
		return &Held{Queue: q}
	}
	q.spare = h.nextSpare
	return h
}

// Sample returns the ith of the samples just claimed.
func (q *Queue) Sample(i int) (h *Held, topic *Topic, sequence uint64) {
	d, ln := &q.descriptors[i], q.claimed
	l := ln.link
	h = q.newHeld()
	h.Payload = l.receiver.Pool[int(d.Offset)*lane.Unit:][:d.Size:d.Size]
	h.Missed, q.unreported = q.unreported+uint64(d.Skipped), 0
	h.Time, h.lane, h.token, h.handles = d.Time, ln, d.Token, 1
	h.footprint, h.envelope = d.Footprint, d.EnvelopeSize
	l.heldPayload += int(d.Footprint)
	topic, h.Attachment = ln.plain, nil
	if d.EnvelopeSize != 0 {
		l.heldEnvelopes += int(d.EnvelopeSize)
		topic, h.Attachment = q.open(ln, l.receiver.Pool[int(d.Envelope)*lane.Unit:][:int(d.EnvelopeSize)*lane.Unit])
	}
	return h, topic, d.Sequence
}

// Retain returns a second handle.
func (q *Queue) Retain(h *Held) *Held {
	second := q.newHeld()
	second.Payload, second.Attachment, second.Missed, second.Time = h.Payload, h.Attachment, h.Missed, h.Time
	if second.original = h.original; h.original == nil {
		second.original = h
	}
	second.original.handles++
	return second
}

// Release ends a handle. Flush must follow before the gate is left.
func (q *Queue) Release(h *Held) {
	h.Generation++
	if second := h; second.original != nil {
		h, second.original = second.original, nil
		second.nextSpare, q.spare = q.spare, second
	}
	if h.handles--; h.handles > 0 {
		return
	}
	ln := h.lane
	q.giveBack(ln, h.token) // first: while it flushes another lane, this link must stay mapped
	l := ln.link
	l.heldPayload -= int(h.footprint)
	l.heldEnvelopes -= int(h.envelope)
	l.held--
	q.held--
	h.nextSpare, q.spare = q.spare, h
}

func (q *Queue) giveBack(ln *Lane, token lane.Token) {
	if q.returning != ln {
		q.Flush()
		q.returning = ln
	}
	if slot := ln.in.Returns.Stage(); slot != nil {
		*slot = token
	} else {
		q.overflowed = true // an honest publisher leaves room for all that it lends
	}
}

// Flush hands released samples back to their publisher.
func (q *Queue) Flush() {
	ln := q.returning
	if ln == nil {
		return
	}
	q.returning = nil
	l := ln.link
	err := ln.in.Returns.Commit()
	l.receiver.Signal()
	switch {
	case l.retired && l.held == 0:
		l.receiver.Close()
	case err != nil || q.overflowed:
		q.CutOff(l, lane.ErrCorrupt)
	}
	q.overflowed = false
}
