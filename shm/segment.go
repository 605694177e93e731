package shm

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fsize"
	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/internal/populate"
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
	access  Access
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
	if s.access != ReadWrite {
		return fmt.Errorf("%w: cannot touch a segment that is read-only", ErrInvalid)
	}
	return populate.ForWriting(s.mapping[:headerBytes+n])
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
	return fsize.Check(headerBytes + size)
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
	info, err := Check(file, format, access)
	if err != nil {
		return nil, err
	}
	return mapFile(file, int(info.Size()), access)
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
	s := &Segment{mapping: mapping, access: access}
	// A core dump would fill every hole, and hold up the death notice meanwhile.
	if err := unix.Madvise(mapping, unix.MADV_DONTDUMP); err != nil {
		return nil, errors.Join(os.NewSyscallError("madvise", err), s.Close())
	}
	return s, nil
}
