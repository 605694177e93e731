package shm

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
)

// MaxSize is the size of the largest segment.
const MaxSize = 1 << 40

// ErrInvalid means that a size or a format name is out of range, or a file is nil.
var ErrInvalid = errors.New("shm: invalid argument")

// Access says what may be done to a segment's bytes.
type Access uint8

// Writing to a segment that is mapped ReadOnly faults.
const (
	ReadOnly Access = iota
	ReadWrite
)

// Segment is one mapping of shared memory.
type Segment struct {
	mapping mmap.MMap
	file    *os.File
}

// Bytes returns the segment's memory, which starts zeroed and aligned to 4 KiB.
// It returns nil after Close.
func (s *Segment) Bytes() []byte {
	if s.mapping == nil {
		return nil
	}
	return s.mapping[headerBytes:len(s.mapping):len(s.mapping)]
}

// File returns the descriptor of a segment made by [New] or [Create], to pass
// to another process. The segment still owns it.
func (s *Segment) File() *os.File { return s.file }

// Touch allocates and maps the first n bytes now, so that writing them later
// takes no page fault.
func (s *Segment) Touch(n int) error {
	if n < 0 || n > len(s.Bytes()) {
		return fmt.Errorf("%w: cannot touch %d of %d bytes", ErrInvalid, n, len(s.Bytes()))
	}
	if n == 0 {
		return nil
	}
	return os.NewSyscallError("madvise", unix.Madvise(s.mapping[:headerBytes+n], unix.MADV_POPULATE_WRITE))
}

// CloseFile gives up the descriptor and keeps the mapping.
func (s *Segment) CloseFile() error {
	file := s.file
	if file == nil {
		return nil
	}
	s.file = nil
	return file.Close()
}

// Close unmaps the segment. It may be called twice.
func (s *Segment) Close() error {
	var err error
	if s.mapping != nil {
		err = s.mapping.Unmap()
		s.mapping = nil
	}
	return errors.Join(err, s.CloseFile())
}

func checkRequest(format Format, size int) error {
	if size <= 0 || size > MaxSize {
		return fmt.Errorf("%w: size %d is not between 1 and %d", ErrInvalid, size, MaxSize)
	}
	if limit := len(header{}.name); len(format.Name) > limit {
		return fmt.Errorf("%w: format name %q is longer than %d bytes", ErrInvalid, format.Name, limit)
	}
	if strings.ContainsRune(format.Name, 0) {
		return fmt.Errorf("%w: format name %q contains a NUL", ErrInvalid, format.Name)
	}
	return nil
}

// mapNew maps a file that already has its size, and writes the header. On
// success the segment owns the file.
func mapNew(file *os.File, format Format, size int) (*Segment, error) {
	s, err := mapFile(file, headerBytes+size, ReadWrite)
	if err != nil {
		return nil, err
	}
	headerOf(s.mapping).write(format, size)
	s.file = file
	return s, nil
}

func mapExisting(file *os.File, format Format, access Access) (*Segment, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	size := int(info.Size()) - headerBytes
	if !info.Mode().IsRegular() || size <= 0 || size > MaxSize {
		return nil, fmt.Errorf("%s: %w: it is not a file of a segment's size", file.Name(), ErrFormat)
	}
	s, err := mapFile(file, headerBytes+size, access)
	if err != nil && forbids(file, access) {
		return nil, forbiddenError{err}
	} else if err != nil {
		return nil, err
	}
	if err := headerOf(s.mapping).check(format, size); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", file.Name(), err), s.Close())
	}
	return s, nil
}

// forbiddenError is a refusal that lies in the file itself, and so also matches [ErrFormat].
type forbiddenError struct{ error }

func (e forbiddenError) Unwrap() []error { return []error{e.error, ErrFormat} }

// forbids reports whether a descriptor can never be mapped with that access. The
// error of mmap does not tell, since a security policy gives the same ones.
func forbids(file *os.File, access Access) bool {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	mode := flags & unix.O_ACCMODE
	if err == nil && (flags&unix.O_PATH != 0 || mode != unix.O_RDWR && (mode != unix.O_RDONLY || access == ReadWrite)) {
		return true
	}
	seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0)
	return err == nil && access == ReadWrite && seals&(unix.F_SEAL_WRITE|unix.F_SEAL_FUTURE_WRITE) != 0
}

func mapFile(file *os.File, length int, access Access) (*Segment, error) {
	protection := mmap.RDONLY
	if access == ReadWrite {
		protection = mmap.RDWR
	}
	mapping, err := mmap.MapRegion(file, length, protection, 0, 0)
	if errors.Is(err, unix.EAGAIN) {
		err = fmt.Errorf("after mlockall, its %d bytes do not fit RLIMIT_MEMLOCK: %w", length, err)
	}
	if err != nil {
		return nil, &os.PathError{Op: "mmap", Path: file.Name(), Err: err}
	}
	s := &Segment{mapping: mapping}
	// A core dump would fill every hole, and hold up the death notice meanwhile.
	if err := unix.Madvise(mapping, unix.MADV_DONTDUMP); err != nil {
		return nil, errors.Join(os.NewSyscallError("madvise", err), s.Close())
	}
	return s, nil
}
