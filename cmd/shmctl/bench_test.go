package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// benchCommand returns "shmctl bench" with a *bytes.Buffer as its Stderr. Its tests are not
// parallel, because its workers spin on two CPUs.
func benchCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	testkit.SkipIfEmulated(t, "an emulated program cannot start itself again")
	args = append([]string{"bench", "--dir", dir}, args...)
	cmd := exec.CommandContext(testkit.Context(t), "shmctl", args...)
	cmd.Stderr = new(bytes.Buffer)
	return cmd
}

func TestBenchJSON(t *testing.T) {
	dir := t.TempDir()
	profile := filepath.Join(t.TempDir(), "cpu")
	cmd := benchCommand(t, dir, "--json", "--duration=1ms", "--only=^socket/64B$", "--cpuprofile", profile)
	out, err := cmd.Output()
	testkit.OK(t, err)
	var report struct {
		CPUs []int
		Rows []struct {
			Name, Kind string
			All        map[string]float64
		}
	}
	testkit.OK(t, json.Unmarshal(out, &report))
	testkit.Equal(t, "CPUs", len(report.CPUs), 2)
	testkit.Equal(t, "rows", len(report.Rows), 1)
	row := report.Rows[0]
	testkit.Equal(t, "row", row.Name+" "+row.Kind, "socket/64B latency")
	for _, field := range []string{"slices", "messages", "mean_ns", "samples", "p50_ns"} {
		testkit.Equal(t, field+" is positive", row.All[field] > 0, true)
	}
	testkit.Equal(t, "standard error", cmd.Stderr.(*bytes.Buffer).String(), "shmctl bench: measuring for 1ms\n")
	testkit.Equal(t, "files left", len(testkit.Must(os.ReadDir(dir))), 0)
	for _, path := range []string{profile, profile + ".echo"} {
		testkit.Equal(t, path+" has content", len(testkit.Must(os.ReadFile(path))) > 0, true)
	}
}

func TestBenchTablesFitATerminal(t *testing.T) {
	out, err := benchCommand(t, t.TempDir(), "--duration=1ms", "--only=^socket/4MiB|batch64|futex").Output()
	testkit.OK(t, err)
	for _, name := range []string{"socket/4MiB", "stream/exclusive/batch64", "paced/futex"} {
		testkit.Equal(t, name+" is shown", strings.Contains(string(out), "\n "+name+" "), true)
	}
	for line := range strings.SplitSeq(string(out), "\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestBenchShowsProgressAndCleansUpOnInterrupt(t *testing.T) {
	dir := t.TempDir()
	cmd := benchCommand(t, dir, "--duration=1h", "--only=paced")
	screen, terminal, err := pty.Open()
	testkit.OK(t, err)
	defer func() { testkit.OK(t, screen.Close()) }()
	cmd.Stderr = terminal
	testkit.OK(t, cmd.Start())
	testkit.OK(t, terminal.Close())

	testkit.Eventually(t, func() bool { return len(testkit.Must(filepath.Glob(dir+"/*/*"))) > 0 })
	testkit.OK(t, cmd.Process.Signal(syscall.SIGINT))
	shown, _ := io.ReadAll(screen) // ends with EIO
	_ = cmd.Wait()
	testkit.Equal(t, "exit status", cmd.ProcessState.ExitCode(), exitFailure)
	if !bytes.Contains(shown, []byte("0%")) || !bytes.Contains(shown, []byte("interrupted")) {
		t.Errorf("the terminal got %q, want a bar and then the cause", shown)
	}
	testkit.Equal(t, "files left", len(testkit.Must(os.ReadDir(dir))), 0)
}
