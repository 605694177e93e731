package keyexpr_test

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// The oracle restates the grammar as directly as possible, at any cost in time.

var (
	chunkSyntax  = regexp.MustCompile(`^(\*|\*\*|([^*$#?]|\$\*)+)$`)
	nonCanonical = regexp.MustCompile(`\$\*\$\*|(^|/)\$\*(/|$)|(^|/)\*\*/\*`)
	wildChunk    = regexp.MustCompile(`(^|/)([^@/][^/]*)?\*`)
)

type verdict struct{ canonizes, valid, concrete bool }

func oracleVerdict(expr string) verdict {
	if len(expr) > keyexpr.MaxLen || !utf8.ValidString(expr) {
		return verdict{}
	}
	for chunk := range strings.SplitSeq(expr, "/") {
		if !chunkSyntax.MatchString(chunk) {
			return verdict{}
		}
	}
	valid := !nonCanonical.MatchString(expr)
	return verdict{true, valid, valid && !wildChunk.MatchString(expr)}
}

func oracleMatches(expr, key []string) bool {
	switch {
	case len(expr) == 0:
		return len(key) == 0
	case expr[0] == "**":
		return oracleMatches(expr[1:], key) ||
			len(key) > 0 && key[0][0] != '@' && oracleMatches(expr, key[1:])
	}
	return len(key) > 0 && oracleMatchesChunk(expr[0], key[0]) && oracleMatches(expr[1:], key[1:])
}

func oracleMatchesChunk(expr, key string) bool {
	if expr[0] == '@' || key[0] == '@' {
		return expr == key
	}
	return expr == "*" || oracleMatchesText(expr, key)
}

func oracleMatchesText(expr, key string) bool {
	switch {
	case expr == "":
		return key == ""
	case expr[0] == '$':
		return oracleMatchesText(expr[2:], key) || key != "" && oracleMatchesText(expr, key[1:])
	}
	return key != "" && expr[0] == key[0] && oracleMatchesText(expr[1:], key[1:])
}

func chunks(s string) []string { return strings.Split(s, "/") }

// sequences returns every way to join 1 to most of the parts.
func sequences(parts []string, most int, separator string) []string {
	all := append([]string(nil), parts...)
	for longest := all; most > 1; most-- {
		done := len(all)
		for _, s := range longest {
			for _, part := range parts {
				all = append(all, s+separator+part)
			}
		}
		longest = all[done:]
	}
	return all
}
