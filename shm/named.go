package shm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fallocate"
	"github.com/samepage-ipc/samepage/internal/fault"
)

// Create makes a named segment of size bytes, with exactly the permissions
// given. It appears at path whole or not at all. If path exists, the error
// matches [fs.ErrExist]. Remove it with [os.Remove].
func Create(path string, format Format, size int, perm fs.FileMode) (*Segment, error) {
	if err := checkRequest(format, size); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".segment-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // the link below is the name that matters

	fault.At("segment/created")
	if err := fallocate.Range(file, 0, 0, int64(headerBytes+size)); err != nil {
		return nil, errors.Join(&os.PathError{Op: "allocate", Path: path, Err: err}, file.Close())
	}
	s, err := mapNew(file, format, size)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	fault.At("segment/mapped")
	err = file.Chmod(perm)
	if err == nil {
		err = os.Link(file.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Open maps the named segment at path.
func Open(path string, format Format, access Access) (*Segment, error) {
	flag := os.O_RDONLY
	if access == ReadWrite {
		flag = os.O_RDWR
	}
	file, err := os.OpenFile(path, flag|unix.O_NONBLOCK, 0) // opening a pipe must not hang
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // nothing was written through it
	return OpenFile(file, format, access)
}

// OpenFile is [Open] for a named segment's descriptor, which the caller keeps.
// Whoever can write that file can truncate it and so crash its users: between
// processes that do not trust each other, use [New] and [Attach].
func OpenFile(file *os.File, format Format, access Access) (*Segment, error) {
	return mapExisting(file, format, access)
}
