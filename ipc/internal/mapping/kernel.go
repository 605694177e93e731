package mapping

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/shm"
)

// The Go runtime dies if a process's mappings reach vm.max_map_count, 65,530 by default.
const (
	maxMappings = 56000
	// reservedForGrowth is kept from new links, so that those that exist can go on.
	reservedForGrowth = 8000
)

// count is the mappings that this package has in the process.
var count atomic.Int64

// limit returns the most that count may reach.
func limit() int {
	if alias.Enabled {
		return maxMappings - alias.MaxMappings
	}
	return maxMappings
}

// MaxForLinks returns the number of mappings at which a process takes no new link.
func MaxForLinks() int { return limit() - reservedForGrowth }

// Spare returns how many more mappings the process can make before it reaches [MaxForLinks].
func Spare() int { return MaxForLinks() - int(count.Load()) }

// mapCounted makes a new mapping with create, within the limit.
func mapCounted(o Options, create func() ([]byte, error)) (mem []byte, err error) {
	total := int(count.Add(1))
	if total > limit() {
		err = fmt.Errorf("mapping %s: this process has its %d mappings: %w", o.Format.Name, limit(), unix.ENOMEM)
	} else {
		mem, err = create()
	}
	if err != nil {
		count.Add(-1)
	}
	return mem, err
}

// mapResult turns what the kernel says of a mapping of n bytes into a slice, or an error that names the limit.
func mapResult(start unsafe.Pointer, err error, n int, o Options) ([]byte, error) {
	switch {
	case err == nil:
		return unsafe.Slice((*byte)(start), n), nil
	case errors.Is(err, unix.ENOMEM):
		err = fmt.Errorf("%d bytes do not fit RLIMIT_AS (ulimit -v), the address space or vm.max_map_count: %w", n, err)
	case errors.Is(err, unix.EAGAIN):
		err = fmt.Errorf("after mlockall, it does not fit RLIMIT_MEMLOCK: %w", err)
	}
	return nil, &os.PathError{Op: "mmap", Path: o.Format.Name, Err: err}
}

// mapFile maps n bytes of a file. After mlockall a new mapping is locked and
// filled, so a sparse one starts as a page, and is enlarged once that is unlocked.
func mapFile(file *os.File, offset, n int, o Options) ([]byte, error) {
	protection, first := unix.PROT_READ, min(os.Getpagesize(), n)
	if o.Access == shm.ReadWrite {
		protection |= unix.PROT_WRITE
	}
	if o.Dense {
		first = n
	}
	return mapCounted(o, func() ([]byte, error) {
		start, err := unix.MmapPtr(int(file.Fd()), int64(offset), nil, uintptr(first), protection, unix.MAP_SHARED)
		mem, err := mapResult(start, err, first, o)
		if err != nil {
			return nil, err
		}
		// A core dump would fill every hole, and hold up the death notice meanwhile.
		err = os.NewSyscallError("madvise", unix.Madvise(mem, unix.MADV_DONTDUMP))
		if err == nil && first < n {
			mem, err = resize(mem, n, o)
		}
		if err != nil {
			_ = unix.MunmapPtr(start, uintptr(first))
		}
		return mem, err
	})
}

// resize enlarges a mapping to n bytes, perhaps at another address.
func resize(mem []byte, n int, o Options) ([]byte, error) { return remap(mem, len(mem), n, o) }

// duplicate maps n bytes from where a mapping starts in its file, and leaves that as it is.
func duplicate(mem []byte, n int, o Options) ([]byte, error) {
	return mapCounted(o, func() ([]byte, error) { return remap(mem, 0, n, o) })
}

// remap calls mremap(2), which moves so many bytes of a mapping, or with none leaves it in place.
func remap(mem []byte, moved, n int, o Options) ([]byte, error) {
	if !o.Dense {
		_ = unix.Munlock(mem) // or the new part would be filled; a filter that refuses it refuses mlockall too
	}
	start, err := unix.MremapPtr(unsafe.Pointer(&mem[0]), uintptr(moved), nil, uintptr(n), unix.MREMAP_MAYMOVE)
	return mapResult(start, err, n, o)
}

func unmap(mem []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(&mem[0]), uintptr(len(mem))) // fails only for a bad range
	count.Add(-1)
}

// keepLast unmaps all but the last n bytes of a mapping.
func keepLast(mem []byte, n int) []byte {
	_ = unix.MunmapPtr(unsafe.Pointer(&mem[0]), uintptr(len(mem)-n)) // fails only for a bad range
	return mem[len(mem)-n:]
}

// duplicationWorks is set once a mapping has been duplicated, which qemu-user cannot do.
var duplicationWorks atomic.Bool

// canDuplicate tries to duplicate a mapping, unless that is known to work.
func canDuplicate(mem []byte) bool {
	if !duplicationWorks.Load() {
		if page, err := unix.MremapPtr(unsafe.Pointer(&mem[0]), 0, nil, 1, unix.MREMAP_MAYMOVE); err == nil {
			duplicationWorks.Store(unix.MunmapPtr(page, 1) == nil)
		}
	}
	return duplicationWorks.Load()
}
