package testkit

import (
	"os"
	"testing"
)

// SkipInCheckMode skips a test of something that SAMEPAGE_CHECK=1 gives up.
func SkipInCheckMode(t testing.TB, because string) {
	t.Helper()
	if os.Getenv("SAMEPAGE_CHECK") == "1" {
		t.Skip("under SAMEPAGE_CHECK ", because)
	}
}

// Emulated reports whether the tests run under an emulator.
func Emulated() bool { return os.Getenv(execVariable) != "" }

// SkipIfEmulated skips a test that needs what an emulator lacks.
func SkipIfEmulated(t testing.TB, reason string) {
	if Emulated() {
		t.Helper()
		t.Skip("under an emulator: " + reason)
	}
}
