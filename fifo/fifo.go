package fifo

import (
	"errors"

	"github.com/samepage-ipc/samepage/internal/spsc"
)

var (
	// ErrInvalid means a bad capacity, entry type or piece of memory.
	ErrInvalid = spsc.ErrInvalid
	// ErrFormat means that the memory does not hold a FIFO of this entry size and version.
	ErrFormat = spsc.ErrFormat
	// ErrCorrupt means that the consumer stored an impossible read cursor.
	ErrCorrupt = spsc.ErrCorrupt
	// ErrClosed means that an end has closed. A consumer gets it after the last entry.
	ErrClosed = spsc.ErrClosed
	// ErrEmpty means that there is no entry now.
	ErrEmpty = spsc.ErrEmpty
	// ErrFull means that there is no room now.
	ErrFull = errors.New("queue: full")
)

// MaxCapacity is the largest capacity. The smallest is 1.
const MaxCapacity = spsc.MaxCapacity

var kind = spsc.Kind{Magic: 'f' | 'i'<<8 | 'f'<<16 | 'o'<<24}

// Size returns the bytes that a FIFO needs, or 0 if the capacity is out of range.
func Size[T any](capacity int) int { return spsc.Size[T](kind, capacity) }

// Init formats zeroed memory as an empty FIFO that holds exactly capacity entries.
func Init[T any](mem []byte, capacity int) error { return spsc.Init[T](kind, mem, capacity) }
