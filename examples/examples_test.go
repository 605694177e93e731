package examples

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// programs is the directory of the built examples.
type programs string

func TestExamples(t *testing.T) {
	built := programs(t.TempDir())
	build(t, string(built), "./...")
	t.Run("publisher and subscriber", built.testGreetings)
	t.Run("frames", built.testFrames)
	t.Run("frames cut short", built.testFramesCutShort)
}

// build compiles packages, or one source file, into programs in dir.
func build(t *testing.T, dir, source string) {
	t.Helper()
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", dir, source).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v: %s", source, err, output)
	}
}

// command returns a built program that keeps its temporary files and its domain in scratch.
func (p programs) command(t *testing.T, scratch, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testkit.Context(t), filepath.Join(string(p), name), args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch, "SAMEPAGE_DIR="+scratch+"/domain")
	return cmd
}

func (p programs) testGreetings(t *testing.T) {
	scratch := t.TempDir()
	publisher := p.command(t, scratch, "publisher")
	testkit.OK(t, publisher.Start())
	got, err := p.command(t, scratch, "subscriber").CombinedOutput()
	testkit.OK(t, err)
	testkit.OK(t, publisher.Wait())
	var want strings.Builder
	for i := range 5 {
		fmt.Fprintf(&want, "demo/greeting: \"hello %d\"\n", i+1)
	}
	testkit.Equal(t, "output", string(got), want.String())
}

func (p programs) testFrames(t *testing.T) {
	scratch := t.TempDir()
	output, err := p.command(t, scratch, "frames", "-duration", "100ms").CombinedOutput()
	if err != nil || !regexp.MustCompile(`verified +[1-9].*\nrate .*\nlatency +p50`).Match(output) {
		t.Fatalf("%v: %s", err, output)
	}
	testkit.Equal(t, "files left", len(testkit.Must(os.ReadDir(scratch))), 0)
}

func (p programs) testFramesCutShort(t *testing.T) {
	const first, second = 0, 1 // the processes
	for name, c := range map[string]struct {
		victim int
		signal syscall.Signal
		says   string // empty if the first process can neither report nor clean up
	}{
		"interrupted":     {first, syscall.SIGINT, "interrupt"},
		"killed":          {first, syscall.SIGKILL, ""},
		"verifier killed": {second, syscall.SIGKILL, "the second process failed"},
	} {
		t.Run(name, func(t *testing.T) {
			scratch := t.TempDir()
			frames := p.command(t, scratch, "frames", "-duration", "1h")
			var stderr bytes.Buffer
			frames.Stderr = &stderr
			output := bufio.NewReader(testkit.Must(frames.StdoutPipe()))
			testkit.OK(t, frames.Start())
			var pids [2]int
			testkit.Must(fmt.Fscanf(output, "Streaming 1920x1080 RGB frames from process %d to process %d", &pids[first], &pids[second]))
			verifier := testkit.Must(unix.PidfdOpen(pids[second], 0))
			defer func() { testkit.OK(t, unix.Close(verifier)) }()

			testkit.OK(t, syscall.Kill(pids[c.victim], c.signal))
			testkit.Eventually(t, func() bool {
				exited, _ := unix.Poll([]unix.PollFd{{Fd: int32(verifier), Events: unix.POLLIN}}, 0)
				return exited == 1
			})
			if err := frames.Wait(); err == nil || !strings.Contains(stderr.String(), c.says) {
				t.Errorf("ended with %v and %q", err, &stderr)
			}
			if c.says != "" {
				testkit.Equal(t, "files left", len(testkit.Must(os.ReadDir(scratch))), 0)
			}
		})
	}
}
