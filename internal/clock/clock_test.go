package clock_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"read": func(p *testkit.Parent) error {
		p.Send(clock.Now(), clock.Machine())
		return nil
	}})
}

func between(t *testing.T, before, reading, after int64) {
	t.Helper()
	if reading < before || reading > after {
		t.Errorf("%d is not between %d and %d", reading, before, after)
	}
}

func TestNowIsTheMonotonicClock(t *testing.T) {
	var kernel unix.Timespec
	before := clock.Now()
	testkit.OK(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &kernel))
	between(t, before, kernel.Nano(), clock.Now())
}

func TestProcessesShareTheClock(t *testing.T) {
	var now, machine int64
	before := clock.Now()
	testkit.Start(t, "read").Scan(&now, &machine)
	between(t, before, now, clock.Now())
}

func TestMachineIgnoresATimeNamespace(t *testing.T) {
	const unshare = "unshare --user --map-root-user --time --monotonic 100000 --kill-child "
	probe := strings.Fields(unshare + "true")
	if output, err := exec.Command(probe[0], probe[1:]...).CombinedOutput(); err != nil {
		t.Skipf("cannot make a time namespace: %v: %s", err, output)
	}
	t.Setenv("SAMEPAGE_TEST_EXEC", unshare+os.Getenv("SAMEPAGE_TEST_EXEC"))
	var now, machine int64
	before := clock.Machine()
	testkit.Start(t, "read").Scan(&now, &machine)
	between(t, before, machine, clock.Machine())
	between(t, 99_000e9, now-machine, 100_000e9)
}
