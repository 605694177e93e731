// Package link is the format of a link: the memory that joins one publisher to
// one subscriber. It holds a lane for each priority in use. A lane is a queue of
// entries one way, the headers of their runs, and a queue of returns the other way.
package link

import (
	"errors"
	"os"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

const (
	// MaxLanes is the number of priorities that can have unread samples in one link.
	MaxLanes = 64
	// MaxCapacity bounds a subscriber's queue and its holding limit.
	MaxCapacity = 1 << 24
	// MaxRun is the most samples in a run.
	MaxRun = min(slab.BlockUnits, ring.MaxBatch)
	// Unit is the unit of strides, and of places in the pool that are not a payload's.
	Unit = slab.Align
)

// The two segments that travel with a link.
var (
	linkFormat = shm.Format{Name: "samepage/link", Version: 2}
	PoolFormat = shm.Format{Name: "samepage/internal/slab", Version: 2}
)

// ErrCorrupt means that the peer wrote something impossible.
var ErrCorrupt = errors.New("it corrupted its link")

// State is how far one end of a link has got. It only moves away from Open.
type State uint32

// The states.
const (
	Open      State = iota
	Closed          // either end: Close
	Ended           // publisher: End
	Unlinked        // publisher: the subscriber no longer matches, or was cut off
	Draining        // subscriber: it reads what is there and wants no more
	Suspended       // publisher: it has given up a Ring's link, and may make another
)

// A race between a push and the end of a drain goes to whoever first sets the verdict.
const (
	undecided = iota
	pushAccepted
	drainEnded
)

// header starts a link.
//
//	byte                           writer
//	  0 +-----------+---------+
//	    | publisher | lanes   |    publisher: its state after its last push, the count after a lane's set-up
//	  8 +-----------+---------+
//	    | wantRoom            |    publisher, before it sleeps
//	 16 +---------------------+
//	    | flags raised        |    publisher, before each
//	 24 +---------------------+
//	    | unfenced            |    publisher, before it leaves out the barrier after its pushes
//	128 +---------------------+
//	    | skipped             |    publisher
//	256 +------------+--------+
//	    | subscriber | verdict|    subscriber: its state; either end, by compare-and-swap
//	264 +------------+--------+
//	    | wantData            |    subscriber, when it stops watching the link
//	512 +---------------------+
//	    | a turn for each lane|    publisher, before it counts the lane
//	    +---------------------+    lanes follow, from 4096
type header struct {
	_          structs.HostLayout
	publisher  atomic.Uint32
	lanes      atomic.Uint32
	wantRoom   shm.Request
	raised     atomic.Uint64
	unfenced   atomic.Uint32
	_          [100]byte
	skipped    atomic.Uint64 // samples that were meant for the subscriber and never queued
	_          [120]byte
	subscriber atomic.Uint32
	verdict    atomic.Uint32
	wantData   shm.Request
	_          [240]byte
	since      [MaxLanes]atomic.Uint64 // no sample in the lane has an earlier turn
}

// Entry is one sample in a lane's queue: all that may differ within a run.
//
//	bit 0      6           12      18     32      49    64
//	    | unit | units - 1 | index | size | topic | run |
type Entry uint64

const (
	// MaxEntrySize is the largest size that an entry holds alone.
	MaxEntrySize = 1<<(32-SizeShift) - 1
	SizeShift    = 18
	// DefaultTopic stands for the key and encoding that the link's Hello gives, and TopicInEnvelope
	// for those in the sample's envelope. Any other topic is a cell of the pool's dictionary.
	DefaultTopic    = 0
	TopicInEnvelope = 1<<17 - 1
	runShift        = 49
)

// NewEntry returns the entry of the sample at an index of its run, but for the number of that run.
func NewEntry(span slab.Span, index int, topic uint32, size int) Entry {
	return Entry(span) | Entry(index)<<12 | Entry(size)<<SizeShift | Entry(topic)<<32
}

// FirstUnit returns the buffer's first unit in its block.
func (e Entry) FirstUnit() uint64 { return uint64(e & 63) }

// Units returns how many the buffer occupies.
func (e Entry) Units() uint64 { return uint64(e>>6&63) + 1 }

// Index returns how many samples of the run come before this one.
func (e Entry) Index() uint64 { return uint64(e >> 12 & 63) }

// Topic returns the sample's topic.
func (e Entry) Topic() uint32 { return uint32(e>>32) & TopicInEnvelope }

// run returns the number of the sample's run.
func (e Entry) run() uint64 { return uint64(e >> runShift) }

// Size returns the payload's bytes, less what the run's Size adds.
func (e Entry) Size() uint64 { return uint64(uint32(e) >> SizeShift) }

// RunHeader is what neighbours in a lane have in common: samples from one block of the pool,
// with consecutive numbers. It is written before the first entry, in an array of
// its own, and never changes. It fills one cache line.
type RunHeader struct {
	_            structs.HostLayout
	Sequence     uint64 // of the first sample
	Ticket       uint64 // see wake.Turns
	Time         int64  // Unix nanoseconds, or zero
	Offset       uint64 // of a payload that has the block's first unit
	Size         uint64 // of the payload, if an entry cannot hold that
	Stride       uint32 // the size of the block's units, in Units
	Block        uint32
	Envelope     uint32 // in Units from the arena's start
	Skipped      uint32 // since the link's previous run
	EnvelopeSize uint16 // in Units; zero if there is no envelope
	Priority     uint16
	Flags        uint16
	_            uint16
}

// The flags of a run.
const (
	FlagRedelivered = 1 << iota // a member of the group had the sample before
	FlagSingle                  // it will probably have only one sample; this is no more than a hint
)

// BufferID returns the publisher's name for an entry's buffer.
func (r *RunHeader) BufferID(e Entry) slab.ID {
	return slab.ID(r.Block*slab.BlockUnits) + slab.ID(e.FirstUnit())
}

// Return hands back samples of one block. While a Released one is the last in its
// queue, the subscriber may add to its Units.
type Return struct {
	_     structs.HostLayout
	Block uint32
	Kind  ReturnKind
	Units uint64
}

// ReturnKind says what became of returned samples. All but Released are for a member of a group.
type ReturnKind uint32

// After the middle three, the member goes on reading the sample until it is Unpinned.
const (
	Released     ReturnKind = iota
	Overflowed              // its Ring dropped the job unread
	Acknowledged            // the job is done
	Forfeited               // it was tried
	Declined                // it was not
	Unpinned
)

// Changing these numbers requires a new version.
var (
	_ [128]byte = [unsafe.Offsetof(header{}.skipped)]byte{}
	_ [256]byte = [unsafe.Offsetof(header{}.subscriber)]byte{}
	_ [512]byte = [unsafe.Offsetof(header{}.since)]byte{}
	_ [64]byte  = [unsafe.Sizeof(RunHeader{})]byte{}
)

func headerOf(view *mapping.View) *header { return (*header)(unsafe.Pointer(&view.Bytes()[0])) }

// Kind is a subscriber's kind of queue.
type Kind string

// A Rendezvous is stored as a ring, so that an offer can be withdrawn.
const (
	Ring       Kind = "ring"
	FIFO       Kind = "fifo"
	Rendezvous Kind = "rendezvous"
)

// Valid reports whether k is one of the kinds.
func (k Kind) Valid() bool { return k == Ring || k == FIFO || k == Rendezvous }

// LaneConfig gives the size of each of a link's lanes.
type LaneConfig struct {
	Kind           Kind `json:"kind"`
	Capacity       int  `json:"capacity"`
	ReturnCapacity int  `json:"returns"`
}

func (g LaneConfig) valid() bool {
	return g.Kind.Valid() && g.queueSize() != 0 && g.returnsSize() != 0
}

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// linePair is what processors fetch together.
const linePair = 128

func (g LaneConfig) queueSize() int {
	if g.Kind == FIFO {
		return roundUp(fifo.Size[Entry](g.Capacity), linePair)
	}
	return roundUp(ring.Size[Entry](g.Capacity), linePair)
}

func (g LaneConfig) returnsSize() int { return roundUp(fifo.Size[Return](g.ReturnCapacity), linePair) }

// runs is enough that a header is overwritten only once the tail has passed all its entries.
func (g LaneConfig) runs() int {
	if g.Capacity+MaxRun <= runNumbers {
		return g.Capacity + MaxRun
	}
	return ((g.Capacity+MaxRun)/runNumbers + 2) * runNumbers
}

func (g LaneConfig) stride() int {
	return roundUp(g.queueSize()+g.returnsSize()+g.runs()*int(unsafe.Sizeof(RunHeader{})), slab.PageSize)
}

// size returns the bytes of a link's header and of so many lanes.
func (g LaneConfig) size(lanes int) int { return slab.PageSize + lanes*g.stride() }

// open maps a link's header and its first lane.
func (g LaneConfig) open(file *os.File) (*mapping.View, error) {
	return mapping.Open(file, mapping.Options{Format: linkFormat, Access: shm.ReadWrite, Bytes: g.size(1)})
}

// mapLanes maps at least so many. Those that are in use stay where they are.
func (g LaneConfig) mapLanes(view *mapping.View, lanes int) error {
	return view.Grow(g.size(lanes), g.size(4*lanes))
}

// lane returns the memory of the ith lane, which is mapped.
func (g LaneConfig) lane(view *mapping.View, i int) (queue, returns []byte, headers runs) {
	mem := view.Bytes()[slab.PageSize+i*g.stride():][:g.stride()]
	queue, mem = mem[:g.queueSize()], mem[g.queueSize():]
	return queue, mem[:g.returnsSize()], unsafe.Slice((*RunHeader)(unsafe.Pointer(&mem[g.returnsSize()])), g.runs())
}

// runs is the headers of a lane's runs, which are numbered in turn so that both ends can
// prefetch them. A lane that needs more than entries have numbers for has several banks, and
// each serves the runs that start within a stretch of as many positions.
type runs []RunHeader

const runNumbers = 1 << (64 - runShift)

// after returns the number that follows another by a few.
func (r runs) after(number, few uint64) uint64 {
	if number += few; number >= uint64(min(len(r), runNumbers)) {
		number -= uint64(min(len(r), runNumbers))
	}
	return number
}

// at returns the header of the run with a number, which starts at a position.
func (r runs) at(number, start uint64) *RunHeader {
	if len(r) > runNumbers {
		number += start / runNumbers % uint64(len(r)/runNumbers) * runNumbers
	}
	return &r[min(number, uint64(len(r)-1))]
}

// of returns the header for the entry at a position.
func (r runs) of(e Entry, position uint64) *RunHeader { return r.at(e.run(), position-e.Index()) }
