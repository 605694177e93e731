// Package clock reads the monotonic clock in a form that processes can compare.
package clock

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	_ "unsafe" // for go:linkname
)

// Now returns CLOCK_MONOTONIC in nanoseconds, with no system call. Package
// time only offers it relative to the start of the process.
//
//go:linkname Now runtime.nanotime
func Now() int64

// Machine returns [Now] as the initial time namespace sees it, so that readings
// from different containers are ordered.
func Machine() int64 {
	if !offsetKnown.Load() {
		readOffset()
	}
	return Now() - namespaceOffset.Load()
}

// The offset is read at its first use, since most programs have none.
var (
	namespaceOffset atomic.Int64
	offsetKnown     atomic.Bool
)

func readOffset() {
	// The file is empty under /proc/self once the main thread has exited, and
	// missing under /proc/thread-self, so go by this thread's number.
	thread, _ := os.Readlink("/proc/thread-self")
	text, err := os.ReadFile("/proc/" + filepath.Base(thread) + "/timens_offsets")
	var seconds, nanos int64
	_, _ = fmt.Sscanf(string(text), "monotonic %d %d", &seconds, &nanos) // a kernel without time namespaces has no such file
	namespaceOffset.Store(seconds*1e9 + nanos)
	offsetKnown.Store(!errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE))
}
