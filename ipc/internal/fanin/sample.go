package fanin

import (
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
)

// Sample is a handle on a sample that has been taken. It is live until it is released, and stale
// after that. It has no more than four words, so that the compiler keeps it in registers.
type Sample struct {
	Run      *HeldRun
	Tag      Tag
	Topic    *Topic
	Sequence uint64
}

// Tag picks one sample out of a [HeldRun]. Its low half is that of the sample's [link.Entry], with
// the buffer's place and size. Its high half is the record's version.
type Tag uint64

func (t Tag) entry() link.Entry { return link.Entry(t) }
func (t Tag) version() uint32   { return uint32(t >> 32) }

// bit returns the sample's bit in the masks of its record, which is that of its first unit.
func (t Tag) bit() uint64 { return 1 << (t % 64) }

// HeldRun is the record that the samples taken from one run share. A handle from [Queue.Retain] has
// one to itself. Records are reused, so a handle is live only while its version and its bit match.
//
// While a handle is live, the exported fields and methods need no gate.
type HeldRun struct {
	version uint32         // changes each time that the record is reused
	live    uint64         // a bit for each sample that has not been released; written within the gate
	units   uint64         // that the live samples occupy, until the run is closed
	base    unsafe.Pointer // where a payload at the block's first unit would start
	stride  uint64         // the bytes in a unit, or zero if base is the payload itself
	size    uint64         // see link.RunHeader.Size

	Queue *Queue
	lane  *Lane
	block uint32
	extras
}

// extras is the fields that are zero for most runs.
type extras struct {
	Attachment  []byte
	Time        int64 // in Unix nanoseconds
	Redelivered bool

	missed        uint64 // samples that were lost just before one of this run,
	missedBefore  Tag    // which is this one
	envelopeBytes uint64 // for each sample

	pinned       uint64                  // a bit for each job whose outcome has been reported; see Jobs.Report
	retained     uint64                  // a bit for each sample that has handles from Retain
	retainCounts *[slab.BlockUnits]int32 // how many, by first unit
	original     *HeldRun                // in the record of such a handle, that of its run

	windows     []mapping.Window // for a sample that lies beyond the view of its pool
	windowBytes uint64           // what such a sample occupies in the pool
}

// tag returns the tag for one of the run's entries.
func (h *HeldRun) tag(e link.Entry) Tag { return Tag(h.version)<<32 | Tag(uint32(e)) }

// Live reports whether the handle with a tag has yet to be released.
func (h *HeldRun) Live(t Tag) bool {
	// The load is atomic because other samples' bits change meanwhile, by stores within the gate.
	return uint32(t>>32) == h.version && atomic.LoadUint64(&h.live)&(1<<(t%64)) != 0
}

// StaleMessage is what the use of a stale sample panics with.
const StaleMessage = "ipc: use of a Sample that has been released, or was never received; call Retain to keep one"

// Payload returns the sample's bytes, whose bounds were checked as it was taken. It needs no gate.
// It spells out [HeldRun.Live], so as to stay small enough to inline.
func (s Sample) Payload() []byte {
	h := s.Run
	if h == nil || uint32(s.Tag>>32) != h.version || atomic.LoadUint64(&h.live)&(1<<(s.Tag%64)) == 0 {
		panic(StaleMessage)
	}
	size := h.size + uint64(uint32(s.Tag)>>link.SizeShift)
	return (*[slab.MaxBytes]byte)(unsafe.Add(h.base, uint64(s.Tag%64)*h.stride))[:size:size]
}

// Missed returns how many samples were lost just before a live one.
func (h *HeldRun) Missed(t Tag) uint64 {
	if uint32(t) != uint32(h.missedBefore) {
		return 0
	}
	return h.missed
}

// Device returns the device mapping of the link that the samples came over.
func (h *HeldRun) Device() *device.Mapping { return h.lane.link.receiver.Device }

// releaseInOpenRun marks a sample of the open run as released.
func (h *HeldRun) releaseInOpenRun(t Tag) {
	release.Store64(&h.live, h.live&^t.bit())
	h.units -= t.entry().Units()
}
