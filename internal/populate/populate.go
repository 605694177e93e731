// Package populate allocates and maps memory ahead of its use.
package populate

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
)

// ForWriting leaves the content as it is, even if others are writing. The memory must be
// writable, and start at a page.
func ForWriting(mem []byte) error {
	err := unix.Madvise(mem, unix.MADV_POPULATE_WRITE)
	if !errors.Is(err, unix.EINVAL) { // the answer of Linux before 5.14
		return os.NewSyscallError("madvise", err)
	}
	for at := 0; at < len(mem); at += os.Getpagesize() {
		atomic.AddUint32((*uint32)(unsafe.Pointer(&mem[at])), 0)
	}
	return nil
}
