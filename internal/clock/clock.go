// Package clock reads the monotonic clock in a form that processes can compare.
package clock

import (
	"fmt"
	"os"
	"path/filepath"
	_ "unsafe" // for go:linkname
)

// Now returns CLOCK_MONOTONIC in nanoseconds, with no system call. Package
// time only offers it relative to the start of the process.
//
//go:linkname Now runtime.nanotime
func Now() int64

// Machine returns [Now] as the initial time namespace sees it, so that readings
// from different containers are ordered.
func Machine() int64 { return Now() - namespaceOffset }

var namespaceOffset = func() int64 {
	// The file is empty under /proc/self once the main thread has exited, and
	// missing under /proc/thread-self, so go by this thread's number.
	thread, _ := os.Readlink("/proc/thread-self")
	// A kernel without time namespaces has no such file, and no offset.
	text, _ := os.ReadFile("/proc/" + filepath.Base(thread) + "/timens_offsets")
	var seconds, nanos int64
	_, _ = fmt.Sscanf(string(text), "monotonic %d %d", &seconds, &nanos)
	return seconds*1e9 + nanos
}()
