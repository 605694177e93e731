package fanin

import (
	"cmp"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
)

// Sample is a handle on a sample that has been taken. It has no more than four
// words, so that the compiler keeps it in registers.
type Sample struct {
	Held     *Held
	Tag      Tag
	Topic    *Topic
	Sequence uint64
}

// Tag is a sample's entry, with the generation of its [Held] in place of its topic.
type Tag uint64

func (t Tag) entry() link.Entry { return link.Entry(t) }
func (t Tag) bit() uint64       { return 1 << (t % 64) }

// Held is the record of the samples taken from one run, or of a second handle on one of
// them. While a tag is live, the exported fields and methods need no gate.
type Held struct {
	generation   uint32
	live         uint64         // a bit for the first unit of each sample that has not been released
	units        uint64         // that the samples occupy, until they go back
	base         unsafe.Pointer // of a payload at the block's first unit
	stride, size uint64         // as in link.Run

	Queue *Queue
	lane  *Lane
	block uint32
	extras
}

// extras is what most runs lack.
type extras struct {
	Attachment  []byte
	Time        int64 // in Unix nanoseconds
	Redelivered bool

	missed        uint64
	missedBefore  Tag
	envelopeBytes uint64                  // for each sample
	concluded     uint64                  // a bit for each whose publisher has been told what became of it
	retained      uint64                  // and for each that has second handles
	handles       *[slab.BlockUnits]int32 // their number
	original      *Held                   // of a second handle
	windows       []mapping.Window        // of a sample that lies beyond the view; its stride is then zero
	windowBytes   uint64                  // and this is its footprint
}

func (h *Held) tag(e link.Entry) Tag { return Tag(h.generation)<<32 | Tag(uint32(e)) }

// Live reports whether the handle with that tag has yet to be released.
func (h *Held) Live(t Tag) bool {
	// Other samples' bits change meanwhile, within the gate.
	return uint32(t>>32) == h.generation && atomic.LoadUint64(&h.live)&(1<<(t%64)) != 0
}

// StaleMessage is what the use of a stale sample panics with.
const StaleMessage = "ipc: use of a Sample that has been released, or was never received; call Retain to keep one"

// Payload returns the bytes, whose bounds were checked as the sample was taken. It spells
// out [Held.Live], so as to stay small enough to inline.
func (s Sample) Payload() []byte {
	h := s.Held
	if h == nil || uint32(s.Tag>>32) != h.generation || atomic.LoadUint64(&h.live)&(1<<(s.Tag%64)) == 0 {
		panic(StaleMessage)
	}
	size := h.size + uint64(uint32(s.Tag)>>link.SizeShift)
	return (*[slab.MaxBytes]byte)(unsafe.Add(h.base, uint64(s.Tag%64)*h.stride))[:size:size]
}

// forget ends a handle in the open run.
func (h *Held) forget(t Tag) {
	release.Store64(&h.live, h.live&^t.bit())
	h.units -= t.entry().Units()
}

// Missed returns how many samples were lost just before a live one.
func (h *Held) Missed(t Tag) uint64 {
	if uint32(t) != uint32(h.missedBefore) {
		return 0
	}
	return h.missed
}

// Device returns that of the link that the samples came over.
func (h *Held) Device() *device.Mapping { return h.lane.link.receiver.Device }

func (q *Queue) newHeld() *Held {
	if len(q.spare) == 0 {
		return &Held{Queue: q}
	}
	h := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	return h
}

func (q *Queue) recycle(h *Held) {
	if h.windows != nil {
		closeAll(h.windows)
		h.windows, h.windowBytes = nil, 0
	}
	if h.generation++; h.generation == 0 { // or its oldest tags would come back to life
		return
	}
	if h.envelopeBytes|h.missed|uint64(h.Time) != 0 || h.Redelivered || h.original != nil {
		h.extras = extras{handles: h.handles}
	}
	q.spare = append(q.spare, h)
}

