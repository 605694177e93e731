package keyexpr

import (
	"strings"
	"unicode/utf8"
)

// MaxLen is the most bytes an expression may hold, as it is spelled.
const MaxLen = 4096

// Validate returns nil if expr is a key expression in canonical form, and
// otherwise an error that wraps [ErrInvalid].
func Validate(expr string) error {
	switch s := parse(expr); {
	case s.flaw != "":
		return invalid(expr, s.flaw)
	case !s.canonical:
		return notCanonical(expr)
	}
	return nil
}

// ValidateKey is like [Validate], but also refuses wildcards. It allocates
// only to report an error, and does not retain key.
func ValidateKey(key string) error {
	if IsConcrete(key) {
		return nil
	}
	if s := parse(key); s.wild {
		return invalid(key, flawWild)
	}
	return Validate(key)
}

// IsConcrete reports whether expr is valid and matches only itself.
// "@v$*" is concrete, because a verbatim chunk has no wildcards.
func IsConcrete(expr string) bool {
	if isPlain(expr) {
		return true
	}
	s := parse(expr)
	return s.canonical && !s.wild
}

// syntax is what parse learns. With a flaw, the other fields are false.
type syntax struct {
	flaw      flaw
	canonical bool
	wild      bool
}

// parse is the definition of the grammar.
func parse(expr string) syntax {
	switch {
	case expr == "":
		return syntax{flaw: flawEmpty}
	case len(expr) > MaxLen:
		return syntax{flaw: flawTooLong}
	case expr[0] == '/':
		return syntax{flaw: flawLeading}
	case expr[len(expr)-1] == '/':
		return syntax{flaw: flawTrailing}
	case !utf8.ValidString(expr):
		return syntax{flaw: flawEncoding}
	}
	s := syntax{canonical: true}
	start := 0 // of the current chunk
	for i := 0; i < len(expr); i++ {
		switch expr[i] {
		case '/':
			if i == start {
				return syntax{flaw: flawEmptyChunk}
			}
			start = i + 1
		case '#', '?':
			return syntax{flaw: flawReserved}
		case '$':
			after, ok := strings.CutPrefix(expr[i:], anyText)
			if !ok {
				return syntax{flaw: flawDollar}
			}
			alone := i == start && (after == "" || after[0] == '/')
			if alone || strings.HasPrefix(after, anyText) {
				s.canonical = false
			}
			s.wild = s.wild || !isVerbatim(expr[start:])
			i += len(anyText) - 1
		case '*':
			chunk, after := cutChunk(expr[start:])
			if chunk != oneChunk && chunk != anyChunks {
				return syntax{flaw: flawStar}
			}
			if chunk == anyChunks && strings.HasPrefix(after, "*") {
				s.canonical = false
			}
			s.wild = true
			i += len(chunk) - 1
		}
	}
	return s
}
