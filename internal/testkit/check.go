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
