package keyexpr_test

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

func FuzzSyntax(f *testing.F) {
	for _, expr := range []string{"", usualKey, "**/$*$*/a$*", "@v$*$*", "a//b", "$", "caméra/\xff"} {
		f.Add(expr)
	}
	f.Fuzz(func(t *testing.T, expr string) { checkSyntax(t, expr) })
}

func FuzzCompare(f *testing.F) {
	f.Add("a/**", "a/*/c", "a/b/c")
	f.Add("*/**/@v/$*b", "**/a$*/@v/a$*b", "a/a/@v/ab")
	f.Add("**/a/*/b/**", "a/a/**/b/b", "a/a/z/b/b")
	f.Add("a/*/$", "/", "a//$")
	f.Fuzz(func(t *testing.T, a, b, key string) {
		intersects, includes := keyexpr.Intersects(a, b), keyexpr.Includes(a, b)
		if intersects != keyexpr.Intersects(b, a) {
			t.Fatal("Intersects is not symmetric")
		}
		if includes && !intersects {
			t.Fatal("a includes b but does not intersect it")
		}
		inA, inB := matchEveryWay(t, a, key), matchEveryWay(t, b, key)
		if inA && inB && !intersects {
			t.Fatal("both match the key but do not intersect")
		}
		if includes && inB && !inA {
			t.Fatal("a includes b but misses its key")
		}
	})
}

// matchEveryWay reports whether key is valid and matches expr, having checked
// that all ways of asking agree.
func matchEveryWay(t *testing.T, expr, key string) bool {
	t.Helper()
	m := keyexpr.Compile(expr)
	matches := m.Matches(key) // must not panic, even on an invalid key
	if !keyexpr.IsConcrete(key) {
		return false
	}
	if matches != keyexpr.Includes(expr, key) || matches != keyexpr.Intersects(expr, key) {
		t.Fatalf("Matches, Includes and Intersects disagree on %q and %q", expr, key)
	}
	canonical, err := keyexpr.Canonize(expr)
	affordable := strings.Count(canonical, "*") <= 6 && len(key) <= 32
	if err == nil && affordable && matches != oracleMatches(chunks(canonical), chunks(key)) {
		t.Fatalf("Compile(%q).Matches(%q) = %v, unlike the oracle", expr, key, matches)
	}
	return matches
}
