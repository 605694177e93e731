// Package spsc is the single-producer, single-consumer queue under packages
// ring and fifo: its bytes, its two cursors and its waits. What happens when it
// is full is left to them.
package spsc

import (
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/plain"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/shm"
)

// The errors are documented where ring and fifo export them.
var (
	ErrInvalid = errors.New("queue: invalid argument")
	ErrFormat  = errors.New("queue: not the expected format")
	ErrCorrupt = errors.New("queue: the other end corrupted the read cursor")
	ErrClosed  = errors.New("queue: closed")
	ErrEmpty   = errors.New("queue: empty")
)

// MaxCapacity is the largest capacity of a queue.
const MaxCapacity = 1 << 30

const version = 1

// Kind tells a ring's memory from a FIFO's.
type Kind struct {
	Magic uint32
	Slack int // slots beyond the capacity
}

// header starts a queue. Words with different writers lie two cache lines
// apart, because processors fetch lines in pairs.
//
//	byte                           writer
//	  0 +----------+----------+
//	    | magic    | version  |    creator, magic last
//	  8 +----------+----------+
//	    | capacity | slotSize |    creator
//	 16 +----------+----------+
//	    | writerClosed        |    producer, after its last commit
//	 20 +---------------------+
//	    | readerClosed        |    consumer
//	 24 +---------------------+
//	    | attached            |    producer, when it attaches
//	128 +---------------------+
//	    | tail                |    consumer; in a ring both, by compare-and-swap
//	136 +---------------------+
//	    | yield               |    a ring's consumer
//	256 +---------------------+
//	    | filled              |    bell: the consumer sleeps, the producer rings
//	384 +---------------------+
//	    | drained             |    bell: the producer sleeps, the consumer rings
//	512 +---------------------+    slots follow, a power of two of them
type header struct {
	_            structs.HostLayout
	magic        atomic.Uint32
	version      uint32
	capacity     uint32
	slotSize     uint32
	writerClosed atomic.Uint32
	readerClosed atomic.Uint32
	attached     atomic.Uint32
	_            [100]byte
	tail         uint64 // position of the oldest unread entry
	yield        shm.Request
	_            [112]byte
	filled       shm.Bell
	_            [112]byte
	drained      shm.Bell
	_            [112]byte
}

const headerSize = int(unsafe.Sizeof(header{}))

// Changing these numbers requires a new version.
var (
	_ [128]byte = [unsafe.Offsetof(header{}.tail)]byte{}
	_ [256]byte = [unsafe.Offsetof(header{}.filled)]byte{}
	_ [384]byte = [unsafe.Offsetof(header{}.drained)]byte{}
	_ [512]byte = [headerSize]byte{}
)

// slot starts with a stamp, and the entry follows. There is no shared write
// cursor: the stamp announces the entry, so one cache line carries both.
//
// The stamp is the position after the entry, once that is whole. The producer
// writes both, except that a consumer may seal an empty slot by compare-and-swap.
// A repeated entry fills only the first of its slots, and the others are the
// consumer's.
type slot struct{ stamp uint64 }

func (s *slot) entry() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(s), unsafe.Sizeof(*s)) }

// slotSize is never just the stamp's, so that entry stays within the slot.
func slotSize(entry reflect.Type) uintptr { return unsafe.Sizeof(slot{}) + (max(entry.Size(), 1)+7)&^7 }

// sealed marks the stamp of the slot where the consumer stopped for good.
const sealed = 1 << 63

// queue is one end's view. Its geometry is a private copy, so nothing that the
// other end writes can lead outside the memory.
//
// The ends are not generic, since calls between generic types are too dear to
// inline. They give entries as pointers, for ring and fifo to cast.
type queue struct {
	header   *header
	slots    unsafe.Pointer
	slotSize uintptr
	mask     uint64
	capacity uint64
}

