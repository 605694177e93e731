package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// TestMain puts a link to this test binary on the PATH as shmctl. Under that name, it is shmctl.
func TestMain(m *testing.M) {
	self := testkit.Must(os.Executable())
	if filepath.Base(self) == "shmctl" {
		main()
		os.Exit(0)
	}
	bin := testkit.Must(os.MkdirTemp(filepath.Dir(self), "bin"))
	defer func() { testkit.Check(os.RemoveAll(bin)) }()
	testkit.Check(os.Link(self, filepath.Join(bin, "shmctl")))
	testkit.Check(os.Setenv("PATH", bin+":"+os.Getenv("PATH")))
	// The race detector otherwise sleeps for a second at each exit.
	testkit.Check(os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")))
	m.Run()
}

func TestEveryHelpHasAnExample(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}
