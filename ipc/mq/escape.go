package mq

import (
	"strings"
	"unicode/utf8"
)

const (
	escapeMark = '~' // ordinary in a key, so escaped keys are as quick to check as any
	hexDigits  = "0123456789ABCDEF"
	escapeLen  = 3
)

// isEscapable reports whether a byte is escaped in some position.
func isEscapable(b byte) bool { return b >= utf8.RuneSelf || strings.IndexByte("#$*?@~", b) >= 0 }

// leadingEscape returns the byte that an escape at the start of s stands for.
func leadingEscape(s string) (b byte, ok bool) {
	if len(s) < escapeLen || s[0] != escapeMark {
		return 0, false
	}
	high, low := strings.IndexByte(hexDigits, s[1]), strings.IndexByte(hexDigits, s[2])
	b = byte(high<<4 | low)
	return b, high >= 0 && low >= 0 && isEscapable(b)
}

// appendEscaped appends a topic's level as a chunk of a key. It escapes as little as it can, so
// that a key which was chosen with no thought of topics is spelled the same as its topic.
func appendEscaped(out []byte, level string) []byte {
	for i := 0; i < len(level); {
		r, size := utf8.DecodeRuneInString(level[i:])
		escape := false
		switch r {
		case '#', '$', '*', '?':
			escape = true
		case '@':
			escape = i == 0 // wildcards would skip the level
		case escapeMark:
			_, escape = leadingEscape(level[i:])
		case utf8.RuneError:
			escape = size == 1
		}
		if b := level[i]; escape {
			out = append(out, escapeMark, hexDigits[b>>4], hexDigits[b&15])
		} else {
			out = append(out, level[i:i+size]...)
		}
		i += size
	}
	return out
}

// unescape returns the level that escapes to chunk, or chunk if there is none.
func unescape(chunk string) string {
	decoded := make([]byte, 0, 64)
	for i := 0; i < len(chunk); {
		if b, ok := leadingEscape(chunk[i:]); ok {
			decoded = append(decoded, b)
			i += escapeLen
		} else {
			decoded = append(decoded, chunk[i])
			i++
		}
	}
	if len(decoded) == len(chunk) {
		return chunk
	}
	if level := string(decoded); string(appendEscaped(make([]byte, 0, 64), level)) == chunk {
		return level
	}
	return chunk
}
