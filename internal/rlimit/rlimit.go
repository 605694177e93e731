// Package rlimit reads the process's resource limits.
package rlimit

import (
	"math"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
)

// Soft returns the limit in force on a resource, or [math.MaxInt] if there is none.
func Soft(resource int) int {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(resource, &limit) // if that is refused, the kernel is left to say
	return int(min(limit.Cur, math.MaxInt))
}
