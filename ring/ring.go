package ring

import "github.com/samepage-ipc/samepage/internal/spsc"

var (
	// ErrInvalid means a bad capacity, entry type or piece of memory.
	ErrInvalid = spsc.ErrInvalid
	// ErrFormat means that the memory does not hold a ring of this entry size and version.
	ErrFormat = spsc.ErrFormat
	// ErrCorrupt means that the other end stored an impossible read cursor.
	ErrCorrupt = spsc.ErrCorrupt
	// ErrClosed means that an end has closed. A consumer gets it after the last entry.
	ErrClosed = spsc.ErrClosed
	// ErrEmpty means that there is no entry now.
	ErrEmpty = spsc.ErrEmpty
)

const (
	// MaxCapacity is the largest capacity. The smallest is 1.
	MaxCapacity = spsc.MaxCapacity
	// MaxBatch is the most entries that one commit carries.
	MaxBatch = 64
)

// The slack lets new entries go in before old ones come out, so that a full
// ring never looks empty, even if its producer dies halfway.
var kind = spsc.Kind{Magic: 'r' | 'i'<<8 | 'n'<<16 | 'g'<<24, Slack: MaxBatch}

// Size returns the bytes that a ring needs, or 0 if the capacity is out of range.
func Size[T any](capacity int) int { return spsc.Size[T](kind, capacity) }

// Init formats zeroed memory as an empty ring that keeps the newest capacity entries.
func Init[T any](mem []byte, capacity int) error { return spsc.Init[T](kind, mem, capacity) }
