package shm

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are for a program that maps a segment's file by itself, such as only in part.

// HeaderSize is where a segment's bytes start in its file.
const HeaderSize = headerBytes

// NewFile is [New] for a segment that anyone with its descriptor can write, and maps nothing.
func NewFile(format Format, size int) (*os.File, error) {
	file, err := newMemfd(format, size)
	if err != nil {
		return nil, err
	}
	err = writeHeader(file, format, size)
	if err == nil {
		err = seal(file, 0)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// InitFile makes a segment of an empty file. It stays sparse, so allocate whatever is written through a mapping.
func InitFile(file *os.File, format Format, size int) error {
	if err := checkRequest(format, size); err != nil {
		return err
	}
	if err := file.Truncate(int64(headerBytes + size)); err != nil {
		return err
	}
	return writeHeader(file, format, size)
}

func writeHeader(file *os.File, format Format, size int) error {
	var h header
	h.write(format, size)
	_, err := file.WriteAt(h.bytes(), 0)
	return err
}

// Check returns what Stat does, if a file is a segment of that format and allows that access.
func Check(file *os.File, format Format, access Access) (os.FileInfo, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	size := int(info.Size()) - headerBytes
	if !info.Mode().IsRegular() || size <= 0 || size > MaxSize {
		return nil, fmt.Errorf("%s: %w: it is not a file of a segment's size", file.Name(), ErrFormat)
	}
	if errno := accessDenied(file, access); errno != nil {
		return nil, forbiddenError{&os.PathError{Op: "mmap", Path: file.Name(), Err: errno}}
	}
	var h header
	if _, err := file.ReadAt(h.bytes(), 0); err != nil {
		return nil, err
	}
	if err := h.check(format, size); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return info, nil
}

// CheckSealed returns an error that matches [ErrFormat] if a file could shrink under a mapping.
func CheckSealed(file *os.File) error {
	seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EBADF) { // which are for other kinds of file
		return os.NewSyscallError("fcntl(F_GET_SEALS)", err)
	}
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return fmt.Errorf("%s: %w: it is not sealed against shrinking", file.Name(), ErrFormat)
	}
	return nil
}

// forbiddenError is a refusal that lies in the file itself, and so also matches [ErrFormat].
type forbiddenError struct{ error }

func (e forbiddenError) Unwrap() []error { return []error{e.error, ErrFormat} }

// accessDenied returns what mmap would, if a descriptor can never be mapped with that access. The
// error of mmap itself does not tell, since a security policy gives the same ones.
func accessDenied(file *os.File, access Access) error {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	mode := flags & unix.O_ACCMODE
	if err == nil && (flags&unix.O_PATH != 0 || mode != unix.O_RDWR && (mode != unix.O_RDONLY || access == ReadWrite)) {
		return unix.EACCES
	}
	if access == ReadWrite {
		if seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0); err == nil && seals&(unix.F_SEAL_WRITE|unix.F_SEAL_FUTURE_WRITE) != 0 {
			return unix.EPERM
		}
	}
	return nil
}

func (h *header) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(h)), unsafe.Sizeof(*h)) }
