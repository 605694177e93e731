package link

import (
	"structs"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ring"
)

// Entry is one sample in a lane's queue. It has all that may differ between the samples of a run.
//
//	bit 0            6           12      18     32      49    64
//	    | first unit | units - 1 | index | size | topic | run |
//
// A block of the pool is 64 units of equal size, and a sample's buffer is one or more of them.
type Entry uint64

const (
	// SizeShift is the position of the size in an entry.
	SizeShift = 18
	// MaxEntrySize is the largest payload size that an entry can hold. A larger one is in the run's header.
	MaxEntrySize = 1<<(32-SizeShift) - 1

	runShift = 49
	// runNumbers is how many runs an entry can tell apart.
	runNumbers = 1 << (64 - runShift)
)

// Two topic numbers are special. Any other is that of a cell in the pool's dictionary.
const (
	// DefaultTopic stands for the key and encoding in the link's [Hello].
	DefaultTopic = 0
	// TopicInEnvelope stands for the key and encoding in the sample's [Envelope].
	TopicInEnvelope = 1<<17 - 1
)

// NewEntry returns the entry of the sample at an index of its run. [LaneWriter.Append] adds the run's number.
func NewEntry(span slab.Span, index int, topic uint32, size int) Entry {
	return Entry(span) | Entry(index)<<12 | Entry(size)<<SizeShift | Entry(topic)<<32
}

// FirstUnit returns the unit of its block at which the sample's buffer starts.
func (e Entry) FirstUnit() uint64 { return uint64(e & 63) }

// Units returns how many units the buffer occupies.
func (e Entry) Units() uint64 { return uint64(e>>6&63) + 1 }

// Index returns how many samples of the run come before this one.
func (e Entry) Index() uint64 { return uint64(e >> 12 & 63) }

// Size returns the entry's part of the payload's size in bytes. Add [RunHeader.Size] to it.
func (e Entry) Size() uint64 { return uint64(uint32(e) >> SizeShift) }

// Topic returns the number of the sample's topic.
func (e Entry) Topic() uint32 { return uint32(e>>32) & TopicInEnvelope }

// run returns the number of the sample's run.
func (e Entry) run() uint64 { return uint64(e >> runShift) }

const (
	// MaxRun is the most samples in a run.
	MaxRun = min(slab.BlockUnits, ring.MaxBatch)
	// Unit is the number of bytes in which strides, envelopes and the dictionary are measured.
	// It is also the smallest size that the units of a block can have.
	Unit = slab.Align
)

// RunHeader is what the samples of a run have in common. They come from one block of the pool, and
// have consecutive sequence numbers. The publisher writes the header, which fills one cache line,
// before the run's first entry, and does not change it.
type RunHeader struct {
	_            structs.HostLayout
	Sequence     uint64 // of the first sample
	Ticket       uint64 // orders the run among other publishers'; see wake.TicketCounter
	Time         int64  // Unix nanoseconds, or zero
	Offset       uint64 // where in the pool a payload at the block's first unit would start
	Size         uint64 // of the payload, if an entry cannot hold that
	Stride       uint32 // the size of the block's units, in multiples of Unit
	Block        uint32
	Envelope     uint32 // the envelope's offset in the arena, in multiples of Unit
	Skipped      uint32 // samples that were not queued since the link's previous run
	EnvelopeSize uint16 // in multiples of Unit; zero if there is no envelope
	Priority     uint16
	Flags        uint16
	_            uint16
}

// Changing this size requires a new version.
var _ [64]byte = [unsafe.Sizeof(RunHeader{})]byte{}

// The flags of a run.
const (
	FlagRedelivered = 1 << iota // a member of the group had the sample before
	FlagSingle                  // a hint that the run will have only one sample
)

// BufferID returns the publisher's name for the buffer of one of the run's entries.
func (r *RunHeader) BufferID(e Entry) slab.ID {
	return slab.ID(r.Block*slab.BlockUnits) + slab.ID(e.FirstUnit())
}

// runHeaders is a lane's circular array of headers. Runs take them in order, so that both ends can
// prefetch the next. A lane that needs more than runNumbers has several banks of that many, and
// each bank serves the runs that start within a stretch of as many positions of the queue.
type runHeaders []RunHeader

// numberAfter returns the number of the run that comes a few runs after another.
func (r runHeaders) numberAfter(number, few uint64) uint64 {
	number += few
	if number >= uint64(min(len(r), runNumbers)) {
		number -= uint64(min(len(r), runNumbers))
	}
	return number
}

// at returns the header of the run that has a number and starts at a position of the queue.
// It stays within the array whatever the number.
func (r runHeaders) at(number, start uint64) *RunHeader {
	if len(r) > runNumbers {
		number += start / runNumbers % uint64(len(r)/runNumbers) * runNumbers
	}
	return &r[min(number, uint64(len(r)-1))]
}

// of returns the header for the entry at a position of the queue.
func (r runHeaders) of(e Entry, position uint64) *RunHeader { return r.at(e.run(), position-e.Index()) }
