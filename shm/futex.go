package shm

import (
	"math"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Without FUTEX_PRIVATE_FLAG, so that they work across processes.
const (
	opWait = 0
	opWake = 1
)

// futexWait sleeps while word holds value, for at most timeout if that is
// positive. Every way of returning means "look again", so none is reported.
func futexWait(word *atomic.Uint32, value uint32, timeout time.Duration) {
	var limit *unix.Timespec
	if timeout > 0 {
		spec := unix.NsecToTimespec(int64(timeout))
		limit = &spec
	}
	block(word, value, limit)
}

// block gives up its P before it enters the kernel. unix.Syscall would keep it,
// with whatever goroutines are queued there, until the runtime's monitor had
// woken several times to notice; RawSyscall alone would hang the garbage collector.
//
//go:nosplit
//go:norace
//go:nocheckptr
func block(word *atomic.Uint32, value uint32, limit *unix.Timespec) {
	entersyscallblock()
	_, _, _ = syscall.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWait,
		uintptr(value), uintptr(unsafe.Pointer(limit)), 0, 0)
	exitsyscall()
}

// The runtime promises to keep both for packages that do this.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

func futexWake(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWake, math.MaxInt32)
}
