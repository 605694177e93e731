package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// replyTimeout is the longest wait for a reply or an exit.
const replyTimeout = 30 * time.Second

// process is a child that reads requests and writes replies, a line each.
type process struct {
	*exec.Cmd
	stdin   io.WriteCloser
	stdout  *os.File
	replies *bufio.Reader
}

// spawn starts a command that is bound to cpus from its first instruction.
// The caller must be locked to a thread that outlives the child.
func spawn(ctx context.Context, command []string, cpus ...int) (_ *process, err error) {
	p := &process{Cmd: exec.CommandContext(ctx, command[0], command[1:]...)}
	p.Stderr = os.Stderr
	p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.Cancel = func() error { return p.Process.Signal(syscall.SIGTERM) } // so that RouDi removes its segments
	p.stdin, err = p.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := p.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.stdout = stdout.(*os.File)
	p.replies = bufio.NewReader(stdout)

	// The child inherits this thread's CPUs, so change those while it starts.
	var own, inherited unix.CPUSet
	for _, cpu := range cpus {
		inherited.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &own), unix.SchedSetaffinity(0, &inherited)); err != nil {
		return nil, fmt.Errorf("binding to CPUs %v: %w", cpus, err)
	}
	return p, errors.Join(p.Start(), unix.SchedSetaffinity(0, &own))
}

// request asks for a slice of n round trips or messages.
func (p *process) request(n int) error {
	_, err := fmt.Fprintln(p.stdin, n)
	return err
}

func (p *process) readLine() (string, error) {
	if err := p.stdout.SetReadDeadline(time.Now().Add(replyTimeout)); err != nil {
		return "", err
	}
	line, err := p.replies.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("no reply from %s: %w", p, err)
	}
	return strings.TrimSpace(line), nil
}

// readTimes reads a line of nanoseconds, which must hold want of them.
func (p *process) readTimes(want int) (times []float64, err error) {
	line, err := p.readLine()
	if err != nil {
		return nil, err
	}
	for field := range strings.FieldsSeq(line) {
		value, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return nil, fmt.Errorf("%s replied %q", p, line)
		}
		times = append(times, value)
	}
	if len(times) != want {
		return nil, fmt.Errorf("%s replied with %d times, not %d", p, len(times), want)
	}
	return times, nil
}

// finish closes the child's input, and waits for the exit that follows.
func (p *process) finish() error {
	defer time.AfterFunc(replyTimeout, func() { _ = p.Process.Kill() }).Stop()
	if err := errors.Join(p.stdin.Close(), p.Wait()); err != nil {
		return fmt.Errorf("%s: %w", p, err)
	}
	return nil
}

// cpuTime returns the nanoseconds that all threads of the processes have run.
func cpuTime(processes ...*process) (total float64, err error) {
	for _, p := range processes {
		// This is the clock that clock_getcpuclockid(3) returns.
		var t unix.Timespec
		if err := unix.ClockGettime(int32(^p.Process.Pid<<3|2), &t); err != nil {
			return 0, fmt.Errorf("CPU time of %s: %w", p, err)
		}
		total += float64(t.Nano())
	}
	return total, nil
}

// sharedBytes returns the resident shared memory that the processes map, counting each page once.
func sharedBytes(processes ...*process) (total float64, err error) {
	for _, p := range processes {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.Process.Pid))
		if err != nil {
			return 0, err
		}
		_, rest, _ := strings.Cut(string(text), "Pss_Shmem:")
		var kib float64
		if _, err := fmt.Sscan(rest, &kib); err != nil {
			return 0, fmt.Errorf("shared memory of %s: %w", p, err)
		}
		total += kib * 1024
	}
	return total, nil
}
