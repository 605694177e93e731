package keyexpr

import "strings"

// A Matcher tests keys against one expression. It never changes once compiled,
// and may be copied. The zero Matcher matches no key.
type Matcher struct {
	// The expression is head + middle + tail. middle runs from the first wild
	// chunk to the last, and the slashes around it belong to head and tail.
	head, middle, tail string

	// bare is the key that leaves nothing for middle to match, if any does:
	// "a/b" for both "a/b" and "a/**/b".
	bare string
}

// Compile returns a Matcher for expr. If expr cannot be canonized the Matcher
// matches no key; [Canonize] tells why.
func Compile(expr string) Matcher {
	expr, f := canonize(expr)
	if f != "" {
		return Matcher{}
	}
	start, end, offset := len(expr), 0, 0
	for chunk := range strings.SplitSeq(expr, "/") {
		if isWild(chunk) {
			start, end = min(start, offset), offset+len(chunk)
		}
		offset += len(chunk) + 1
	}
	if end == 0 {
		return Matcher{bare: expr}
	}
	m := Matcher{head: expr[:start], middle: expr[start:end], tail: expr[end:]}
	if m.middle == anyChunks {
		m.bare = strings.Trim(strings.TrimSuffix(m.head, "/")+m.tail, "/")
	}
	return m
}

// Matches reports whether the expression matches key. It does not allocate or
// retain key. The answer is meaningful only if key passes [ValidateKey].
func (m *Matcher) Matches(key string) bool {
	if key == m.bare {
		return true
	}
	end := len(key) - len(m.tail)
	if m.middle == "" || end <= len(m.head) ||
		(m.head != "" && key[:len(m.head)] != m.head) ||
		(m.tail != "" && key[end:] != m.tail) {
		return false
	}
	key = key[len(m.head):end]
	switch m.middle {
	case oneChunk:
		return !isVerbatim(key) && strings.IndexByte(key, '/') < 0
	case anyChunks:
		if strings.IndexByte(key, '@') < 0 {
			return true
		}
	}
	return align(m.middle, key, including)
}
