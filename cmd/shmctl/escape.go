package main

import (
	"strconv"
	"unicode"
	"unicode/utf8"
)

// unsafeRune reports whether r could command a terminal, or break or reorder a line.
func unsafeRune(r rune) bool {
	if r < '\u061c' { // the first of the others
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// safePrefix returns how many bytes at the start of text need no escaping.
func safePrefix(text []byte) int {
	for i := 0; i < len(text); {
		if ' ' <= text[i] && text[i] <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || unsafeRune(r) {
			return i
		}
		i += size
	}
	return len(text)
}

// appendEscaped appends text with unsafe runes and invalid UTF-8 written as in
// a Go string: \n, \x1b, \u202e. Everything else, backslashes too, is unchanged.
func appendEscaped(dst, text []byte) []byte {
	for {
		n := safePrefix(text)
		if dst, text = append(dst, text[:n]...), text[n:]; len(text) == 0 {
			return dst
		}
		_, size := utf8.DecodeRune(text)
		var scratch [16]byte
		quoted := strconv.AppendQuoteToASCII(scratch[:0], string(text[:size]))
		dst, text = append(dst, quoted[1:len(quoted)-1]...), text[size:]
	}
}
