// Package mapping maps segments only as far as they are used, and counts the process's mappings.
//
// A pool's file is sparse and can be hundreds of gigabytes, so mapping each whole would use up the
// address space. A [View] maps a segment's start and grows on demand. Where even that does not fit,
// a [Window] maps one range.
package mapping

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/rlimit"
	"github.com/samepage-ipc/samepage/shm"
)

// Options says how to map a segment.
type Options struct {
	Format shm.Format
	Access shm.Access
	// Bytes is how much of it to map at first.
	Bytes int
	// Dense is for a part that takes memory anyway, and that mlockall may therefore lock.
	// Any other stays unlocked, since locking would fill it.
	Dense bool
}

// View is the start of a segment. It grows by mapping more at another address, which needs
// no descriptor, and what was mapped before stays valid. It is not safe for concurrent use.
type View struct {
	base    *baseMapping
	current []byte   // the largest mapping, with the segment's header
	old     [][]byte // those that it has replaced, which may still be referred to
	size    int
}

// identity is equal for mappings that can be shared. No other file gets an inode's number while it is mapped.
type identity struct {
	device, inode uint64
	Options
}

// baseMapping is a segment's first mapping, which all of a process's views of it have in common.
type baseMapping struct {
	identity
	mem   []byte
	file  *os.File // only where a mapping cannot be duplicated
	views int
}

var (
	mu         sync.Mutex
	byIdentity = map[identity]*baseMapping{}
)

// Open maps a segment from a descriptor, which the caller keeps.
func Open(file *os.File, o Options) (*View, error) {
	info, err := shm.Check(file, o.Format, o.Access)
	if err != nil {
		return nil, err
	}
	stat, size := info.Sys().(*syscall.Stat_t), int(info.Size())-shm.HeaderSize
	o.Bytes = min(o.Bytes, size)
	id := identity{stat.Dev, stat.Ino, o}

	mu.Lock()
	defer mu.Unlock()
	s := byIdentity[id]
	if s == nil {
		s = &baseMapping{identity: id}
		if err := s.open(file, size); err != nil {
			return nil, err
		}
		byIdentity[id] = s
	}
	s.views++
	return &View{base: s, current: s.mem, size: size}, nil
}

// open makes the mapping, and keeps a descriptor if views will need one to grow.
func (s *baseMapping) open(file *os.File, size int) (err error) {
	s.mem, err = mapFile(file, 0, shm.HeaderSize+s.Bytes, s.Options)
	if err != nil {
		return err
	}
	if s.Bytes == size || canDuplicate(s.mem) {
		return nil
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		unmap(s.mem)
		return os.NewSyscallError("fcntl(F_DUPFD_CLOEXEC)", err)
	}
	s.file = os.NewFile(uintptr(fd), file.Name())
	return nil
}

// mapAgain makes a second mapping of the first n bytes of the segment.
func (s *baseMapping) mapAgain(n int) ([]byte, error) {
	if s.file != nil {
		return mapFile(s.file, 0, shm.HeaderSize+n, s.Options)
	}
	return duplicate(s.mem, shm.HeaderSize+n, s.Options)
}

// Bytes returns what is mapped of the segment's memory.
func (v *View) Bytes() []byte { return v.current[shm.HeaderSize:len(v.current):len(v.current)] }

// WithHeader is Bytes with the segment's header before it, so it starts at a page of any size.
func (v *View) WithHeader() []byte { return v.current }

// Size returns the size of the whole segment.
func (v *View) Size() int { return v.size }

// Grow maps at least the needed bytes, and if it can the wanted ones.
func (v *View) Grow(needed, wanted int) error {
	old, wasGrown := v.current, v.grown()
	err := v.enlarge(needed, wanted, v.base.mapAgain)
	if wasGrown && len(v.current) > len(old) {
		_ = unix.Madvise(old, unix.MADV_DONTNEED) // or its pages would count twice as resident
		v.old = append(v.old, old)
	}
	return err
}

// Move is Grow for a view that nothing refers to. It takes less address space, and the pages stay mapped.
func (v *View) Move(needed, wanted int) error {
	v.UnmapOld()
	if !v.grown() {
		return v.Grow(needed, wanted)
	}
	return v.enlarge(needed, wanted, func(n int) ([]byte, error) {
		mem, err := resize(v.current, shm.HeaderSize+n, v.base.Options)
		if err == nil {
			grownBytes.Add(-int64(len(v.current)))
		}
		return mem, err
	})
}

// enlarge replaces the current mapping with one from mapAnew, unless it has the needed bytes.
func (v *View) enlarge(needed, wanted int, mapAnew func(n int) ([]byte, error)) error {
	if needed <= len(v.Bytes()) {
		return nil
	}
	if needed > v.size {
		return fmt.Errorf("%w: %d bytes of %d cannot be mapped", shm.ErrFormat, needed, v.size)
	}
	mem, err := mapAnew(min(max(needed, wanted), v.size))
	if errors.Is(err, unix.ENOMEM) && wanted > needed {
		mem, err = mapAnew(needed)
	}
	if err == nil {
		grownBytes.Add(int64(len(mem)))
		v.current = mem
	}
	return err
}

// grownBytes is what the process's views take beyond their first mappings.
var grownBytes atomic.Int64

func unmapGrown(mem []byte) {
	grownBytes.Add(-int64(len(mem)))
	unmap(mem)
}

// Affordable reports whether a view that could do without may grow to so many bytes. It stays
// that large, so together such views leave most of RLIMIT_AS to the heap and to windows.
func Affordable(bytes int) bool {
	const share = 16
	return int(grownBytes.Load())+bytes <= rlimit.Soft(unix.RLIMIT_AS)/share
}

func (v *View) grown() bool { return len(v.current) > len(v.base.mem) }

// HasOld reports whether UnmapOld has anything to do.
func (v *View) HasOld() bool { return len(v.old) > 0 }

// UnmapOld unmaps what Grow has replaced, but for the first mapping.
func (v *View) UnmapOld() {
	for _, mem := range v.old {
		unmapGrown(mem)
	}
	v.old = nil
}

// Shrink leaves only the first mapping, and reports whether there was another.
func (v *View) Shrink() bool {
	if !v.grown() {
		return false
	}
	v.UnmapOld()
	unmapGrown(v.current)
	v.current = v.base.mem
	return true
}

// Clone returns another view of the segment, as it was at first. Any goroutine may call it before Close.
func (v *View) Clone() *View {
	mu.Lock()
	defer mu.Unlock()
	v.base.views++
	return &View{base: v.base, current: v.base.mem, size: v.size}
}

// Close unmaps the view. It may be called twice.
func (v *View) Close() {
	if v.current == nil {
		return
	}
	v.Shrink()
	v.current = nil
	mu.Lock()
	s := v.base
	s.views--
	last := s.views == 0
	if last {
		delete(byIdentity, s.identity)
	}
	mu.Unlock()
	if last { // without the lock, since the last mapping of a large pool takes long to free
		unmap(s.mem)
		_ = s.file.Close() // also if it is nil
	}
}
