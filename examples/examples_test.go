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
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", string(built), "./...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Run("publisher and subscriber", built.testGreetings)
	t.Run("frames", built.testFrames)
	t.Run("frames cut short", built.testFramesCutShort)
}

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
	for name, c := range map[string]struct {
		victim int
		signal syscall.Signal
		says   string
	}{
		"interrupted":     {0, syscall.SIGINT, "interrupt"},
		"killed":          {0, syscall.SIGKILL, ""},
		"verifier killed": {1, syscall.SIGKILL, "the second process failed"},
	} {
		t.Run(name, func(t *testing.T) {
			scratch := t.TempDir()
			frames := p.command(t, scratch, "frames", "-duration", "1h")
			var stderr bytes.Buffer
			frames.Stderr = &stderr
			output := bufio.NewReader(testkit.Must(frames.StdoutPipe()))
			testkit.OK(t, frames.Start())
			var pids [2]int
			testkit.Must(fmt.Fscanf(output, "Streaming 1920x1080 RGB frames from process %d to process %d", &pids[0], &pids[1]))
			verifier := testkit.Must(unix.PidfdOpen(pids[1], 0))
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
