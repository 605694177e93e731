package shm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// New makes an anonymous segment of size bytes that the caller can write.
// The kernel holds everyone who attaches it to the access given by peers.
func New(format Format, size int, peers Access) (*Segment, error) {
	file, err := newMemfd(format, size)
	if err != nil {
		return nil, err
	}
	s, err := mapNew(file, format, size)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	var seals int
	if peers != ReadWrite {
		seals = unix.F_SEAL_FUTURE_WRITE // spares the mapping made above
	}
	if err := seal(file, seals); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func newMemfd(format Format, size int) (*os.File, error) {
	if err := checkRequest(format, size); err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate(format.Name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), format.Name)
	if err := file.Truncate(int64(headerBytes + size)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// seal fixes a memfd's size, and adds any more seals.
func seal(file *os.File, more int) error {
	_, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL|more)
	return os.NewSyscallError("fcntl(F_ADD_SEALS)", err)
}

// Attach maps the anonymous segment behind a descriptor from [Segment.File].
// It refuses a file that could shrink under the mapping. The caller keeps the
// descriptor and may close it at once.
func Attach(file *os.File, format Format, access Access) (*Segment, error) {
	if file == nil {
		return nil, fmt.Errorf("%w: the file is nil", ErrInvalid)
	}
	if err := CheckSealed(file); err != nil {
		return nil, err
	}
	return mapExisting(file, format, access)
}
