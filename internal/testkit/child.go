package testkit

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Options are what a child gets besides its arguments.
type Options struct {
	Files []*os.File // see [Parent.File]; the caller keeps them
	Env   []string   // NAME=value, added to the parent's environment
	Under []string   // a command that runs the child, such as unshare with its flags
}

// Child is a running role. Its methods fail the test, so call them from the
// test's goroutine. A failed test logs the standard error of each child.
type Child struct {
	t          testing.TB
	role       string
	cmd        *exec.Cmd
	in, out    *os.File
	lines      *bufio.Reader
	stderrPath string
	reaped     chan struct{}
}

// Start runs a role in a new process, with the printed form of each argument.
func Start(t testing.TB, role string, args ...any) *Child {
	t.Helper()
	return StartWith(t, Options{}, role, args...)
}

// StartWith is [Start] with options.
func StartWith(t testing.TB, options Options, role string, args ...any) *Child {
	t.Helper()
	argv := slices.Concat(options.Under, Self())
	for _, arg := range args {
		argv = append(argv, fmt.Sprint(arg))
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE="+os.Getenv("GORACE")+" atexit_sleep_ms=0")
	cmd.Env = append(cmd.Env, options.Env...)
	cmd.ExtraFiles = options.Files
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	c := &Child{t: t, role: role, cmd: cmd, reaped: make(chan struct{})}
	c.stderrPath = filepath.Join(t.TempDir(), "stderr")
	stderr := Must(os.Create(c.stderrPath))
	stdin, in := pipe()
	out, stdout := pipe()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	c.in, c.out = in, out
	c.lines = bufio.NewReader(out)

	started := make(chan error)
	go c.run(started)
	err := <-started
	t.Cleanup(c.cleanUp)
	if err := errors.Join(err, stdin.Close(), stdout.Close(), stderr.Close()); err != nil {
		t.Fatalf("starting child %s: %v", role, err)
	}
	return c
}

// Self returns the command that runs this test binary.
func Self() []string { return append(strings.Fields(os.Getenv(execVariable)), Must(os.Executable())) }

func pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	return Must(r, err), w
}

// run starts the process, reports the outcome of that, and reaps it.
func (c *Child) run(started chan<- error) {
	defer close(c.reaped)
	// Pdeathsig fires when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := c.cmd.Start()
	started <- err
	if err == nil {
		_ = c.cmd.Wait() // ProcessState tells the outcome
	}
}

// cleanUp kills the child at the end of its test, and reports on its standard error.
func (c *Child) cleanUp() {
	if c.cmd.Process != nil {
		c.Kill()
	}
	_, _ = c.in.Close(), c.out.Close()
	stderr := c.Stderr()
	// A killed child has no exit status with which to report a race.
	if strings.Contains(stderr, "WARNING: DATA RACE") {
		c.t.Errorf("%v has a data race", c)
	}
	if c.t.Failed() && stderr != "" {
		c.t.Logf("standard error of %v:\n%s", c, stderr)
	}
}

// String names the child in messages.
func (c *Child) String() string { return "child " + c.role }

// Pid returns the child's process ID.
func (c *Child) Pid() int { return c.cmd.Process.Pid }

// Stderr returns what the child has written to standard error so far.
func (c *Child) Stderr() string { return string(Must(os.ReadFile(c.stderrPath))) }

func (c *Child) check(doing string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s %v: %v", doing, c, err)
	}
}

// Send writes the words as one line, with spaces between them.
func (c *Child) Send(words ...any) {
	c.t.Helper()
	c.check("writing to", c.in.SetWriteDeadline(time.Now().Add(Timeout)))
	_, err := fmt.Fprintln(c.in, words...)
	c.check("writing to", err)
}

// ReadLine waits for the child's next line. Lines outlive the child.
func (c *Child) ReadLine() string {
	c.t.Helper()
	c.check("reading from", c.out.SetReadDeadline(time.Now().Add(Timeout)))
	line, err := c.lines.ReadString('\n')
	c.check("reading from", err)
	return strings.TrimSuffix(line, "\n")
}

// Expect waits for the child's next line, which must be these words.
func (c *Child) Expect(words ...any) {
	c.t.Helper()
	if got, want := c.ReadLine(), join(words); got != want {
		c.t.Fatalf("%v sent %q, want %q", c, got, want)
	}
}

// Scan waits for the child's next line, and parses its words as [fmt.Sscan] does.
func (c *Child) Scan(into ...any) {
	c.t.Helper()
	line := c.ReadLine()
	_, err := fmt.Sscan(line, into...)
	c.check(fmt.Sprintf("parsing %q from", line), err)
}

// Signal sends a signal, and does not wait for its effect.
func (c *Child) Signal(signal syscall.Signal) {
	c.t.Helper()
	c.check("signalling", c.cmd.Process.Signal(signal))
}

// SignalIfRunning is [Child.Signal] for a child that may end at any moment.
func (c *Child) SignalIfRunning(signal syscall.Signal) { _ = c.cmd.Process.Signal(signal) }

// Kill sends SIGKILL, unless the child has already ended, and reaps it.
func (c *Child) Kill() {
	c.t.Helper()
	if err := c.cmd.Process.Kill(); !errors.Is(err, os.ErrProcessDone) {
		c.check("killing", err)
	}
	c.Wait()
}

// Stop sends SIGSTOP, and returns once every thread of the child has stopped.
func (c *Child) Stop() {
	c.t.Helper()
	c.Signal(syscall.SIGSTOP)
	c.AwaitStop()
}

// AwaitStop waits until every thread has stopped, of a child that stops itself.
func (c *Child) AwaitStop() {
	c.t.Helper()
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, c.Pid(), new(unix.Siginfo), unix.WSTOPPED, nil)
	}
	c.check("stopping", err)
}

// Continue resumes a stopped child.
func (c *Child) Continue() {
	c.t.Helper()
	c.Signal(syscall.SIGCONT)
}

// Wait waits for the child to end, and returns its exit status or signal.
func (c *Child) Wait() syscall.WaitStatus {
	c.t.Helper()
	select {
	case <-c.reaped:
	case <-time.After(Timeout):
		c.t.Fatalf("%v is still running after %v", c, Timeout)
	}
	return c.cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// Exited reports, without waiting, whether the child has ended.
func (c *Child) Exited() bool {
	select {
	case <-c.reaped:
		return true
	default:
		return false
	}
}

// Finish waits for the child to end, which it must do with status 0.
func (c *Child) Finish() {
	c.t.Helper()
	if c.Wait() != 0 {
		c.t.Fatalf("%v ended with %v", c, c.cmd.ProcessState)
	}
}
