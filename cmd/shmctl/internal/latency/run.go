package latency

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
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/shm"
)

// maxOverrun is how long a benchmark may go on past its duration. Two processes that spin
// get nowhere while a busy machine schedules them at different times.
const maxOverrun = 30 * time.Second

// Config says what to measure. Only CPUProfile may be left out.
type Config struct {
	// WorkerCommand is a command that, given one more argument, passes it to [RunWorker].
	WorkerCommand []string
	// Dir is where the benchmark makes its private domain.
	Dir string
	// Duration is how long to measure. Every row is measured at least once, however short it is.
	Duration time.Duration
	// Only selects rows by name.
	Only *regexp.Regexp
	// CPUProfile is a file for the driver's profile. The echo's has ".echo" added.
	CPUProfile string
}

// Run measures the selected rows. Whether it succeeds, fails or is cancelled, it leaves
// no process and no file behind.
func Run(ctx context.Context, config Config) (report Report, err error) {
	cpus, err := pickCPUs()
	if err != nil {
		return Report{}, err
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return Report{}, err
	}
	domain, err := os.MkdirTemp(config.Dir, "samepage-bench-")
	if err != nil {
		return Report{}, fmt.Errorf("making a private domain: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(domain)) }()

	start := time.Now()
	output, err := runWorkers(ctx, config, domain, cpus)
	if err != nil {
		return Report{}, err
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return Report{}, fmt.Errorf("reading the driver's report: %w", err)
	}
	report.Go = fmt.Sprintf("%s %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)
	report.CPUs = cpus
	report.Seconds = time.Since(start).Seconds()
	report.Skipped = []Skipped{} // so that JSON has [] and not null
	if cpus[0] == cpus[1] {
		report.Skipped = append(report.Skipped, Skipped{
			Names:  spinningSubjectNames(config.Only),
			Reason: "with one CPU, a process that polls keeps its peer from running",
		})
	}
	return report, nil
}

// runWorkers runs the driver and the echo to their ends, and returns the driver's output.
func runWorkers(ctx context.Context, config Config, domain string, cpus [2]int) (_ []byte, err error) {
	control, err := shm.New(controlFormat, controlBytes, shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, control.Close()) }()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("making a socket pair: %w", err)
	}
	// Both ends stay open here until both workers have ended. If one worker dies, the
	// other then does not fail on its socket, and the first error is the true cause.
	driverSocket := os.NewFile(uintptr(fds[0]), "socket")
	echoSocket := os.NewFile(uintptr(fds[1]), "socket")
	defer func() { err = errors.Join(err, driverSocket.Close(), echoSocket.Close()) }()

	common := workerConfig{Dir: domain, Duration: config.Duration, Only: config.Only, OneCPU: cpus[0] == cpus[1]}
	var output bytes.Buffer
	driver := workerProcess{
		name:   "driver",
		config: common,
		cpu:    cpus[0],
		files:  []*os.File{control.File(), driverSocket},
		stdout: &output,
	}
	echo := workerProcess{
		name:   "echo",
		config: common,
		cpu:    cpus[1],
		files:  []*os.File{control.File(), echoSocket},
	}
	driver.config.IsDriver = true
	if config.CPUProfile != "" {
		driver.config.CPUProfile = config.CPUProfile
		echo.config.CPUProfile = config.CPUProfile + ".echo"
	}

	errOverrun := fmt.Errorf("the run overran by %v; are CPUs %d and %d busy with other work?", maxOverrun, cpus[0], cpus[1])
	ctx, cancel := context.WithTimeoutCause(ctx, config.Duration+maxOverrun, errOverrun)
	defer cancel()
	workers, ctx := errgroup.WithContext(ctx)
	workers.Go(func() error { return driver.run(ctx, config.WorkerCommand) })
	workers.Go(func() error { return echo.run(ctx, config.WorkerCommand) })
	err = workers.Wait()
	return output.Bytes(), err
}

// A workerProcess is a worker as its parent sees it.
type workerProcess struct {
	name   string
	config workerConfig
	cpu    int
	files  []*os.File // which become controlFD and socketFD
	stdout io.Writer
}

// run runs the worker to its end, or kills it when ctx ends. It needs a goroutine of its
// own, which it pins.
func (p workerProcess) run(ctx context.Context, command []string) error {
	argument, err := json.Marshal(p.config)
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{string(argument)})...)
	cmd.Stdout = p.stdout
	cmd.Stderr = &stderr
	cmd.ExtraFiles = p.files
	err = runPinned(cmd, p.cpu)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("the %s process failed: %w %s", p.name, err, bytes.TrimSpace(stderr.Bytes()))
}