// Retain returns a second handle on a live sample. Under SAMEPAGE_CHECK it has mappings of its own.
func (q *Queue) Retain(s Sample) Sample {
	q.closeRun()
	h, second := cmp.Or(s.Held.original, s.Held), q.newHeld()
	if h.handles == nil {
		h.handles = new([slab.BlockUnits]int32)
	}
	h.handles[s.Tag.entry().FirstUnit()]++
	h.retained |= s.Tag.bit()
	second.base, second.stride, second.size, second.lane = h.base, h.stride, h.size, h.lane
	second.extras = extras{
		Attachment: h.Attachment, Time: h.Time, Redelivered: h.Redelivered, missed: h.missed, missedBefore: h.missedBefore,
		handles: second.handles, original: h,
	}
	if alias.Enabled {
		payload := unsafe.Slice((*byte)(unsafe.Add(h.base, s.Tag.entry().FirstUnit()*h.stride)), len(s.Payload()))
		second.base, second.stride = unsafe.Pointer(unsafe.SliceData(alias.Of(payload))), 0
		second.Attachment = alias.Of(h.Attachment)
	}
	release.Store64(&second.live, s.Tag.bit())
	s.Held, s.Tag = second, second.tag(s.Tag.entry())
	return s
}

// Release ends a handle, if it is live.
func (q *Queue) Release(h *Held, t Tag) {
	if !h.Live(t) {
		return
	}
	if h == q.Cursor.held {
		h.forget(t)
		q.giveBack(h.lane, slab.Set{Block: h.block, Units: t.bit()}, link.Released)
		return
	}
	if ln := h.lane; ln == q.solo {
		ln.in.Queue.Prefetch(0, 1)
		ln.anticipateRun()
	}
	release.Store64(&h.live, h.live&^t.bit())
	if second := h; second.original != nil {
		if alias.Enabled {
			alias.EndAt((*byte)(second.base))
			alias.End(second.Attachment)
		}
		h = second.original
		q.recycle(second)
		handles := &h.handles[t.entry().FirstUnit()]
		if *handles--; *handles == 0 {
			h.retained &^= t.bit()
		}
	}
	switch {
	case (h.live|h.retained)&t.bit() != 0:
	case h.concluded&t.bit() != 0:
		h.concluded &^= t.bit()
		q.finish(h, t.bit(), t.entry().Units(), link.Unpinned)
	default:
		q.finish(h, t.bit(), t.entry().Units(), link.Released)
	}
}

// ReleaseRun releases the first of some samples, and as many after it as are from the same
// run. It returns how many that was.
func (q *Queue) ReleaseRun(samples []Sample) (n int) {
	h := samples[0].Held
	if h.retained|h.concluded != 0 || h.original != nil || !h.Live(samples[0].Tag) {
		q.Release(h, samples[0].Tag)
		return 1
	}
	live, units, generation := h.live, uint64(0), h.generation
	for ; n < len(samples); n++ {
		t := samples[n].Tag
		if samples[n].Held != h || uint32(t>>32) != generation || live&t.bit() == 0 {
			break
		}
		live &^= t.bit()
		units += t.entry().Units()
	}
	ended := h.live &^ live
	release.Store64(&h.live, live)
	if h == q.Cursor.held {
		h.units -= units
		q.giveBack(h.lane, slab.Set{Block: h.block, Units: ended}, link.Released)
	} else {
		q.finish(h, ended, units, link.Released)
	}
	return n
}

// finish gives back samples of a closed run that have no handle left, and closes a
// retired link after its last.
func (q *Queue) finish(h *Held, samples, units uint64, kind link.ReturnKind) {
	l, n := h.lane.link, bits.OnesCount64(samples)
	q.giveBack(h.lane, slab.Set{Block: h.block, Units: samples}, kind)
	q.held -= n
	l.held -= n
	l.heldPayload -= units*h.stride + h.windowBytes
	l.heldEnvelopes -= uint64(n) * h.envelopeBytes
	if h.live|h.retained == 0 {
		q.recycle(h)
	}
	if l.retired && l.held == 0 {
		l.receiver.Close()
	} else {
		l.unmapOld()
	}
}

func (q *Queue) giveBack(ln *Lane, samples slab.Set, kind link.ReturnKind) {
	if !ln.in.Return(samples, kind) {
		q.CutOff(ln.link, link.ErrCorrupt)
	} else if ln.link.receiver.SignalDue() {
		q.signal(ln.link)
	}
}

// signal follows a take or a return.
func (q *Queue) signal(l *Link) {
	l.receiver.Signal()
	if c := &q.Cursor; c.held != nil && c.lane.link == l {
		c.listener = l.receiver.SignalCheck()
	}
}
