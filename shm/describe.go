package shm

import (
	"bytes"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Description is what a segment's header and file say of it.
type Description struct {
	Format
	Size     int // of the user's bytes
	Resident int // see [Resident]
}

// Describe reads the header of the named segment at path, whatever its format.
// It maps nothing. For any other file the error matches [ErrFormat].
func Describe(path string) (Description, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Description{}, err
	}
	if !info.Mode().IsRegular() { // opening a device can have effects
		return Description{}, fmt.Errorf("%s: %w: it is not a regular file", path, ErrFormat)
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return Description{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	var h header
	if info.Size() >= int64(len(h.bytes())) {
		if _, err := file.ReadAt(h.bytes(), 0); err != nil {
			return Description{}, err
		}
	}
	d := Description{Format{string(bytes.TrimRight(h.name[:], "\x00")), h.version}, int(info.Size()) - headerBytes, Resident(info)}
	if err := h.check(d.Format, d.Size); err != nil {
		return Description{}, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

// Resident returns the bytes that are allocated to a segment's file, in memory
// or in swap, with its header.
func Resident(info os.FileInfo) int {
	const blockBytes = 512
	return int(info.Sys().(*syscall.Stat_t).Blocks) * blockBytes
}
