package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/shm"
)

// overrun is how long past its duration a run may go. Two processes that spin
// get nowhere while a busy machine schedules them at different times.
const overrun = 30 * time.Second

// Options configure a run. Only CPUProfile may be left out.
type Options struct {
	// Worker is a command that, given one more argument, passes it to [Work].
	Worker []string
	// Dir is where the run makes its private domain.
	Dir string
	// Duration is how long to measure. Every row gets its turn however short it is.
	Duration time.Duration
	// Only selects rows by name.
	Only *regexp.Regexp
	// CPUProfile is a file for the driver's profile. The echo's has ".echo" added.
	CPUProfile string
}

// Run measures. Whether it succeeds, fails or is cancelled, it leaves no
// process and no file behind.
func Run(ctx context.Context, options Options) (report Report, err error) {
	cpus, err := pickCPUs()
	if err != nil {
		return Report{}, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return Report{}, err
	}
	dir, err := os.MkdirTemp(options.Dir, "samepage-bench-")
	if err != nil {
		return Report{}, fmt.Errorf("making a private domain: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	start := time.Now()
	job := job{Dir: dir, Duration: options.Duration, Only: options.Only, OneCPU: cpus[0] == cpus[1]}
	output, err := runSides(ctx, options, job, cpus)
	if err != nil {
		return Report{}, err
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return Report{}, fmt.Errorf("reading the driver's report: %w", err)
	}
	report.Go = fmt.Sprintf("%s %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)
	report.CPUs, report.Seconds, report.Skipped = cpus, time.Since(start).Seconds(), []Skipped{}
	if job.OneCPU {
		report.Skipped = append(report.Skipped, Skipped{
			Names:  spinners(options.Only),
			Reason: "with one CPU, a process that polls keeps its peer from running",
		})
	}
	return report, nil
}

func spinners(only *regexp.Regexp) []string {
	names := []string{floorSubject.name}
	for _, subject := range subjects(only) {
		if subject.spins {
			names = append(names, subject.name)
		}
	}
	return names
}

// runSides runs the driver and the echo to their ends, and returns the driver's output.
func runSides(ctx context.Context, options Options, job job, cpus [2]int) (_ []byte, err error) {
	segment, err := shm.New(boardFormat, boardBytes, shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, segment.Close()) }()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("making a socket pair: %w", err)
	}

	ctx, cancel := context.WithTimeoutCause(ctx, options.Duration+overrun,
		fmt.Errorf("the run overran by %v; are CPUs %d and %d busy with other work?", overrun, cpus[0], cpus[1]))
	defer cancel()
	sides, ctx := errgroup.WithContext(ctx)
	var output bytes.Buffer
	for i, role := range []struct {
		name, profileSuffix string
		out                 io.Writer
	}{{"driver", "", &output}, {"echo", ".echo", nil}} {
		job := job
		if job.Driver = i == 0; options.CPUProfile != "" {
			job.CPUProfile = options.CPUProfile + role.profileSuffix
		}
		// It stays open until both have ended, so that the first error is the true one.
		socket := os.NewFile(uintptr(fds[i]), "socket")
		defer func() { err = errors.Join(err, socket.Close()) }()
		sides.Go(func() error {
			argument, err := json.Marshal(job)
			if err != nil {
				return err
			}
			var stderr bytes.Buffer
			cmd := exec.CommandContext(ctx, options.Worker[0], slices.Concat(options.Worker[1:], []string{string(argument)})...)
			cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = role.out, &stderr, []*os.File{segment.File(), socket}
			if err := runPinned(cmd, cpus[i]); err == nil {
				return nil
			} else if ctx.Err() == nil {
				return fmt.Errorf("the %s process failed: %w %s", role.name, err, bytes.TrimSpace(stderr.Bytes()))
			}
			return context.Cause(ctx)
		})
	}
	err = sides.Wait()
	return output.Bytes(), err
}

// pinThread binds the calling goroutine to a thread, and that to a CPU. The
// thread is never unlocked, so Go does not use it again.
func pinThread(cpu int) error {
	runtime.LockOSThread()
	var set unix.CPUSet
	set.Set(cpu)
	return unix.SchedSetaffinity(0, &set)
}

// runPinned runs a command that inherits one CPU from this thread and dies with it.
func runPinned(cmd *exec.Cmd, cpu int) error {
	if err := pinThread(cpu); err != nil {
		return fmt.Errorf("pinning to CPU %d: %w", cpu, err)
	}
	// In a group of its own it is spared Ctrl-C, which would look like a failure.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return cmd.Run()
}

// pickCPUs returns the last two that are allowed, since the first tends to take
// the interrupts, or the only one twice.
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
	return [2]int{allowed[max(len(allowed)-2, 0)], allowed[len(allowed)-1]}, nil
}
