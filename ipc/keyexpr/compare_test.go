package keyexpr_test

import (
	"strings"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

type pairCase struct {
	A, B string
	Want bool
}

func checkIntersects(t *testing.T, cases []pairCase) {
	t.Helper()
	for _, c := range cases {
		if ab, ba := keyexpr.Intersects(c.A, c.B), keyexpr.Intersects(c.B, c.A); ab != c.Want || ba != c.Want {
			t.Errorf("Intersects(%q, %q) = %v, and reversed %v; want %v", c.A, c.B, ab, ba, c.Want)
		}
		checkMatches(t, c)
	}
}

func checkIncludes(t *testing.T, cases []pairCase) {
	t.Helper()
	for _, c := range cases {
		if got := keyexpr.Includes(c.A, c.B); got != c.Want {
			t.Errorf("Includes(%q, %q) = %v, want %v", c.A, c.B, got, c.Want)
		}
		checkMatches(t, c)
	}
}

// checkMatches holds a Matcher to the same verdict if B is a key.
func checkMatches(t *testing.T, c pairCase) {
	t.Helper()
	if m := keyexpr.Compile(c.A); keyexpr.IsConcrete(c.B) && m.Matches(c.B) != c.Want {
		t.Errorf("Compile(%q).Matches(%q) = %v, want %v", c.A, c.B, !c.Want, c.Want)
	}
}

func TestKeysAgainstExpressions(t *testing.T) {
	cases := []pairCase{
		{"cam/left", "cam/left", true},
		{"cam/left", "cam/lef", false},
		{"cam/**", "cam", true},
		{"cam/**", "camera", false},
		{"cam/**", "cam/left/raw", true},
		{"cam/**", "cam/me@host", true},
		{"cam/**", "cam/left/@meta", false},
		{"**/raw", "raw", true},
		{"**/raw", "straw", false},
		{"cam/**/cam", "cam", false},
		{"cam/**/cam", "cam/cam", true},
		{"cam/*/raw", "cam/raw", false},
		{"cam/*/raw", "cam/left/raw", true},
		{"cam/*/raw", "cam/@left/raw", false},
		{"cam/*/raw", "cam/left/eye/raw", false},
		{"**/p/p/q/**", "p/p/p/q", true},
		{"**/p/@v/**/q", "p/p/@v/q/q", true},
		{"**/@v/**", "@v/@v", false},
		{"ab$*ba", "aba", false},
		{"ab$*ba", "abba", true},
		{"$*ab$*ab", "ab", false},
		{"caméra$*/$*é", "caméra1/été", true},
		{"$*v", "@v", false},
		{"$*@v", "@v", false},
		{"$*@v", "x@v", true},
		{"@v$*", "@v1", false},
		{"@v$*", "@v$*", true},
		{"@v$*/*", "@v$*/x", true},
	}
	checkIntersects(t, cases)
	checkIncludes(t, cases)
}

func TestIntersects(t *testing.T) {
	checkIntersects(t, []pairCase{
		{"p/**", "**/q", true},
		{"p/**/q", "p/**/r", false},
		{"p/q/**", "*/r/**", false},
		{"**/p/**", "**/q/**", true},
		{"**/p/**", "*/q", true},
		{"**/p/**/q/**", "q/*", false},
		{"*/*/**", "*", false},
		{"**/@v/p/**", "q/**/@v/**/r", true},
		{"**/@v", "@v/*/**", false},
		{"p$*", "$*q", true},
		{"pq$*", "pr$*", false},
		{"$*p$*", "$*q$*", true},
		{"@v$*", "@$*", false},
		{"**/$*", "p/q", true},
		{"p//q", "p//q", false},
		{"**", "", false},
	})
}

func TestIncludes(t *testing.T) {
	checkIncludes(t, []pairCase{
		{"**", "*/**", true},
		{"*/**", "**", true},
		{"*/*/**", "**", false},
		{"*", "**", false},
		{"@v/*/**", "@v/**", false},
		{"*/**", "**/p", true},
		{"*/*/**", "p/**/q", true},
		{"*/*/*/**", "p/**/q", false},
		{"*/**/q", "**/p/**/q", true},
		{"p/*/q", "p/**/q", false},
		{"*/p/**", "**/p/p", false},
		{"**/p/*", "p/p/**", false},
		{"**/p/*/q/**", "p/p/**/q/q", false},
		{"**/p/*/**/q/**", "p/p/**/q", true},
		{"*/**", "**/@v", false},
		{"*", "$*p", true},
		{"$*p$*", "*", false},
		{"$*pq$*", "p$*q", false},
		{"**/*", "p/**", true},
		{"p?", "p?", false},
		{"**", "p/", false},
	})
}

// These inputs take a backtracking matcher longer than any test would wait.
func TestPathologicalInputs(t *testing.T) {
	fill := func(head, unit, tail string) string {
		return head + strings.Repeat(unit, (keyexpr.MaxLen-len(head)-len(tail))/len(unit)) + tail
	}
	key, chunk := fill("", "a/", "a"), fill("", "a", "")
	for name, c := range map[string]struct {
		a, b                 string
		intersects, includes bool
	}{
		"many **":            {fill("", "**/a/", "**/b/**"), key, false, false},
		"many ** that match": {fill("", "**/a/", "**"), key, true, true},
		"many ** on both":    {fill("", "**/a/", "b"), fill("", "**/a/", "c"), false, false},
		"long block":         {"**/" + strings.Repeat("a/", 1000) + "b/**", key, false, false},
		"long wild block":    {"**/" + strings.Repeat("$*a/", 1000) + "b/**", key, false, false},
		"long run of *":      {"**/a/" + strings.Repeat("*/", 2000) + "**", fill("", "a/**/", "a"), true, false},
		"many $*":            {fill("", "$*a", "$*b$*"), chunk, false, false},
		"many $* on both":    {fill("", "$*a", "b"), fill("", "$*a", "c"), false, false},
		"long literal":       {"$*" + chunk[:2000] + "b$*", chunk, false, false},
		"many verbatim":      {fill("", "**/@/", "b"), fill("", "**/@/", "c"), false, false},
		"not canonical":      {fill("", "**/$*$*/", "b"), fill("a", "$*", ""), false, false},
	} {
		t.Run(name, func(t *testing.T) {
			for _, expr := range []string{c.a, c.b} {
				if _, err := keyexpr.Canonize(expr); err != nil {
					t.Fatal(err)
				}
			}
			began := time.Now()
			checkIntersects(t, []pairCase{{c.a, c.b, c.intersects}})
			checkIncludes(t, []pairCase{{c.a, c.b, c.includes}})
			if took := time.Since(began); took > 20*time.Second {
				t.Errorf("took %v", took)
			}
		})
	}
}

func TestMatcherWithoutExpressionMatchesNoKey(t *testing.T) {
	for _, m := range []keyexpr.Matcher{{}, keyexpr.Compile("**/"), keyexpr.Compile("p*")} {
		if m.Matches("p") {
			t.Errorf("%+v matches a key", m)
		}
	}
}
