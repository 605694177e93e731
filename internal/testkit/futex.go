package testkit

import (
	"math"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AwaitSleeper waits until a thread of any process is asleep in the kernel on
// the futex that starts mem. It does not wake it.
func AwaitSleeper(t testing.TB, mem []byte) {
	t.Helper()
	Eventually(t, func() bool {
		// Moving the sleepers to the queue that they are on counts them.
		const opRequeue = 3
		moved, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&mem[0])), opRequeue,
			0, math.MaxInt32, uintptr(unsafe.Pointer(&mem[0])), 0)
		return errno == 0 && moved > 0
	})
}
