package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// TestMain puts shmctl and the scripts' peer on the PATH. Both are this test binary.
func TestMain(m *testing.M) {
	// The race detector otherwise sleeps for a second at each exit.
	testkit.Check(os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")))
	testscript.Main(m, map[string]func(){"shmctl": main, "script-peer": peerMain})
}

func TestEveryHelpHasAnExample(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}
