// Package fsize checks RLIMIT_FSIZE before a file grows. The kernel's own answer is a
// SIGXFSZ, which kills a program in C, and an error that does not name the limit.
package fsize

import (
	"fmt"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/internal/rlimit"
)

// Limit returns the size of the largest file that the process may make.
func Limit() int { return rlimit.Soft(unix.RLIMIT_FSIZE) }

// Check returns an error that matches [unix.EFBIG] if no file may have that size.
func Check(size int) error {
	if limit := Limit(); size > limit {
		return fmt.Errorf("a file of %d bytes exceeds the RLIMIT_FSIZE of %d, which also applies to shared memory; raise it with ulimit -f: %w",
			size, limit, unix.EFBIG)
	}
	return nil
}
