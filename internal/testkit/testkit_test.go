package testkit_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/shm"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{
		"echo": func(p *testkit.Parent) error {
			for {
				p.Send(p.ReadLine())
			}
		},
		"report": func(p *testkit.Parent) error {
			text, err := io.ReadAll(p.File(0))
			p.Send(p.Args[0], p.Int(1)+1, os.Getenv("COLOUR"), string(text))
			return err
		},
		"fail": func(*testkit.Parent) error { return errors.New("out of luck") },
	})
}

func TestChildGetsArgumentsFilesAndEnvironment(t *testing.T) {
	testkit.NoLeaks(t)
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	file := testkit.Must(os.Open(path))
	t.Cleanup(func() { _ = file.Close() })
	options := testkit.Options{Files: []*os.File{file}, Env: []string{"COLOUR=red"}}
	child := testkit.StartWith(t, options, "report", "-word", 41)
	child.Finish()
	child.Expect("-word", 42, "red", "text")
}

func TestFailureIsReported(t *testing.T) {
	for role, want := range map[string]string{"fail": "out of luck", "absent": `no role is named "absent"`} {
		child := testkit.Start(t, role)
		if status := child.Wait().ExitStatus(); status != 1 || !strings.Contains(child.Stderr(), want) {
			t.Errorf("%s: status %d and %q, want 1 and %q", role, status, child.Stderr(), want)
		}
	}
}

func TestStopContinueAndKill(t *testing.T) {
	child := testkit.Start(t, "echo")
	for round := range 20 {
		child.Stop()
		for _, path := range testkit.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", child.Pid()))) {
			if stat := string(testkit.Must(os.ReadFile(path))); !strings.Contains(stat, ") T ") {
				t.Fatalf("a thread has not stopped: %s", stat)
			}
		}
		child.Send(round)
		child.Continue()
		child.Expect(round)
	}
	child.Kill()
	if signal := child.Wait().Signal(); signal != syscall.SIGKILL {
		t.Errorf("the child ended by %v", signal)
	}
}

func TestChildEndsWithItsTest(t *testing.T) {
	var pid int
	t.Run("owner", func(t *testing.T) { pid = testkit.Start(t, "echo").Pid() })
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("probing the child: %v, want ESRCH", err)
	}
}

func TestCountSeesASegment(t *testing.T) {
	before := testkit.Count()
	segment := testkit.Must(shm.New(shm.Format{Name: "test"}, 1, shm.ReadOnly))
	if now := testkit.Count(); now.Descriptors != before.Descriptors+1 || now.Mappings != before.Mappings+1 {
		t.Errorf("usage went from %+v to %+v, want one more descriptor and mapping", before, now)
	}
	if err := segment.Close(); err != nil {
		t.Fatal(err)
	}
	testkit.Settle(t, before)
}
