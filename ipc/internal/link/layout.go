// Package link is the format of a link: the memory that joins one publisher to
// one subscriber. It holds a lane for each priority in use, and a lane is a
// queue of descriptors one way and a queue of returned tokens the other.
package link

import (
	"errors"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/fifo"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/pool"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

const (
	// MaxLanes is the number of priorities that a publisher can use.
	MaxLanes = 64
	// MaxCapacity bounds a subscriber's queue and its holding limit.
	MaxCapacity = 1 << 24
	// MaxBatch is the most samples that one descriptor covers.
	MaxBatch = min(pool.MaxRow, ring.MaxBatch)
	// Unit is the unit of offsets and footprints.
	Unit = pool.Align
)

// The two segments that travel with a link.
var (
	linkFormat = shm.Format{Name: "samepage/link", Version: 2}
	PoolFormat = shm.Format{Name: "samepage/pool", Version: 1}
)

var (
	// ErrCorrupt means that the peer wrote something impossible.
	ErrCorrupt = errors.New("it corrupted its link")
	// ErrCursor is what a commit returns after an impossible read cursor.
	ErrCursor = ring.ErrCorrupt
)

// State is how far one end of a link has got. It only moves away from Open.
type State uint32

// The states.
const (
	Open     State = iota
	Closed         // either end: Close
	Ended          // publisher: End
	Unlinked       // publisher: the subscriber no longer matches, or was cut off
	Draining       // subscriber: it reads what is there and wants no more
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
//	128 +---------------------+
//	    | skipped             |    publisher
//	256 +------------+--------+
//	    | subscriber |        |    subscriber: its state
//	264 +------------+--------+
//	    | wantData            |    subscriber, when it stops watching the link
//	272 +---------------------+
//	    | solo                |    subscriber
//	384 +---------------------+
//	    | priorities          |    publisher, each before the count that covers it
//	512 +---------------------+    lanes follow, from 4096
type header struct {
	_          structs.HostLayout
	publisher  atomic.Uint32
	lanes      atomic.Uint32
	wantRoom   shm.Request
	raised     atomic.Uint64
	_          [104]byte
	skipped    atomic.Uint64 // samples that were meant for the subscriber and never queued
	_          [120]byte
	subscriber atomic.Uint32
	_          uint32
	wantData   shm.Request
	solo       atomic.Uint64 // a value of the subscriber's news at which it had no other link
	_          [104]byte
	priorities [MaxLanes]uint16
}

// Descriptor says where one or more samples are: neighbours in the pool, with
// consecutive numbers and all else in common. With its stamp it fills one cache
// line. In a FIFO it is repeated Count times. In a ring, where any sample may be
// evicted, each has a descriptor that covers it and those after it.
type Descriptor struct {
	_            structs.HostLayout
	Sequence     uint64
	Order        int64 // machine-wide monotonic time; zero sorts first
	Time         int64 // Unix nanoseconds, or zero
	Size         uint64
	Offset       uint32 // in Units, as are the next three
	Footprint    uint32
	Envelope     uint32 // zero for one in the mirror, at the payload's offset
	EnvelopeSize uint16 // zero if there is no envelope
	Count        uint16 // and the Redelivered bit
	Token        Token
	Skipped      uint32 // since the link's previous descriptor
}

// Redelivered is set in the Count of a sample that a member of the group had before.
const Redelivered = 1 << 15

// Samples returns the count without its mark.
func (d *Descriptor) Samples() int { return int(d.Count &^ Redelivered) }

// Token is the publisher's name for a sample.
type Token = pool.ID

// Return hands back samples with consecutive tokens from one descriptor.
type Return struct {
	_     structs.HostLayout
	First Token
	Count uint32 // and a ReturnKind
}

// ReturnKind says what became of returned samples. All but Released are for a
// member of a group, and for one sample.
type ReturnKind uint32

// After the middle three, the member goes on reading the sample until it is Unpinned.
const (
	Released     ReturnKind = iota << 8
	Overflowed              // its Ring dropped the job unread
	Acknowledged            // the job is done
	Forfeited               // it was tried
	Declined                // it was not
	Unpinned
)

// Samples returns the count without the kind.
func (r Return) Samples() int { return int(r.Count & 0xff) }

// Kind returns the kind, which may be none of the above.
func (r Return) Kind() ReturnKind { return ReturnKind(r.Count &^ 0xff) }

// Changing these numbers requires a new version.
var (
	_ [128]byte = [unsafe.Offsetof(header{}.skipped)]byte{}
	_ [256]byte = [unsafe.Offsetof(header{}.subscriber)]byte{}
	_ [384]byte = [unsafe.Offsetof(header{}.priorities)]byte{}
	_ [56]byte  = [unsafe.Sizeof(Descriptor{})]byte{}
)

func headerOf(segment *shm.Segment) *header { return (*header)(unsafe.Pointer(&segment.Bytes()[0])) }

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

// Geometry gives the size of each of a link's lanes.
type Geometry struct {
	Kind     Kind `json:"kind"`
	Capacity int  `json:"capacity"`
	Returns  int  `json:"returns"`
}

func (g Geometry) valid() bool {
	return g.Kind.Valid() && g.queueSize() != 0 && fifo.Size[Return](g.Returns) != 0
}

func (g Geometry) queueSize() int {
	if g.Kind == FIFO {
		return fifo.Size[Descriptor](g.Capacity)
	}
	return ring.Size[Descriptor](g.Capacity)
}

func (g Geometry) stride() int {
	return (g.queueSize() + fifo.Size[Return](g.Returns) + pool.PageSize - 1) &^ (pool.PageSize - 1)
}

func (g Geometry) size() int { return pool.PageSize + MaxLanes*g.stride() }

// lane returns the memory of the ith lane's two queues.
func (g Geometry) lane(segment *shm.Segment, i int) (queue, returns []byte) {
	mem := segment.Bytes()[pool.PageSize+i*g.stride():][:g.stride()]
	return mem[:g.queueSize()], mem[g.queueSize():]
}
