package latency

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// TestMain lets the test binary stand in for "shmctl bench worker".
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "worker" {
		testkit.Check(RunWorker(os.Args[2], os.Stdout))
		return
	}
	testkit.Main(m, testkit.Roles{"run": func(p *testkit.Parent) error {
		_, err := Run(context.Background(), testConfig(p.Args[0], "paced", time.Hour))
		return err
	}})
}

func testConfig(dir, only string, duration time.Duration) Config {
	command := append(testkit.Self(), "worker")
	return Config{WorkerCommand: command, Dir: dir, Duration: duration, Only: regexp.MustCompile(only)}
}

// workerPIDs returns the live processes whose domain lies under dir.
func workerPIDs(dir string) (pids []int) {
	for _, path := range testkit.Must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), `"Dir":"`+dir) {
			pids = append(pids, testkit.Must(strconv.Atoi(filepath.Base(filepath.Dir(path)))))
		}
	}
	return pids
}

func awaitWorkers(t *testing.T, dir string) (pids []int) {
	t.Helper()
	testkit.Eventually(t, func() bool {
		pids = workerPIDs(dir)
		return len(pids) == 2
	})
	return pids
}

func checkNothingLeft(t *testing.T, dir string) {
	t.Helper()
	testkit.Equal(t, "files left", len(testkit.Must(os.ReadDir(dir))), 0)
	testkit.Equal(t, "processes left", len(workerPIDs(dir)), 0)
}

// checkRows checks that each row was either measured or skipped.
func checkRows(t *testing.T, report Report) {
	t.Helper()
	var names []string
	for _, row := range report.Rows {
		names = append(names, row.Name)
		f := row.All
		sane := f.Slices > 0 && f.Messages > 0 && f.Mean > 0 &&
			(f.PerSecond > 0) == (row.Kind == Throughput) &&
			(f.P50 > 0) == (row.Kind != Throughput) && (f.P99 == 0 || f.P99 >= f.P50)
		if !sane {
			t.Errorf("%s has figures %+v", row.Name, f)
		}
	}
	for _, skipped := range report.Skipped {
		names = slices.Concat(skipped.Names[1:], names) // after the floor
	}
	testkit.Equal(t, "rows", fmt.Sprint(names), fmt.Sprint(RowNames()))
}

func TestRunMeasuresEveryRow(t *testing.T) {
	dir := t.TempDir()
	report, err := Run(t.Context(), testConfig(dir, "", time.Millisecond))
	testkit.OK(t, err)
	checkRows(t, report)
	testkit.Equal(t, "CPUs differ", report.CPUs[0] != report.CPUs[1], runtime.NumCPU() > 1)
	checkNothingLeft(t, dir)
}

func TestOneCPULeavesOutPolling(t *testing.T) {
	cpu := testkit.Must(pickCPUs())[0]
	testkit.OK(t, pinThread(cpu))
	dir := t.TempDir()
	report, err := Run(t.Context(), testConfig(dir, "", time.Millisecond))
	testkit.OK(t, err)

	testkit.Equal(t, "CPUs", report.CPUs, [2]int{cpu, cpu})
	testkit.Equal(t, "reasons for skipping", len(report.Skipped), 1)
	polling := slices.DeleteFunc(RowNames(), func(name string) bool { return !strings.HasPrefix(name, "poll/") })
	testkit.Equal(t, "skipped", fmt.Sprint(report.Skipped[0].Names[1:]), fmt.Sprint(polling))
	checkRows(t, report)
	checkNothingLeft(t, dir)
}

// startRun starts a benchmark that would take an hour, and waits for its processes.
func startRun(ctx context.Context, t *testing.T, dir string) (pids []int, result <-chan error) {
	done := make(chan error, 1)
	go func() {
		_, err := Run(ctx, testConfig(dir, "paced", time.Hour))
		done <- err
	}()
	return awaitWorkers(t, dir), done
}

func TestCancellingLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	pids, result := startRun(ctx, t, dir)
	for _, pid := range pids {
		var set unix.CPUSet
		testkit.OK(t, unix.SchedGetaffinity(pid, &set))
		testkit.Equal(t, "CPUs allowed to a worker", set.Count(), 1)
	}
	cancel()
	testkit.Is(t, <-result, context.Canceled)
	checkNothingLeft(t, dir)
}

func TestDeathOfAWorkerFailsTheRun(t *testing.T) {
	dir := t.TempDir()
	pids, result := startRun(t.Context(), t, dir)
	testkit.OK(t, syscall.Kill(pids[1], syscall.SIGKILL))
	if err := <-result; err == nil || errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "killed") {
		t.Errorf("got %v, want an error that says a process was killed", err)
	}
	checkNothingLeft(t, dir)
}

func TestWorkersDieWithTheirParent(t *testing.T) {
	dir := t.TempDir()
	parent := testkit.Start(t, "run", dir)
	awaitWorkers(t, dir)
	parent.Kill()
	testkit.Eventually(t, func() bool { return len(workerPIDs(dir)) == 0 })
}
