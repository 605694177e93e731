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
	s, err := mapNew(file, format, size)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	seals := unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL
	if peers != ReadWrite {
		seals |= unix.F_SEAL_FUTURE_WRITE // spares the mapping made above
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals); err != nil {
		return nil, errors.Join(os.NewSyscallError("fcntl(F_ADD_SEALS)", err), s.Close())
	}
	return s, nil
}

// Attach maps the anonymous segment behind a descriptor from [Segment.File].
// It refuses a file that could shrink under the mapping. The caller keeps the
// descriptor and may close it at once.
func Attach(file *os.File, format Format, access Access) (*Segment, error) {
	if file == nil {
		return nil, fmt.Errorf("%w: the file is nil", ErrInvalid)
	}
	seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EBADF) { // which are for other kinds of file
		return nil, os.NewSyscallError("fcntl(F_GET_SEALS)", err)
	}
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, fmt.Errorf("%s: %w: it is not sealed against shrinking", file.Name(), ErrFormat)
	}
	return mapExisting(file, format, access)
}
