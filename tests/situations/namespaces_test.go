package situations

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// unshare returns a command that runs another in new namespaces, or skips the test.
func unshare(t testing.TB, flags ...string) []string {
	t.Helper()
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-root-user")
	}
	if output, err := exec.Command("unshare", append(flags, "true")...).CombinedOutput(); err != nil {
		t.Skipf("this needs root or user namespaces: unshare %v: %v: %s", flags, err, output)
	}
	return append([]string{"unshare"}, flags...)
}

const outerMounts = "SAMEPAGE_TEST_OUTER_MOUNTS"

// withOwnMounts runs the test again in a private mount namespace, and body there.
func withOwnMounts(t *testing.T, body func(f *fixture)) {
	f := newParallelFixture(t)
	mounts := testkit.Must(os.Readlink("/proc/self/ns/mnt"))
	outer := os.Getenv(outerMounts)
	if outer == mounts {
		t.Fatal("still in the machine's mount namespace")
	}
	if outer != "" {
		body(f)
		return
	}
	argv := slices.Concat(unshare(t, "--mount", "--propagation=private"), testkit.Self())
	cmd := exec.CommandContext(t.Context(), argv[0], append(argv[1:], "-test.timeout=3m", "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), outerMounts+"="+mounts)
	output, err := cmd.CombinedOutput()
	switch {
	case err == nil && bytes.Contains(output, []byte("--- SKIP")):
		t.Skipf("%s", output)
	case err != nil || !bytes.Contains(output, []byte("--- PASS")):
		t.Fatalf("%v: %s", err, output)
	}
}

// mountSmall puts a file system of 1 MiB at dir. It is for withOwnMounts.
func mountSmall(t *testing.T, dir, mode string) {
	t.Helper()
	testkit.OK(t, os.MkdirAll(dir, 0o700))
	testkit.OK(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m,mode="+mode))
	t.Cleanup(func() { testkit.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

var pid = define("pid", func(*state, words) (any, error) { return os.Getpid(), nil })

// container starts a process as PID 1, with a clock that is ahead by so many seconds.
func (f *fixture) container(ahead int) process {
	f.T.Helper()
	f.options.Under = unshare(f.T, "--pid", "--kill-child", "--mount-proc", "--net", "--ipc", "--time", fmt.Sprint("--monotonic=", ahead))
	a := f.start()
	a.expectResult(1, pid)
	return a.do(open)
}

func TestContainersThatShareOnlyTheDirectory(t *testing.T) {
	t.Parallel()
	for dying, name := range []string{"the one whose clock is ahead dies", "the other dies"} {
		t.Run(name, func(t *testing.T) {
			f := newParallelFixture(t)
			both := []process{f.container(1_000_000), f.container(1000)}
			together(both, declareSubscriber, "k", "ends", 50)
			together(both, declarePublisher, "k")
			var texts []string
			for i := range 100 {
				texts = append(texts, fmt.Sprint(i))
				both[i%2].expectResult(2, putTexts, i)
			}
			for _, a := range both {
				a.expectOnly(texts...)
			}

			survivor := both[1-dying]
			survivor.do("begin", recv)
			both[dying].Kill()
			survivor.expectResult(ipc.Died, "finish")
			survivor.awaitResult(1, subscribers)
			testkit.Eventually(t, func() bool { // its lock may go a moment after its sockets
				survivor.do(closeSession).do(open)
				return len(f.entries()) == 1
			})
		})
	}
}
