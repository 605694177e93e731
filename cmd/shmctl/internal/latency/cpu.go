package latency

import (
	"fmt"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// pickCPUs returns the last two CPUs that this thread may use, because the first tends to
// take the interrupts. If it may use only one, it returns that one twice.
func pickCPUs() ([2]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return [2]int{}, fmt.Errorf("reading the allowed CPUs: %w", err)
	}
	var allowed []int
	for cpu := 0; len(allowed) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	last := len(allowed) - 1
	return [2]int{allowed[max(last-1, 0)], allowed[last]}, nil
}

// pinThread binds the calling goroutine to its thread, and the thread to a CPU. It never
// unlocks the thread, so Go does not use that again.
func pinThread(cpu int) error {
	runtime.LockOSThread()
	var set unix.CPUSet
	set.Set(cpu)
	return unix.SchedSetaffinity(0, &set)
}

// runPinned pins the calling thread, and runs a command that inherits its one CPU and
// dies with it.
func runPinned(cmd *exec.Cmd, cpu int) error {
	if err := pinThread(cpu); err != nil {
		return fmt.Errorf("pinning to CPU %d: %w", cpu, err)
	}
	// In a process group of its own the command does not get Ctrl-C, which would look like a failure.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return cmd.Run()
}
