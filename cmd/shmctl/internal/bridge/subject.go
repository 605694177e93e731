package bridge

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// A subject is the prefix, a dot and a path. The path is the key, escaped, with a dot
// for each slash.
const (
	// maxPath leaves room in the server's 4,096-byte control line, beyond which
	// it closes the connection.
	maxPath = 2048
	// longPath stands for every key whose path would be longer. No key escapes to it.
	longPath = "%long"
	// controlSuffix extends the prefix for messages that hold no payload, and
	// so would only confuse plain subscribers.
	controlSuffix = "-marks"
)

// escape writes as %XX each percent sign, space, control character, invalid byte, and
// character of special.
func escape(text, special string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r <= ' ' || r == 0x7f || r == '%' || r == utf8.RuneError || strings.ContainsRune(special, r) {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, "%%%02X", b)
			}
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// pathOf returns what follows the prefix in a key's subject.
func pathOf(key string) string {
	if path := strings.ReplaceAll(escape(key, ".*>"), "/", "."); len(path) <= maxPath {
		return path
	}
	return longPath
}

// keyOf undoes pathOf. For longPath it takes the key from the value of headerKey. It
// accepts only the spelling that pathOf makes, so that no key has two subjects.
func keyOf(path, header string) (string, error) {
	escaped := header
	if path != longPath {
		escaped = strings.ReplaceAll(path, ".", "/")
	}
	key, err := url.PathUnescape(escaped)
	if err == nil {
		err = keyexpr.ValidateKey(key)
	}
	if err == nil && pathOf(key) != path {
		err = fmt.Errorf("the key %.80q is spelled %.80q", key, pathOf(key))
	}
	return key, err
}

// pattern is a path with NATS's wildcards, in tokens.
type pattern []string

// patternsOf returns patterns that match the path of every key of a canonical expression.
func patternsOf(expr string) []pattern {
	if keyexpr.IsConcrete(expr) {
		return []pattern{strings.Split(pathOf(expr), ".")}
	}
	var (
		head      pattern // for the chunks before the first **
		unbounded bool    // there is a **
		after     int     // how many other chunks follow it
	)
	for chunk := range strings.SplitSeq(expr, "/") {
		switch {
		case chunk == "**":
			unbounded = true
		case unbounded:
			after++
		case keyexpr.IsConcrete(chunk):
			head = append(head, pathOf(chunk))
		default:
			head = append(head, "*")
		}
	}
	patterns := []pattern{{longPath}}
	if after == 0 {
		patterns = append(patterns, head)
	}
	if unbounded { // ">" takes one token or more, and only at the end
		patterns = append(patterns, slices.Concat(head, slices.Repeat(pattern{"*"}, max(after-1, 0)), pattern{">"}))
	}
	return slices.DeleteFunc(patterns, func(p pattern) bool { return len(p) == 0 || len(p.String()) > maxPath })
}

func (p pattern) String() string { return strings.Join(p, ".") }

// join returns the narrowest pattern that covers both, if some path matches both.
func (p pattern) join(q pattern) (joined pattern, overlap bool) {
	for i := range min(len(p), len(q)) {
		switch {
		case p[i] == ">" || q[i] == ">":
			return append(joined, ">"), true
		case p[i] == q[i]:
			joined = append(joined, p[i])
		case p[i] == "*" || q[i] == "*":
			joined = append(joined, "*")
		default:
			return nil, false
		}
	}
	return joined, len(p) == len(q)
}

// addDisjoint adds p to patterns of which no two overlap, and keeps that true by
// joining it with those that it overlaps.
func addDisjoint(patterns []pattern, p pattern) []pattern {
	for i, other := range patterns {
		if joined, overlap := p.join(other); overlap {
			return addDisjoint(slices.Delete(patterns, i, i+1), joined)
		}
	}
	return append(patterns, p)
}

// subjectsOf returns what to subscribe to. No two overlap, since a message would
// then come twice, and JetStream refuses such filters.
func subjectsOf(prefix string, exprs []string) []string {
	var disjoint []pattern
	for _, expr := range exprs {
		for _, p := range patternsOf(expr) {
			disjoint = addDisjoint(disjoint, p)
		}
	}
	var subjects []string
	for _, p := range disjoint {
		subjects = append(subjects, dataSubject(prefix, p.String()), controlSubject(prefix, p.String()))
	}
	return subjects
}

func dataSubject(prefix, path string) string { return prefix + "." + path }

func controlSubject(prefix, path string) string { return prefix + controlSuffix + "." + path }

// pathIn returns the path of a data or control subject.
func pathIn(subject, prefix string) string {
	rest, ok := strings.CutPrefix(subject, prefix)
	if !ok {
		return ""
	}
	return strings.TrimPrefix(strings.TrimPrefix(rest, controlSuffix), ".")
}
