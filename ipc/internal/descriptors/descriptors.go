// Package descriptors tells how near the process is to its RLIMIT_NOFILE.
package descriptors

import (
	"math"
	"sync/atomic"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
)

var kept atomic.Int64

// Count follows the opening of sockets or pools, and with a negative number their closing.
func Count(n int) { kept.Add(int64(n)) }

// Usage returns the limit, and how many are open. Before Linux 6.2 that is only those that were counted.
func Usage() (limit, open int) {
	nofile := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	var table unix.Stat_t
	// If these are refused, the kernel is left to say when there are too many.
	_, _ = unix.Getrlimit(unix.RLIMIT_NOFILE, &nofile), unix.Stat("/proc/thread-self/fd", &table)
	return int(min(nofile.Cur, math.MaxInt32)), int(max(table.Size, kept.Load()))
}
