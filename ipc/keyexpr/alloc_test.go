package keyexpr_test

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

func TestKeysStayOnTheStack(t *testing.T) {
	for _, c := range usualExprs {
		m := keyexpr.Compile(c.expr)
		for _, text := range [][]byte{[]byte(usualKey), []byte("@v$*/caméra")} {
			allocs := testing.AllocsPerRun(10, func() {
				key := string(text) // allocates only if key escapes
				if err := keyexpr.ValidateKey(key); err != nil {
					t.Error(err)
				}
				m.Matches(key)
			})
			if allocs != 0 {
				t.Errorf("%q against %q: %v allocations", text, c.expr, allocs)
			}
		}
	}
}

func TestCanonicalExpressionsAllocateNothing(t *testing.T) {
	a, b := strings.Repeat("**/a$*/", 500)+"@v", strings.Repeat("ab$*/*/**/", 400)+"@v"
	allocs := testing.AllocsPerRun(10, func() {
		if _, err := keyexpr.Canonize(a); err != nil {
			t.Error(err)
		}
		if err := keyexpr.Validate(b); err != nil {
			t.Error(err)
		}
		keyexpr.Intersects(a, b)
		keyexpr.Includes(a, b)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
