package keyexpr_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// zenohCases holds verdicts from zenoh's own tests. It lies beside the
// repository, not in it.
const zenohCases = "../../../shared/cases/keyexpr.json"

func TestZenohCases(t *testing.T) {
	data, err := os.ReadFile(zenohCases)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", zenohCases)
	}
	if err != nil {
		t.Fatal(err)
	}
	var cases struct {
		Intersects, Includes []pairCase
		Canonize             []struct{ In, Want string }
		Valid, Invalid       []string
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	if min(len(cases.Intersects), len(cases.Includes), len(cases.Canonize), len(cases.Valid), len(cases.Invalid)) == 0 {
		t.Fatalf("%s lacks a section", zenohCases)
	}
	checkIntersects(t, cases.Intersects)
	checkIncludes(t, cases.Includes)
	for _, c := range cases.Canonize {
		if got, err := keyexpr.Canonize(c.In); got != c.Want || err != nil {
			t.Errorf("Canonize(%q) = %q, %v; want %q", c.In, got, err, c.Want)
		}
	}
	for _, expr := range cases.Valid {
		if err := keyexpr.Validate(expr); err != nil {
			t.Error(err)
		}
	}
	for _, expr := range cases.Invalid {
		if err := keyexpr.Validate(expr); !errors.Is(err, keyexpr.ErrInvalid) {
			t.Errorf("Validate(%q) = %v, want ErrInvalid", expr, err)
		}
	}
}
