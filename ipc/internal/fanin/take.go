package fanin

import (
	"math/bits"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Status says whether a sample was taken, and if not, why.
type Status uint8

// The statuses.
const (
	OK           Status = iota
	Behind              // a flag is up, as after every wake-up, or the generation has moved: call CatchUp, and try again
	Empty               // no sample waits
	AtEnd               // one of the Ends comes first
	Disconnected        // the queue has been drained to its last sample
	HoldsTooMany        // the user holds MaxHeld samples
	HoldsTooMuch        // the user holds three quarters of a pool; see PoolAtLimit
	Unmappable          // what comes next, or might, cannot be mapped; see MapError
)

// Take takes the next sample. It is the slow path, which the first sample of each run goes through.
// It is one function because each further call would slow down a sample that has a run to itself.
func (q *Queue) Take() (Sample, Status) {
	// Choose the lane, and have a copy of its front.
	q.closeRun()
	ln := q.merger.next()
	if ln == nil || q.Ends.Len() > 0 {
		return Sample{}, q.whyNoSample()
	}
	if ln == q.merger.onlyLane {
		found := ln.reader.PeekFast(&ln.front)
		if !found {
			found = q.merger.refreshOnlyFront()
		}
		if !found {
			return Sample{}, q.whyNoSample()
		}
	}
	// This check comes after the look at the lanes, since a link or a lane that is not attached
	// yet could have something earlier than what was just seen.
	if !q.waiter.UpToDate(q.Generation) && q.waiter.Behind(q.Generation) {
		return Sample{}, Behind
	}
	if fault.Enabled {
		fault.At("take/copied")
	}

	// Check that the sample may be held, and map all that it refers to.
	l, e, header := ln.link, ln.front.Entry, &ln.front.Run
	stride := uint64(header.Stride) * link.Unit
	start := header.Offset + e.FirstUnit()*stride
	footprint := e.Units() * stride
	if l.held >= minHeld || q.holdings.count >= q.config.MaxHeld {
		if status := q.checkLimits(ln, footprint); status != OK {
			return Sample{}, status
		}
	}
	if q.Obstructed() && header.Ticket >= q.obstacles.earliest.Ticket {
		return Sample{}, q.reportObstacle()
	}
	size := header.Size + e.Size()
	end := start + size + 1 // one more byte, so that even an empty payload has an address
	mayContinue := header.Flags&link.FlagSingle == 0 && stride <= link.MaxEntrySize
	if mayContinue {
		end = max(end, runEnd(header))
	}
	if _, slowBits := cachedTopic(ln.topics.byNumber, e.Topic()); slowBits != 0 || header.EnvelopeSize != 0 || end > uint64(len(l.pool)) {
		if err := q.mapper.mapFront(ln, start, size+1, mayContinue); err != nil {
			q.mapErr = err
			return Sample{}, q.unlessEvicted(ln, Unmappable)
		}
	}

	// Remove the entry from its lane.
	taken := ln.reader.Take(1)
	if !taken {
		q.mapper.closeWindows()
		q.merger.frontEvicted(ln)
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

	// Decode and check the front. Only now is the copy known to be whole, so that anything wrong
	// with it is the publisher's fault.
	q.merger.levels.follow(ln)
	var attachment []byte
	topic, slowBits := cachedTopic(ln.topics.byNumber, e.Topic())
	if slowBits != 0 || header.EnvelopeSize != 0 {
		topic, attachment = q.topics.decodeFront(ln)
	}
	payload := q.mapper.slice(l, start, size+1)
	if topic == nil || size > footprint || max(header.Offset, header.Size) > slab.MaxArenaBytes*2 || payload == nil {
		q.mapper.closeWindows()
		q.missed++
		q.Links.CutOff(l, link.ErrCorrupt)
		return Sample{}, Behind
	}

	// Record the sample as held.
	q.received++
	h := q.holdings.record(ln, attachment)
	if q.mapper.windows == nil {
		h.base = unsafe.Pointer(&l.pool[header.Offset])
	} else {
		h.base = unsafe.Pointer(&payload[0])
		h.stride = 0
		h.windows = q.mapper.takeWindows()
		h.windowBytes = footprint
	}
	sample := Sample{h, h.tag(e), topic, header.Sequence + e.Index()}
	q.Lag.lane = ln
	ln.predictor.observe(start, footprint)

	// Leave the rest of the run to the cursor, or else move on.
	if header.Flags&link.FlagSingle == 0 && !alias.Enabled {
		opened := q.openRun(ln, h)
		if opened {
			ln.prefetchBacklog()
			return sample, OK
		}
	}
	q.holdings.add(h)
	q.merger.frontTaken(ln)
	if alias.Enabled {
		// Under SAMEPAGE_CHECK the user gets only retained handles, which have mappings of their
		// own. So the fast paths need no test for it.
		retained := q.Retain(sample)
		q.Release(h, sample.Tag)
		return retained, OK
	}
	return sample, OK
}

// minHeld is how many samples of a pool a subscriber may hold, however large they are.
const minHeld = 2

// checkLimits returns OK if the holding limit allows a lane's front, which occupies so many bytes.
func (q *Queue) checkLimits(ln *Lane, footprint uint64) Status {
	l := ln.link
	envelopeBytes := uint64(ln.front.Run.EnvelopeSize) * link.Unit
	switch {
	case q.holdings.count >= q.config.MaxHeld:
		return HoldsTooMany
	case l.held < minHeld:
		return OK
	case l.heldPayloadBytes+footprint <= l.maxPayloadBytes && l.heldEnvelopeBytes+envelopeBytes <= l.maxEnvelopeBytes:
		return OK
	}
	q.linkAtLimit = l
	return q.unlessEvicted(ln, HoldsTooMuch)
}

// PoolAtLimit returns the publisher for which Take has just said HoldsTooMuch, and how many bytes
// of its pool the user holds.
func (q *Queue) PoolAtLimit() (hello *link.Hello, bytes uint64) {
	l := q.linkAtLimit
	return &l.receiver.Hello, l.heldPayloadBytes + l.heldEnvelopeBytes
}

// unlessEvicted returns the status that keeps a lane's front from being taken, or Behind if that front
// has been evicted, and so may have been a torn copy.
func (q *Queue) unlessEvicted(ln *Lane, status Status) Status {
	ring := ln.reader.Ring
	if ring == nil {
		return status
	}
	before := ring.Missed()
	ring.Len() // moves past any evictions
	if ring.Missed() == before {
		return status
	}
	q.merger.frontEvicted(ln)
	return Behind
}

// whyNoSample returns the status of a queue that has no sample to give next.
func (q *Queue) whyNoSample() Status {
	switch {
	case q.waiter.Behind(q.Generation):
		return Behind
	case q.Ends.Len() > 0:
		return AtEnd
	case q.Obstructed():
		return q.reportObstacle()
	case q.Draining():
		return Disconnected
	case q.holdings.count >= q.config.MaxHeld:
		return HoldsTooMany
	}
	return Empty
}

// Peek returns what Take would say if the user held nothing, and takes no sample.
func (q *Queue) Peek() Status {
	q.closeRun()
	ln := q.merger.next()
	found := ln != nil
	if found && ln == q.merger.onlyLane {
		found = q.merger.refreshOnlyFront()
	}
	if status := q.whyNoSample(); status != Empty && status != HoldsTooMany {
		return status
	}
	if found {
		return OK
	}
	return Empty
}

// KnownEmpty is a quick and cautious test for whether Take would say Empty: true is always right,
// and only a queue with one lane ever gets it. Unlike Take, it leaves a run open.
func (q *Queue) KnownEmpty() bool {
	ln := q.merger.onlyLane
	return ln != nil && ln.reader.Empty() && q.NothingElse()
}

// NothingElse is KnownEmpty for a caller that has just found the open run's lane empty.
//
// It also starts to fetch the next payload, whose cache line then crosses over together with its
// entry instead of after it.
func (q *Queue) NothingElse() bool {
	ln := q.merger.onlyLane
	if ln == nil || !q.waiter.UpToDate(q.Generation) {
		return false
	}
	c := &q.Cursor
	if c.Open() && !ln.predictor.large() {
		prefetch.ForRead(unsafe.Add(c.run.base, (c.lastEntry.FirstUnit()+c.lastEntry.Units())*c.run.stride))
	} else {
		ln.prefetchNextRun()
	}
	held := q.holdings.count
	if c.Open() {
		held += bits.OnesCount64(c.run.live)
	}
	return held < q.config.MaxHeld
}
