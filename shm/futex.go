package shm

import (
	"math"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// Without FUTEX_PRIVATE_FLAG, so that they work across processes.
const (
	opWait = 0
	opWake = 1
)

// futexWaiter sleeps in the way that suits its recent waits.
//
// Telling the Go runtime of a sleep costs as much as the sleep, since it hands over the
// processor and wakes the monitor thread. While waits keep being brief, the waiter keeps its
// processor instead, as a spin would. A wait of that kind that times out may have held up the
// very goroutine that it waited for, so the next takes a much longer streak.
type futexWaiter struct {
	streak      int // of brief waits
	extraStreak int // that is needed beyond minStreak, after time-outs
}

const (
	briefWait = 150 * time.Microsecond
	// maxKeep is the longest wait that keeps the processor. It lies past the kernel's next
	// tick, since a sooner timer costs as much again.
	maxKeep              = 5 * time.Millisecond
	minStreak, maxStreak = 256, 1 << 16
)

// wait sleeps while word holds value, for at most timeout if that is positive.
func (w *futexWaiter) wait(word *atomic.Uint32, value uint32, timeout time.Duration) {
	began := clock.Now()
	keepsProcessor := w.streak >= minStreak+w.extraStreak && (timeout <= 0 || timeout > maxKeep)
	if keepsProcessor {
		waitKeepingProcessor(word, value)
	} else {
		futexWait(word, value, timeout)
	}
	switch took := time.Duration(clock.Now() - began); {
	case keepsProcessor && took >= maxKeep:
		w.streak = 0
		w.extraStreak = min(4*w.extraStreak+minStreak, maxStreak)
	case took < briefWait:
		w.streak = min(w.streak+1, minStreak+w.extraStreak+leeway)
	default:
		w.streak = max(w.streak-leeway/2, 0)
	}
}

// leeway lets a streak outlast a couple of waits in which the kernel ran something else.
const leeway = 64

// waitKeepingProcessor sleeps without telling the runtime, for at most maxKeep. It ends at the signal
// that preempts a goroutine too, so it holds up no garbage collection.
func waitKeepingProcessor(word *atomic.Uint32, value uint32) {
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.Gosched() // no other processor could take over the goroutines that are ready
	}
	limit := unix.NsecToTimespec(int64(maxKeep))
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWait, uintptr(value), uintptr(unsafe.Pointer(&limit)), 0, 0)
}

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

// block is the futex wait of futexWait. It gives up its P
// before it enters the kernel. unix.Syscall would keep it,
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
