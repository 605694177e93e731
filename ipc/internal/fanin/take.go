package fanin

import (
	"math/bits"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/internal/slab"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Status says why nothing was taken.
type Status uint8

// The statuses.
const (
	OK           Status = iota
	Behind              // catch up with any news or flags, and call Take
	Empty               // nothing waits
	AtEnd               // an end waits to be reported
	Disconnected        // drained to the last sample
	HoldsTooMany        // MaxHeld
	HoldsTooMuch        // three quarters of a pool
	Unmappable          // what comes next, or might, cannot be mapped
)

// minHeld is how many samples a subscriber may hold of a pool, however large they are.
const minHeld = 2

// Bare is the quick path of [Queue.Take] for a solo lane that has nothing.
func (q *Queue) Bare() bool { return q.SoloIsBare() && q.Idle() }

// SoloIsBare is the first half of Bare.
func (q *Queue) SoloIsBare() bool { return q.solo != nil && q.solo.in.Empty() }

// Idle follows a look that found nothing in the lane last taken from, and reports whether
// Take would say Empty for that reason alone. It starts to fetch the next payload, whose
// cache line then crosses over together with its entry instead of after it.
func (q *Queue) Idle() bool {
	ln := q.solo
	if ln == nil || !q.waiter.UpToDate(q.Seen) {
		return false
	}
	if h := q.Cursor.held; h != nil && !ln.guess.large() {
		prefetch.ForRead(unsafe.Add(h.base, (q.Cursor.last.FirstUnit()+q.Cursor.last.Units())*h.stride))
	} else {
		ln.anticipateRun()
	}
	held := q.held
	if h := q.Cursor.held; h != nil {
		held += bits.OnesCount64(h.live)
	}
	return held < q.config.MaxHeld
}

// Take takes the next sample.
func (q *Queue) Take() (Sample, Status) {
	q.closeRun()
	ln := q.pick()
	if ln == nil || len(q.ends) > 0 {
		return Sample{}, q.idle()
	}
	if ln == q.solo && !ln.in.PeekFast(&ln.head) && !q.lookAtSolo() {
		return Sample{}, q.idle()
	}
	// After the lanes: a link or a lane that is not attached yet could hold
	// something earlier than what was just seen.
	if !q.waiter.UpToDate(q.Seen) && q.waiter.Behind(q.Seen) {
		return Sample{}, Behind
	}
	if fault.Enabled {
		fault.At("take/copied")
	}
	e, header, l := ln.head.Entry, &ln.head.Run, ln.link
	stride := uint64(header.Stride) * link.Unit
	start, footprint := header.Offset+e.FirstUnit()*stride, e.Units()*stride
	if l.held >= minHeld || q.held >= q.config.MaxHeld {
		if status := q.checkLimits(ln, footprint); status != OK {
			return Sample{}, status
		}
	}
	if q.Obstructed() && header.Ticket >= q.obstacle.Since {
		return Sample{}, q.obstructed()
	}
	size := header.Size + e.Size()
	end, mayRun := start+size+1, header.Flags&link.FlagSingle == 0 && stride <= link.MaxEntrySize
	if mayRun {
		end = max(end, runEnd(header))
	}
	if _, doubt := recent(ln.topics.byNumber, e.Topic()); doubt != 0 || header.EnvelopeSize != 0 || end > uint64(len(l.pool)) {
		if !q.mapHead(ln, start, size, mayRun) {
			return Sample{}, q.unlessEvicted(ln, Unmappable)
		}
	}
	// Only a take that succeeds proves the head whole, so it is judged afterwards.
	if !ln.in.Take(1) {
		q.closeWindows()
		q.took(ln, 0)
		return Sample{}, Behind
	}
	if fault.Enabled {
		fault.At("take/claimed")
	}
	if l.receiver.SignalDue() {
		l.receiver.Signal()
	}
	if fault.Enabled {
		fault.At("take/signalled")
	}
	q.prioritize(ln)
	var attachment []byte
	topic, doubt := recent(ln.topics.byNumber, e.Topic())
	if doubt != 0 || header.EnvelopeSize != 0 {
		topic, attachment = q.unwrap(ln)
	}
	payload := q.slice(l, start, size+1) // so that even an empty one has an address
	if topic == nil || size > footprint || max(header.Offset, header.Size) > slab.MaxArenaBytes*2 || payload == nil {
		q.closeWindows()
		q.missed++
		q.CutOff(l, link.ErrCorrupt)
		return Sample{}, Behind
	}
	h := q.hold(ln, attachment)
	if q.windows == nil {
		h.base = unsafe.Pointer(&l.pool[header.Offset])
	} else {
		h.base, h.stride, h.windowBytes = unsafe.Pointer(&payload[0]), 0, footprint
		h.windows, q.windows = q.windows, nil
	}
	s := Sample{h, h.tag(e), topic, header.Sequence + e.Index()}
	q.last = ln
	ln.guess.follow(start, footprint)
	if header.Flags&link.FlagSingle == 0 && !alias.Enabled && q.openRun(ln, h) {
		ln.readAhead()
		return s, OK
	}
	q.countHeld(h)
	q.took(ln, 1)
	if alias.Enabled { // the user gets only second handles, so that the quick paths need no test for it
		first := s
		s = q.Retain(first)
		q.Release(h, first.Tag)
	}
	return s, OK
}

// hold returns a record for a lane's head, which has been taken and checked. It lacks only the base.
func (q *Queue) hold(ln *Lane, attachment []byte) *Held {
	e, header, l, h := ln.head.Entry, &ln.head.Run, ln.link, q.newHeld()
	q.received++
	h.lane, h.block = ln, header.Block
	h.stride, h.size, h.units = uint64(header.Stride)*link.Unit, header.Size, e.Units()
	h.missed, h.missedBefore, l.unreported = l.unreported, h.tag(e), 0
	if e.Index() == 0 {
		h.missed += uint64(header.Skipped)
	}
	h.Time, h.Redelivered = header.Time, header.Flags&link.FlagRedelivered != 0
	if header.EnvelopeSize != 0 {
		h.Attachment, h.envelopeBytes = attachment, uint64(header.EnvelopeSize)*link.Unit
	}
	release.Store64(&h.live, 1<<e.FirstUnit())
	return h
}

// checkLimits says whether the subscriber may hold a lane's head.
func (q *Queue) checkLimits(ln *Lane, footprint uint64) Status {
	l := ln.link
	switch envelope := uint64(ln.head.Run.EnvelopeSize) * link.Unit; {
	case q.held >= q.config.MaxHeld:
		return HoldsTooMany
	case l.held < minHeld || l.heldPayload+footprint <= l.maxPayload && l.heldEnvelopes+envelope <= l.maxEnvelopes:
		return OK
	}
	q.limiting = l
	return q.unlessEvicted(ln, HoldsTooMuch)
}

// unlessEvicted returns why a lane's head cannot be taken, or Behind if it is no longer there.
func (q *Queue) unlessEvicted(ln *Lane, status Status) Status {
	if ln.in.Ring != nil {
		before := ln.in.Ring.Missed()
		ln.in.Len()
		if ln.in.Ring.Missed() != before {
			q.took(ln, 0)
			return Behind
		}
	}
	return status
}

// lookAtSolo copies the solo lane's head, and reports whether it has one.
func (q *Queue) lookAtSolo() bool {
	ln := q.solo
	found := ln.in.Peek(&ln.head)
	q.countEvicted(ln)
	if !found && ln.in.Corrupt() {
		q.CutOff(ln.link, link.ErrCorrupt)
	}
	return found
}

func (q *Queue) idle() Status {
	switch {
	case q.waiter.Behind(q.Seen):
		return Behind
	case len(q.ends) > 0:
		return AtEnd
	case q.Obstructed():
		return q.obstructed()
	case q.draining:
		return Disconnected
	case q.held >= q.config.MaxHeld:
		return HoldsTooMany
	}
	return Empty
}

// Pending returns what Take would say to a subscriber that holds nothing.
func (q *Queue) Pending() Status {
	q.closeRun()
	ln := q.pick()
	found := ln != nil && (ln != q.solo || q.lookAtSolo())
	switch status := q.idle(); {
	case status != Empty && status != HoldsTooMany:
		return status
	case found:
		return OK
	}
	return Empty
}

// Limiting returns the publisher whose pool made Take say HoldsTooMuch, and
// the bytes held of it.
func (q *Queue) Limiting() (hello *link.Hello, bytes uint64) {
	l := q.limiting
	return &l.receiver.Hello, l.heldPayload + l.heldEnvelopes
}
