package fanin

import (
	"cmp"
	"math/bits"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/annex"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Held is the samples of one Claim, or a second handle on one of them. Each is
// known by a tag: the first's is Tag, and the others count up from it. While a
// tag is live, the exported fields and methods need no gate.
type Held struct {
	generation uint64 // a multiple of link.MaxBatch
	live       uint64 // a bit for each sample that has not been released
	pool       []byte
	descriptor link.Descriptor

	Count      int
	Topic      *Topic // if a lane's plain one, then lane and pool are that lane's
	Attachment []byte
	Missed     uint64 // before the first sample
	Queue      *Queue

	lane      *Lane
	owed      int                   // samples that have not gone back
	concluded uint64                // a bit for each whose publisher has been told what became of it
	retained  int                   // second handles, in all
	handles   *[link.MaxBatch]int32 // and for each sample
	original  *Held                 // of a second handle
	index     int                   // of its sample there
	nextSpare *Held
}

// Tag returns the first sample's tag.
func (h *Held) Tag() uint64 { return h.generation }

// Sequence returns the first sample's number.
func (h *Held) Sequence() uint64 { return h.descriptor.Sequence }

// Time returns the samples' time in Unix nanoseconds, or zero.
func (h *Held) Time() int64 { return h.descriptor.Time }

// Live reports whether the sample with that tag has yet to be released.
func (h *Held) Live(tag uint64) bool {
	// Other samples' bits change meanwhile, within the gate.
	return tag-h.generation < link.MaxBatch && atomic.LoadUint64(&h.live)&(1<<(tag%link.MaxBatch)) != 0
}

// Payload returns a live sample's bytes.
func (h *Held) Payload(tag uint64) []byte {
	d := &h.descriptor
	return h.pool[(uint64(d.Offset)+tag%link.MaxBatch*uint64(d.Footprint))*link.Unit:][:d.Size:d.Size]
}

// Annex returns that of the link that the samples came over.
func (h *Held) Annex() *annex.Annex { return cmp.Or(h.original, h).lane.link.receiver.Annex }

// newHeld adds a spare and returns it.
func (q *Queue) newHeld() *Held {
	q.spare = &Held{Queue: q, nextSpare: q.spare}
	return q.spare
}

func (q *Queue) recycle(h *Held) {
	h.generation += link.MaxBatch
	h.nextSpare, q.spare = q.spare, h
}

// Retain returns a second handle on a live sample.
func (q *Queue) Retain(h *Held, tag uint64) *Held {
	second := q.spare
	if second == nil {
		second = q.newHeld()
	}
	q.spare = second.nextSpare
	index := int(tag % link.MaxBatch)
	second.descriptor, second.Attachment, second.Missed = h.descriptor, h.Attachment, 0
	second.Topic, second.pool = nil, h.pool
	if second.descriptor.Offset += uint32(index) * h.descriptor.Footprint; index == 0 {
		second.Missed = h.Missed
	}
	if h.original != nil {
		h, index = h.original, h.index
	}
	if second.original, second.index = h, index; alias.Enabled {
		second.beginAlias()
	}
	release.Store64(&second.live, 1)
	if h.handles == nil {
		h.handles = new([link.MaxBatch]int32)
	}
	h.handles[index]++
	h.retained++
	return second
}

// Release ends those of n samples, from a tag on, that are live.
func (q *Queue) Release(h *Held, tag uint64, n int) {
	first := tag - h.generation
	if first >= link.MaxBatch {
		return
	}
	mask := ^uint64(0) >> (uint(64-n) % 64) << first
	ending := h.live & mask
	release.Store64(&h.live, h.live&^mask)
	if ending == mask && h.retained == 0 && h.original == nil && h.concluded == 0 {
		q.finish(h, int(first), n, link.Released)
		return
	}
	for ; ending != 0; ending &= ending - 1 {
		q.releaseOne(h, bits.TrailingZeros64(ending))
	}
}

func (q *Queue) releaseOne(h *Held, index int) {
	if second := h; second.original != nil {
		if alias.Enabled {
			second.endAlias()
		}
		h, index, second.original = second.original, second.index, nil
		q.recycle(second)
		h.handles[index]--
		h.retained--
	}
	if h.live&(1<<index) != 0 || h.retained != 0 && h.handles[index] != 0 {
		return
	}
	kind := link.Released
	if h.concluded&(1<<index) != 0 {
		h.concluded &^= 1 << index
		kind = link.Unpinned
	}
	q.finish(h, index, 1, kind)
}

// finish gives back samples that have no handle left.
func (q *Queue) finish(h *Held, first, n int, kind link.ReturnKind) {
	ln, d := h.lane, &h.descriptor
	l := ln.link
	q.giveBack(ln, d.Token+link.Token(first), n, kind)
	l.heldPayload -= n * int(d.Footprint)
	l.heldEnvelopes -= n * int(d.EnvelopeSize)
	q.held -= n
	q.released += uint64(n)
	if h.owed -= n; h.owed == 0 {
		q.recycle(h)
	}
	if l.held -= n; l.retired && l.held == 0 {
		l.receiver.Close()
	}
}

func (q *Queue) giveBack(ln *Lane, first link.Token, n int, kind link.ReturnKind) {
	entry := ln.in.Returns.Stage()
	if entry == nil { // an honest publisher leaves room for all that it lends
		q.CutOff(ln.link, link.ErrCorrupt)
		return
	}
	entry.First, entry.Count = first, uint32(n)|uint32(kind)
	if fault.Enabled {
		fault.At("release/staged")
	}
	ln.in.Returns.CommitQuietly()
	if fault.Enabled {
		fault.At("release/committed")
	}
	ln.link.receiver.Signal()
}
