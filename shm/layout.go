package shm

import (
	"bytes"
	"errors"
	"fmt"
	"structs"
	"unsafe"
)

var (
	// ErrFormat means that a file is not a segment of the expected format.
	ErrFormat = errors.New("shm: not the expected segment")
	// ErrVersion means that a segment has the expected format, in another version.
	ErrVersion = errors.New("shm: format version mismatch")
)

// Format says what a segment holds. Creator and user must agree on both fields.
type Format struct {
	Name    string // at most 44 bytes
	Version uint32
}

// headerBytes keeps the user's bytes aligned to 4 KiB.
const headerBytes = 4096

var magic = [8]byte{'s', 'a', 'm', 'e', 'p', 'a', 'g', 'e'}

// header starts every segment. Its creator writes it before anyone else can
// reach the segment, and it never changes.
//
//	 0 +-------------------+
//	   | magic             |
//	 8 +-------------------+
//	   | size              |   of the user's bytes
//	16 +---------+---------+
//	   | version | name    |   padded with NULs
//	64 +---------+---------+   the user's bytes start at 4096
type header struct {
	_       structs.HostLayout
	magic   [8]byte
	size    uint64
	version uint32
	name    [44]byte
}

var _ [64]byte = [unsafe.Sizeof(header{})]byte{}

func headerOf(mapping []byte) *header { return (*header)(unsafe.Pointer(&mapping[0])) }

func (h *header) write(format Format, size int) {
	*h = header{magic: magic, size: uint64(size), version: format.Version}
	copy(h.name[:], format.Name)
}

// check compares a header with the format wanted and the size of its file. It takes a copy, so that
// a peer cannot change what has been checked.
func (h header) check(want Format, size int) error {
	name := string(bytes.TrimRight(h.name[:], "\x00"))
	switch {
	case h.magic != magic:
		return fmt.Errorf("%w: it has no segment header", ErrFormat)
	case name != want.Name:
		return fmt.Errorf("%w: it holds %q, not %q", ErrFormat, name, want.Name)
	case h.version != want.Version:
		return fmt.Errorf("%w: it holds version %d of %q, and this program uses version %d",
			ErrVersion, h.version, name, want.Version)
	case h.size != uint64(size):
		return fmt.Errorf("%w: it was made with %d bytes and now has %d", ErrFormat, h.size, size)
	}
	return nil
}
