package link

import (
	"os"
	"unsafe"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

// MaxCapacity bounds a subscriber's queue and its holding limit.
const MaxCapacity = 1 << 24

// Kind is a subscriber's kind of queue.
type Kind string

// The kinds. A Rendezvous is stored as a ring, so that the publisher can withdraw a sample that it has offered.
const (
	Ring       Kind = "ring"
	FIFO       Kind = "fifo"
	Rendezvous Kind = "rendezvous"
)

// Valid reports whether k is one of the kinds.
func (k Kind) Valid() bool { return k == Ring || k == FIFO || k == Rendezvous }

// LaneConfig gives the kind and size of every lane of a link, and so the link's layout.
type LaneConfig struct {
	Kind           Kind `json:"kind"`
	Capacity       int  `json:"capacity"` // of the queue of entries
	ReturnCapacity int  `json:"returns"`  // of the queue of returns
}

func (c LaneConfig) valid() bool {
	return c.Kind.Valid() && c.entryQueueBytes() != 0 && c.returnQueueBytes() != 0
}

// roundUp rounds n up to a multiple of a power of two.
func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// cacheLinePair is the bytes that processors fetch together. The parts of a lane do not share any.
const cacheLinePair = 128

func (c LaneConfig) entryQueueBytes() int {
	if c.Kind == FIFO {
		return roundUp(fifo.Size[Entry](c.Capacity), cacheLinePair)
	}
	return roundUp(ring.Size[Entry](c.Capacity), cacheLinePair)
}

func (c LaneConfig) returnQueueBytes() int {
	return roundUp(fifo.Size[Return](c.ReturnCapacity), cacheLinePair)
}

// headerCount returns how many run headers a lane has. They are so many that one is overwritten
// only after the queue's tail has passed all its entries.
func (c LaneConfig) headerCount() int {
	if c.Capacity+MaxRun <= runNumbers {
		return c.Capacity + MaxRun
	}
	return ((c.Capacity+MaxRun)/runNumbers + 2) * runNumbers
}

func (c LaneConfig) laneBytes() int {
	headerBytes := c.headerCount() * int(unsafe.Sizeof(RunHeader{}))
	return roundUp(c.entryQueueBytes()+c.returnQueueBytes()+headerBytes, slab.PageSize)
}

// linkBytes returns the size of a link's header and of so many lanes.
func (c LaneConfig) linkBytes(lanes int) int { return slab.PageSize + lanes*c.laneBytes() }

// mapLink maps a link's header and its first lane.
func (c LaneConfig) mapLink(file *os.File) (*mapping.View, error) {
	return mapping.Open(file, mapping.Options{Format: linkFormat, Access: shm.ReadWrite, Bytes: c.linkBytes(1)})
}

// mapLanes grows a link's view to at least so many lanes. Those that are in use keep their addresses.
func (c LaneConfig) mapLanes(view *mapping.View, lanes int) error {
	return view.Grow(c.linkBytes(lanes), c.linkBytes(4*lanes))
}

// laneMemory returns the three parts of the ith lane, which must be mapped.
func (c LaneConfig) laneMemory(view *mapping.View, i int) (entries, returns []byte, headers runHeaders) {
	lane := view.Bytes()[c.linkBytes(i):][:c.laneBytes()]
	returnsAt := c.entryQueueBytes()
	headersAt := returnsAt + c.returnQueueBytes()
	headers = unsafe.Slice((*RunHeader)(unsafe.Pointer(&lane[headersAt])), c.headerCount())
	return lane[:returnsAt], lane[returnsAt:headersAt], headers
}
