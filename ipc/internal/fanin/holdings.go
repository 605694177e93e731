package fanin

import (
	"cmp"
	"math/bits"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// holdings counts the samples that the user holds, in all and for each link, and provides their records.
type holdings struct {
	count int        // leaves out the open run
	free  []*HeldRun // records to reuse, so that receiving allocates nothing
	queue *Queue     // for new records to point to
}

// newRecord returns a record with no live sample.
func (hs *holdings) newRecord() *HeldRun {
	if len(hs.free) == 0 {
		return &HeldRun{Queue: hs.queue}
	}
	h := hs.free[len(hs.free)-1]
	hs.free = hs.free[:len(hs.free)-1]
	return h
}

// recycle frees a record that has no handle left.
func (hs *holdings) recycle(h *HeldRun) {
	if h.windows != nil {
		closeAll(h.windows)
		h.windows = nil
		h.windowBytes = 0
	}
	h.version++
	if h.version == 0 { // reusing it would bring its oldest tags back to life
		return
	}
	if h.envelopeBytes|h.missed|uint64(h.Time) != 0 || h.Redelivered || h.original != nil {
		h.extras = extras{retainCounts: h.retainCounts}
	}
	hs.free = append(hs.free, h)
}

// record returns a record in which a lane's front is live. The front has been taken and checked. The
// caller sets the base, and then either opens the run or calls add.
func (hs *holdings) record(ln *Lane, attachment []byte) *HeldRun {
	e, header := ln.front.Entry, &ln.front.Run
	h := hs.newRecord()
	h.lane = ln
	h.block = header.Block
	h.stride = uint64(header.Stride) * link.Unit
	h.size = header.Size
	h.units = e.Units()
	h.Time = header.Time
	h.Redelivered = header.Flags&link.FlagRedelivered != 0
	if header.EnvelopeSize != 0 {
		h.Attachment = attachment
		h.envelopeBytes = uint64(header.EnvelopeSize) * link.Unit
	}

	h.missedBefore = h.tag(e)
	h.missed = ln.link.missedSinceTake
	ln.link.missedSinceTake = 0
	if e.Index() == 0 {
		h.missed += uint64(header.Skipped)
	}
	release.Store64(&h.live, 1<<e.FirstUnit())
	return h
}

// add counts the live samples of a run from which no more will be taken.
func (hs *holdings) add(h *HeldRun) {
	if h.live == 0 {
		hs.recycle(h)
		return
	}
	l, n := h.lane.link, bits.OnesCount64(h.live)
	hs.count += n
	l.held += n
	l.heldPayloadBytes += h.units*h.stride + h.windowBytes
	l.heldEnvelopeBytes += uint64(n) * h.envelopeBytes
}

// subtract undoes add for n of a run's samples, which occupy so many units.
func (hs *holdings) subtract(h *HeldRun, n int, units uint64) {
	l := h.lane.link
	hs.count -= n
	l.held -= n
	l.heldPayloadBytes -= units*h.stride + h.windowBytes
	l.heldEnvelopeBytes -= uint64(n) * h.envelopeBytes
}

// retain returns another handle on a live sample of a closed run. Under SAMEPAGE_CHECK that handle
// has mappings of its own, which fault once it has been released.
func (hs *holdings) retain(s Sample) Sample {
	h := cmp.Or(s.Run.original, s.Run)
	unit := s.Tag.entry().FirstUnit()
	if h.retainCounts == nil {
		h.retainCounts = new([slab.BlockUnits]int32)
	}
	h.retainCounts[unit]++
	h.retained |= s.Tag.bit()

	handle := hs.newRecord()
	handle.lane = h.lane
	handle.base, handle.stride, handle.size = h.base, h.stride, h.size
	handle.extras = extras{
		Attachment:   h.Attachment,
		Time:         h.Time,
		Redelivered:  h.Redelivered,
		missed:       h.missed,
		missedBefore: h.missedBefore,
		retainCounts: handle.retainCounts,
		original:     h,
	}
	if alias.Enabled {
		payload := unsafe.Slice((*byte)(unsafe.Add(h.base, unit*h.stride)), len(s.Payload()))
		handle.base = unsafe.Pointer(unsafe.SliceData(alias.Of(payload)))
		handle.stride = 0
		handle.Attachment = alias.Of(h.Attachment)
	}
	release.Store64(&handle.live, s.Tag.bit())
	return Sample{handle, handle.tag(s.Tag.entry()), s.Topic, s.Sequence}
}

// endRetained undoes retain for a handle that has been released, and returns the record of its run.
func (hs *holdings) endRetained(handle *HeldRun, t Tag) *HeldRun {
	if alias.Enabled {
		alias.EndAt((*byte)(handle.base))
		alias.End(handle.Attachment)
	}
	h := handle.original
	hs.recycle(handle)
	count := &h.retainCounts[t.entry().FirstUnit()]
	*count--
	if *count == 0 {
		h.retained &^= t.bit()
	}
	return h
}
