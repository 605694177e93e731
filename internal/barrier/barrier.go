// Package barrier lets a rare path pay for a hot one. Where two threads each
// store and then load, both need a full barrier in between. The hot one can leave
// its own out if the rare one forces a barrier on it, with membarrier(2).
package barrier

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/internal/race"
)

// From linux/membarrier.h.
const (
	globalExpedited          = 1 << 1
	registerGlobalExpedited  = 1 << 2
	privateExpedited         = 1 << 3
	registerPrivateExpedited = 1 << 4
)

func membarrier(command uintptr) bool {
	_, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, command, 0, 0)
	return errno == 0
}

var (
	registered  atomic.Bool
	registering sync.Once
)

// Available reports whether this process's threads may leave out their barriers. The
// first call registers it in the background, since that takes the kernel 10 to 20 ms.
// The race detector cannot see the ordering that results, so with it they never may.
func Available() bool {
	registering.Do(func() {
		go func() {
			registered.Store(!race.Enabled && membarrier(registerPrivateExpedited) && membarrier(registerGlobalExpedited))
		}()
	})
	return registered.Load()
}

// Own is a full barrier on the calling thread.
func Own() {
	var word atomic.Uint32
	word.Add(1)
}

// Process forces a barrier on every goroutine of this process. If a seccomp filter
// has come to refuse that, it stops the world instead, and ends [Available].
func Process() {
	if !membarrier(privateExpedited) {
		registered.Store(false)
		runtime.ReadMemStats(new(runtime.MemStats))
	}
}

// drainTime is a hundred thousand times as long as a store waits in its processor,
// and spans a tick of the kernel's timer, whose interrupt is itself a barrier.
const drainTime = 11 * time.Millisecond

// TryMachine forces a barrier on every process that has been [Available], unless the system call is refused.
func TryMachine() bool { return membarrier(globalExpedited) }

// Machine is [TryMachine], and failing that waits for those processes' stores to land.
func Machine() {
	if !TryMachine() {
		time.Sleep(drainTime)
	}
}
