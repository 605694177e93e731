package keyexpr_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// checkSyntax holds every verdict on expr to the oracle's, and returns its
// canonical form, if any.
func checkSyntax(t *testing.T, expr string) string {
	t.Helper()
	accepted := func(err error) bool {
		if err != nil && !errors.Is(err, keyexpr.ErrInvalid) {
			t.Fatalf("%q: %v does not wrap ErrInvalid", expr, err)
		}
		return err == nil
	}
	canonical, err := keyexpr.Canonize(expr)
	got := verdict{accepted(err), accepted(keyexpr.Validate(expr)), accepted(keyexpr.ValidateKey(expr))}
	if want := oracleVerdict(expr); got != want || keyexpr.IsConcrete(expr) != want.concrete {
		t.Fatalf("%q: got %+v and IsConcrete %v, want %+v", expr, got, keyexpr.IsConcrete(expr), want)
	}
	if !got.canonizes {
		return ""
	}
	if (canonical == expr) != got.valid {
		t.Fatalf("Canonize(%q) = %q, though valid is %v", expr, canonical, got.valid)
	}
	if again, _ := keyexpr.Canonize(canonical); again != canonical || keyexpr.Validate(canonical) != nil {
		t.Fatalf("Canonize(%q) = %q, which is not canonical", expr, canonical)
	}
	return canonical
}

func TestErrorsQuoteTheKeyAndGiveTheCause(t *testing.T) {
	for key, cause := range map[string]string{
		"":          "is empty",
		"/p":        `starts with "/"`,
		"p/":        `ends with "/"`,
		"p//q":      "empty chunk",
		"p#":        "reserved",
		"p?x=1":     "reserved",
		"$SYS/load": `"$" may only`,
		"p*":        "whole chunks",
		"***":       "whole chunks",
		"@*":        "whole chunks",
		"p/\xff":    "UTF-8",
		"p/*":       "wildcard where",
		"p/**/*":    "wildcard where",
		"@v$*$*":    `write "@v$*"`,
	} {
		err := keyexpr.ValidateKey(key)
		if err == nil || !strings.Contains(err.Error(), strconv.Quote(key)) || !strings.Contains(err.Error(), cause) {
			t.Errorf("ValidateKey(%q) = %v, want the key and %q", key, err, cause)
		}
	}
}

func TestLengthLimit(t *testing.T) {
	longest := strings.Repeat("k", keyexpr.MaxLen)
	if err := keyexpr.ValidateKey(longest); err != nil {
		t.Error(err)
	}
	checkSyntax(t, longest+"k")

	err := keyexpr.Validate(strings.Repeat("€", 1<<20))
	if err == nil {
		t.Fatal("a huge key was accepted")
	}
	text := err.Error()
	if len(text) > 300 || !strings.Contains(text, `€"...`) || !strings.Contains(text, strconv.Itoa(keyexpr.MaxLen)) {
		t.Errorf("want a short message that cuts between characters and gives the limit, got %s", text)
	}
}

func TestCanonize(t *testing.T) {
	for expr, want := range map[string]string{
		"p/*/**/q":       "p/*/**/q",
		"**/**/**":       "**",
		"**/*/**/*":      "*/*/**",
		"**/$*$*/p/**/*": "*/**/p/*/**",
		"**/$*p":         "**/$*p",
		"p$*$*$*q$*$*":   "p$*q$*",
		"**/@v/*":        "**/@v/*",
		"@v$*$*":         "@v$*",
	} {
		if got := checkSyntax(t, expr); got != want {
			t.Errorf("Canonize(%q) = %q, want %q", expr, got, want)
		}
	}
}
