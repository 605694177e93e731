package tests

import (
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// The instructions of which seccomp filters are made.
const (
	bpfLoad        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	bpfJumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ
	bpfJumpIfSet   = unix.BPF_JMP | unix.BPF_JSET
)

// The places, in struct seccomp_data, of what a filter can load.
const (
	syscallNumber  = 0
	secondArgument = 24
	thirdArgument  = 32
	fourthArgument = 40
)

// allowCall is the instruction that lets a system call go ahead.
var allowCall = unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}

// installFilter applies a seccomp filter to the calling thread or, with the flag
// TSYNC, to every thread. With the flag NEW_LISTENER it returns a descriptor.
func installFilter(flags uintptr, filter []unix.SockFilter) (listener uintptr, err error) {
	runtime.LockOSThread() // since NO_NEW_PRIVS is set for one thread
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return listener, nil
}

// disableCoreDumps keeps a child that a filter kills from leaving a file.
func disableCoreDumps() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// filterMembarrier gives every thread's membarrier calls a seccomp action.
func filterMembarrier(action uint32) error {
	if err := disableCoreDumps(); err != nil {
		return err
	}
	_, err := installFilter(unix.SECCOMP_FILTER_FLAG_TSYNC, []unix.SockFilter{
		{Code: bpfLoad, K: syscallNumber},
		{Code: bpfJumpIfEqual, K: unix.SYS_MEMBARRIER, Jf: 1},
		{Code: unix.BPF_RET, K: action},
		allowCall,
	})
	return err
}

// refusePopulateWrite makes MADV_POPULATE_WRITE unknown to every thread, as it is before Linux 5.14.
func refusePopulateWrite() error {
	_, err := installFilter(unix.SECCOMP_FILTER_FLAG_TSYNC, []unix.SockFilter{
		{Code: bpfLoad, K: syscallNumber},
		{Code: bpfJumpIfEqual, K: unix.SYS_MADVISE, Jf: 3},
		{Code: bpfLoad, K: thirdArgument},
		{Code: bpfJumpIfEqual, K: unix.MADV_POPULATE_WRITE, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		allowCall,
	})
	return err
}

// forbidSystemCalls kills the process with SIGSYS if the calling thread makes any system
// call but those that Go's scheduler makes. Its futexes are private, and ipc's are not.
func forbidSystemCalls() error {
	const futexPrivate = 128
	filter := []unix.SockFilter{{Code: bpfLoad, K: syscallNumber}}
	for _, call := range []uint32{
		unix.SYS_RT_SIGRETURN, unix.SYS_SCHED_YIELD, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_EXIT_GROUP,
		unix.SYS_WRITE, unix.SYS_MMAP, unix.SYS_MADVISE, unix.SYS_PRCTL, // to wake its poller, or make a thread's stack
	} {
		filter = append(filter, unix.SockFilter{Code: bpfJumpIfEqual, K: call, Jf: 1}, allowCall)
	}
	filter = append(filter, []unix.SockFilter{
		{Code: bpfJumpIfEqual, K: unix.SYS_FUTEX, Jf: 3},
		{Code: bpfLoad, K: secondArgument},
		{Code: bpfJumpIfSet, K: futexPrivate, Jf: 1},
		allowCall,
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS},
	}...)
	if err := disableCoreDumps(); err != nil {
		return err
	}
	return testkit.ErrOf(installFilter(0, filter))
}

// failSystemCall has one system call fail in every thread until stop is called. Of
// mmap, only shared mappings fail, since the Go runtime needs the others. A seccomp
// filter cannot be removed, so it asks a goroutine what to do each time.
func failSystemCall(number uint32, errno unix.Errno) (stop func(), err error) {
	notify := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	onMatch := []unix.SockFilter{notify}
	if number == unix.SYS_MMAP {
		onMatch = []unix.SockFilter{{Code: bpfLoad, K: fourthArgument}, {Code: bpfJumpIfSet, K: unix.MAP_SHARED, Jf: 1}, notify}
	}
	match := []unix.SockFilter{{Code: bpfLoad, K: syscallNumber}, {Code: bpfJumpIfEqual, K: number, Jf: uint8(len(onMatch))}}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	listener, err := installFilter(flags, slices.Concat(match, onMatch, []unix.SockFilter{allowCall}))
	if err != nil {
		return nil, err
	}
	var stopped atomic.Bool
	go answerNotifications(listener, errno, &stopped)
	return func() { stopped.Store(true) }, nil
}

// answerNotifications fails each system call that a filter reports, until stopped
// is set. From then on it lets them go ahead.
func answerNotifications(listener uintptr, errno unix.Errno, stopped *atomic.Bool) {
	type response struct { // struct seccomp_notif_resp
		id, value uint64
		error     int32
		flags     uint32
	}
	for {
		var request [10]uint64 // struct seccomp_notif, which starts with an ID
		_, _, failure := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&request)))
		if failure != 0 {
			continue
		}
		answer := response{id: request[0], error: -int32(errno)}
		if stopped.Load() {
			answer = response{id: request[0], flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
	}
}
