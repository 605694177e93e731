package fanin

import (
	"math/bits"

	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Retain returns another handle on a live sample. The sample goes back to its publisher once all
// its handles have been released.
func (q *Queue) Retain(s Sample) Sample {
	q.closeRun()
	return q.holdings.retain(s)
}

// Release releases a handle, unless it is stale. It is the slow path of [Cursor.Release].
func (q *Queue) Release(h *HeldRun, t Tag) {
	if !h.Live(t) {
		return
	}
	if q.Cursor.IsOpenRun(h) {
		h.releaseInOpenRun(t)
		q.sendReturn(h.lane, slab.Set{Block: h.block, Units: t.bit()}, link.Released)
		return
	}
	if ln := h.lane; ln == q.merger.onlyLane { // a receive is likely to follow
		ln.reader.Queue.Prefetch(0, 1)
		ln.prefetchNextRun()
	}
	release.Store64(&h.live, h.live&^t.bit())
	if h.original != nil {
		h = q.holdings.endRetained(h, t)
	}
	switch {
	case (h.live|h.retained)&t.bit() != 0: // the sample has other handles
	case h.pinned&t.bit() != 0:
		h.pinned &^= t.bit()
		q.returnHeld(h, t.bit(), t.entry().Units(), link.Unpinned)
	default:
		q.returnHeld(h, t.bit(), t.entry().Units(), link.Released)
	}
}

// ReleaseRun releases the first of some samples, and with it as many of those that follow as are
// from the same run. It returns how many it has dealt with.
func (q *Queue) ReleaseRun(samples []Sample) (n int) {
	h := samples[0].Run
	if h.retained|h.pinned != 0 || h.original != nil || !h.Live(samples[0].Tag) {
		q.Release(h, samples[0].Tag)
		return 1
	}
	live, version := h.live, h.version
	var units uint64
	for ; n < len(samples); n++ {
		t := samples[n].Tag
		if samples[n].Run != h || t.version() != version || live&t.bit() == 0 {
			break
		}
		live &^= t.bit()
		units += t.entry().Units()
	}
	released := h.live &^ live
	release.Store64(&h.live, live)
	if q.Cursor.IsOpenRun(h) {
		h.units -= units
		q.sendReturn(h.lane, slab.Set{Block: h.block, Units: released}, link.Released)
	} else {
		q.returnHeld(h, released, units, link.Released)
	}
	return n
}

// returnHeld sends back samples of a closed run that have no handle left, given as a mask and the
// units that they occupy. It frees what only they were keeping: the record, and the link or its old views.
func (q *Queue) returnHeld(h *HeldRun, samples, units uint64, kind link.ReturnKind) {
	l := h.lane.link
	q.sendReturn(h.lane, slab.Set{Block: h.block, Units: samples}, kind)
	q.holdings.subtract(h, bits.OnesCount64(samples), units)
	if h.live|h.retained == 0 {
		q.holdings.recycle(h)
	}
	if l.retired && l.held == 0 {
		l.receiver.Close()
	} else {
		l.unmapOldViews()
	}
}

// sendReturn queues a return on a lane, and wakes the publisher if that waits for room.
func (q *Queue) sendReturn(ln *Lane, samples slab.Set, kind link.ReturnKind) {
	sent := ln.reader.Return(samples, kind)
	if !sent {
		q.Links.CutOff(ln.link, link.ErrCorrupt)
	} else if ln.link.receiver.SignalDue() {
		q.signal(ln.link)
	}
}

// signal answers a publisher's request for a flag, if it has made one, after a take or a return.
// It keeps the cursor's copy of the last answer up to date.
func (q *Queue) signal(l *Link) {
	l.receiver.Signal()
	if c := &q.Cursor; c.Open() && c.lane.link == l {
		c.signal = l.receiver.SignalCheck()
	}
}