func (q *queue) slot(position uint64) *slot {
	return (*slot)(unsafe.Add(q.slots, uintptr(position&q.mask)*q.slotSize))
}

// end returns the first position from start on that has no entry.
func (q *queue) end(start uint64) uint64 {
	position := start
	for position-start <= q.mask {
		n := q.repeats(position)
		if n == 0 {
			break
		}
		position += n
	}
	return position
}

// repeats returns how many positions the entry at a position fills, or zero if the
// slot is empty or has been lapped. The load pairs with the store in Commit:
// reading the entry first could return the previous lap's.
func (q *queue) repeats(position uint64) uint64 {
	n := atomic.LoadUint64(&q.slot(position).stamp) - position
	if n-1 > q.mask {
		return 0
	}
	race.Acquire()
	return n
}

// Capacity returns the number of entries that the queue keeps.
func (q *queue) Capacity() int { return int(q.capacity) }

func (k Kind) slots(capacity int) int { return 1 << bits.Len(uint(capacity+k.Slack-1)) }

// Size returns the bytes that a queue needs, or 0 for a capacity out of range.
func Size[T any](kind Kind, capacity int) int {
	if capacity < 1 || capacity > MaxCapacity {
		return 0
	}
	return headerSize + kind.slots(capacity)*int(slotSize(reflect.TypeFor[T]()))
}

func headerOf[T any](mem []byte) (*header, error) {
	if err := plain.Check(reflect.TypeFor[T]()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if len(mem) < headerSize || uintptr(unsafe.Pointer(&mem[0]))%8 != 0 {
		return nil, fmt.Errorf("%w: memory must be aligned to 8 bytes and hold at least %d", ErrInvalid, headerSize)
	}
	return (*header)(unsafe.Pointer(&mem[0])), nil
}

// Init formats zeroed memory as an empty queue. It touches only the header.
func Init[T any](kind Kind, mem []byte, capacity int) error {
	size := Size[T](kind, capacity)
	if size == 0 {
		return fmt.Errorf("%w: capacity %d is not between 1 and %d", ErrInvalid, capacity, MaxCapacity)
	}
	if len(mem) < size {
		return fmt.Errorf("%w: capacity %d needs %d bytes, not %d", ErrInvalid, capacity, size, len(mem))
	}
	h, err := headerOf[T](mem)
	if err != nil {
		return err
	}
	if *(*[headerSize]byte)(mem) != [headerSize]byte{} {
		return fmt.Errorf("%w: the memory is not zeroed; it may already hold a queue", ErrInvalid)
	}
	h.version, h.capacity, h.slotSize = version, uint32(capacity), uint32(slotSize(reflect.TypeFor[T]()))
	h.magic.Store(kind.Magic) // pairs with the load in attach
	return nil
}

func attach[T any](kind Kind, mem []byte) (queue, error) {
	h, err := headerOf[T](mem)
	if err != nil {
		return queue{}, err
	}
	magic := h.magic.Load()
	capacity, slotBytes := int(h.capacity), uint32(slotSize(reflect.TypeFor[T]()))
	switch size := Size[T](kind, capacity); {
	case magic != kind.Magic:
		err = errors.New("the memory was not initialized as this kind of queue")
	case h.version != version:
		err = fmt.Errorf("it has version %d, and this program uses version %d", h.version, version)
	case h.slotSize != slotBytes:
		err = fmt.Errorf("its slots hold %d bytes, and those of %s need %d", h.slotSize, reflect.TypeFor[T](), slotBytes)
	case size == 0 || size > len(mem):
		err = fmt.Errorf("its capacity of %d does not fit in %d bytes", capacity, len(mem))
	default:
		return queue{h, unsafe.Pointer(&mem[headerSize]), uintptr(slotBytes), uint64(kind.slots(capacity) - 1), uint64(capacity)}, nil
	}
	return queue{}, fmt.Errorf("%w: %w", ErrFormat, err)
}
