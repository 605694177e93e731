package cuda_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

// The tests run on the driver in testdata, and TestOnARealGPU runs them again on
// NVIDIA's. This variable tells a child which: "real", or the fake one's path.
const driverVariable = "SAMEPAGE_TEST_DRIVER"

var noDriver error // why the fake one could not be built

func onRealDriver() bool { return os.Getenv(driverVariable) == "real" }

func TestMain(m *testing.M) {
	if os.Getenv(driverVariable) == "" {
		os.Exit(runOnFakeDriver(m))
	}
	if !onRealDriver() {
		loadFakeDriver()
	}
	testkit.Main(m, testkit.Roles{"producer": producer, "consumer": consumer, "probe": probe})
}

func runOnFakeDriver(m *testing.M) int {
	dir := testkit.Must(os.MkdirTemp("", "driver"))
	defer os.RemoveAll(dir) //nolint:errcheck // only litter
	noDriver = errors.Join(testkit.ErrOf(exec.LookPath("cc")), testkit.ErrOf(exec.LookPath("make")))
	if noDriver == nil {
		build := exec.Command("make", "-s", "-C", "testdata/driver", "OUT="+dir)
		build.Stderr = os.Stderr
		testkit.Check(build.Run())
		testkit.Check(os.Setenv(driverVariable, filepath.Join(dir, "libcuda.so.1")))
		testkit.Check(os.Setenv("CUDA_VISIBLE_DEVICES", "0,1"))
		loadFakeDriver()
	}
	return m.Run()
}

// Once it is loaded, asking for libcuda.so.1 finds it.
func loadFakeDriver() {
	testkit.Must(purego.Dlopen(os.Getenv(driverVariable), purego.RTLD_NOW))
}

func probe(p *testkit.Parent) error {
	_, err := cuda.Open(0)
	p.Send(errors.Is(err, errors.ErrUnsupported), err)
	return nil
}

func TestOnARealGPU(t *testing.T) {
	if onRealDriver() {
		t.Skip("this run is on the real driver already")
	}
	env := []string{driverVariable + "=real", "CUDA_DEVICE_MAX_CONNECTIONS=32"} // so that a held stream shares no queue
	answer := testkit.StartWith(t, testkit.Options{Env: env}, "probe").ReadLine()
	if unsupported, reason, _ := strings.Cut(answer, " "); reason != "<nil>" {
		testkit.Equal(t, fmt.Sprintf("whether %q matches ErrUnsupported", reason), unsupported, "true")
		t.Skip(reason)
	}
	tests := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout", flag.Lookup("test.timeout").Value.String())
	tests.Env = append(os.Environ(), env...)
	out, err := tests.CombinedOutput()
	t.Logf("%s", out)
	ok(t, err)
}

func TestOnlyItsImportersLinkTheDriverLoader(t *testing.T) {
	if _, err := os.Stat("doc.go"); err != nil {
		t.Skip("it needs the source")
	}
	links := func(packages ...string) bool {
		out, err := exec.Command("go", append([]string{"list", "-deps"}, packages...)...).Output()
		ok(t, err)
		return strings.Contains(string(out), "purego")
	}
	testkit.Equal(t, "cuda", links("."), true)
	testkit.Equal(t, "tensor or shmctl", links("..", "../../../cmd/shmctl"), false)
}
