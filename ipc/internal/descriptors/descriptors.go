// Package descriptors tells how near the process is to its RLIMIT_NOFILE.
package descriptors

import (
	"math"
	"sync/atomic"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/internal/rlimit"
)

// kept is the descriptors that have been counted.
var kept atomic.Int64

// Count records that n sockets or pools have been opened, or with a negative number closed.
func Count(n int) { kept.Add(int64(n)) }

func limit() int { return min(rlimit.Soft(unix.RLIMIT_NOFILE), math.MaxInt32) }

// Usage returns the limit, and how many descriptors are open. Before Linux 6.2 that is only those given to [Count].
func Usage() (most, open int) {
	var table unix.Stat_t
	_ = unix.Stat("/proc/thread-self/fd", &table) // if that is refused, the count stands in
	return limit(), int(max(table.Size, kept.Load()))
}

// InFlight returns the most descriptors that the process should have sent and not yet received by peers.
// The kernel compares all of a user's with each sender's own limit, and that of its other programs may be lower.
func InFlight() int {
	const usualLeast, lowerShare = 1024, 16
	var capabilities [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]) // or else it has none
	if capabilities[0].Effective&(1<<unix.CAP_SYS_RESOURCE|1<<unix.CAP_SYS_ADMIN) != 0 {
		return math.MaxInt32
	}
	own := limit()
	return max(min(own, usualLeast), own/lowerShare)
}
