// Package fallocate reserves a file's space, so that a later write cannot fail or fault for lack of it.
package fallocate

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
)

// Range is fallocate(2), repeated for as long as a signal interrupts it. The error is the bare errno.
func Range(file *os.File, mode uint32, offset, n int64) error {
	for {
		if err := unix.Fallocate(int(file.Fd()), mode, offset, n); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
