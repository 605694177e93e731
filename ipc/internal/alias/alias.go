// Package alias is the mode SAMEPAGE_CHECK=1. Each slice that a user gets is a
// second mapping of the shared pages, which can be taken away without disturbing
// anyone else, so that a late use faults where it happens.
package alias

import (
	"errors"
	"log/slog"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/internal/rlimit"
)

// Enabled never changes while a process runs.
var Enabled = os.Getenv("SAMEPAGE_CHECK") == "1"

// MaxMappings is the most that the mode adds to a process's.
const MaxMappings = maxLive + maxQuarantined

const (
	maxLive        = 16384
	maxQuarantined = 8192
)

// maxQuarantinedBytes returns the address space that ended slices may keep reserved. They take no memory.
func maxQuarantinedBytes() uintptr { return uintptr(min(64<<30, rlimit.Soft(unix.RLIMIT_AS)/32)) }

var errTooMany = errors.New("too many loans and samples are in use at once")

// region is the pages of one second mapping.
type region struct {
	start unsafe.Pointer
	size  uintptr
}

var (
	mu               sync.Mutex
	live             = map[*byte]region{} // by the first byte of the slice
	quarantine       []region             // oldest first
	quarantinedBytes uintptr
	warning          sync.Once
)

// Of returns the same bytes at a new address, until [End]. They must lie in a
// shared mapping. If it cannot, it logs that once and returns b.
func Of(b []byte) []byte {
	if len(b) == 0 {
		return b
	}
	mu.Lock()
	defer mu.Unlock()
	first := unsafe.Pointer(unsafe.SliceData(b))
	lead := int(uintptr(first)) % os.Getpagesize()
	r := region{size: uintptr(lead + len(b))}
	err := errTooMany
	if len(live) < maxLive { // an old size of zero leaves the old mapping in place
		r.start, err = unix.MremapPtr(unsafe.Add(first, -lead), 0, nil, r.size, unix.MREMAP_MAYMOVE)
	}
	if err != nil {
		// Callers hold locks that a handler which publishes would need.
		warning.Do(func() { go slog.Warn("ipc: SAMEPAGE_CHECK leaves some slices unchecked", "cause", err) })
		return b
	}
	moved := (*byte)(unsafe.Add(r.start, lead))
	live[moved] = r
	return unsafe.Slice(moved, len(b))
}

// End makes a slice from [Of], or a prefix of one, fault from now on. It leaves
// any other slice alone.
func End(b []byte) { EndAt(unsafe.SliceData(b)) }

// EndAt is [End] for a slice's address.
func EndAt(first *byte) {
	mu.Lock()
	defer mu.Unlock()
	r, found := live[first]
	if !found {
		return
	}
	delete(live, first)
	// Unlike mprotect this lets go of the pool, and unlike munmap it keeps the
	// address from being used again.
	const reserve = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	_, _ = unix.MmapPtr(-1, 0, r.start, r.size, unix.PROT_NONE, reserve) // else it lasts until the munmap below
	quarantine = append(quarantine, r)
	quarantinedBytes += r.size
	maxBytes := maxQuarantinedBytes()
	for len(quarantine) > maxQuarantined || quarantinedBytes > maxBytes {
		oldest := quarantine[0]
		quarantine = quarantine[1:]
		quarantinedBytes -= oldest.size
		_ = unix.MunmapPtr(oldest.start, oldest.size)
	}
}
