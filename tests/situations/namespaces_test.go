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
func unshare(t *testing.T, flags ...string) []string {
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
func withOwnMounts(t *testing.T, body func(s *scene)) {
	s, mounts := newScene(t), testkit.Must(os.Readlink("/proc/self/ns/mnt"))
	if outer := os.Getenv(outerMounts); outer == mounts {
		t.Fatal("still in the machine's mount namespace")
	} else if outer != "" {
		body(s)
		return
	}
	argv := slices.Concat(unshare(t, "--mount", "--propagation=private"), testkit.Self())
	cmd := exec.CommandContext(t.Context(), argv[0], append(argv[1:], "-test.timeout=3m", "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), outerMounts+"="+mounts)
	switch output, err := cmd.CombinedOutput(); {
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

var pid = define("pid", func(*stage, words) (any, error) { return os.Getpid(), nil })

// container starts an actor as PID 1, with a clock that is ahead by so many seconds.
func (s *scene) container(ahead int) actor {
	s.t.Helper()
	s.options.Under = unshare(s.t, "--pid", "--kill-child", "--mount-proc", "--net", "--ipc", "--time", fmt.Sprint("--monotonic=", ahead))
	a := s.start()
	a.gives(1, pid)
	return a.do(open)
}

func TestContainersThatShareOnlyTheDirectory(t *testing.T) {
	t.Parallel()
	for dying, name := range []string{"the one whose clock is ahead dies", "the other dies"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			both := []actor{s.container(1_000_000), s.container(1000)}
			together(both, subscribe, "k", "ends", 50)
			together(both, publish, "k")
			var said []string
			for i := range 100 {
				said = append(said, fmt.Sprint(i))
				both[i%2].gives(2, say, i)
			}
			for _, a := range both {
				a.takes(said...)
			}

			survivor := both[1-dying]
			survivor.do("begin", hear)
			both[dying].Kill()
			survivor.gives(ipc.Died, "finish")
			survivor.comesTo(1, subscribers)
			testkit.Eventually(t, func() bool { // its lock may go a moment after its sockets
				survivor.do(closeSession).do(open)
				return len(s.entries()) == 1
			})
		})
	}
}
