package main

import (
	"bufio"
	"strconv"
	"strings"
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

// An escaper rewrites unsafe runes and invalid UTF-8, and passes other text on.
type escaper struct {
	ascii [utf8.RuneSelf]string // what stands for each character, if not itself
	// other appends what stands for a rune beyond ASCII, or for an invalid byte.
	other func(dst, char []byte) []byte
}

var (
	// textEscaper writes \n, \x1b and \u202e. It leaves backslashes alone.
	textEscaper = newEscaper("", appendGoEscape)
	// jsonEscaper writes the inside of a JSON string. Package json would let
	// DEL, C1 and bidi controls through.
	jsonEscaper = newEscaper(`"\`, appendJSONEscape)
)

func newEscaper(also string, escape func(dst, char []byte) []byte) *escaper {
	e := &escaper{other: escape}
	for c := range byte(utf8.RuneSelf) {
		if unsafeRune(rune(c)) || strings.IndexByte(also, c) >= 0 {
			e.ascii[c] = string(escape(nil, []byte{c}))
		}
	}
	return e
}

const hexDigits = "0123456789abcdef"

func appendGoEscape(dst, char []byte) []byte {
	if c := char[0]; len(char) == 1 && c >= utf8.RuneSelf { // half of any binary payload
		return append(dst, '\\', 'x', hexDigits[c>>4], hexDigits[c&15])
	}
	quoted := strconv.QuoteToASCII(string(char))
	return append(dst, quoted[1:len(quoted)-1]...)
}

func appendJSONEscape(dst, char []byte) []byte {
	if strings.IndexByte("\"\\\n\r\t", char[0]) >= 0 {
		return appendGoEscape(dst, char)
	}
	r, _ := utf8.DecodeRune(char) // no unsafe rune needs a surrogate pair
	return append(dst, '\\', 'u', hexDigits[r>>12], hexDigits[r>>8&15], hexDigits[r>>4&15], hexDigits[r&15])
}

// write leaves any error in w, for its next Flush.
func (e *escaper) write(w *bufio.Writer, text []byte) {
	written := 0
	for i, size := 0, 0; i < len(text); i += size {
		if c := text[i]; c < utf8.RuneSelf {
			if size = 1; e.ascii[c] == "" {
				continue
			}
			_, _ = w.Write(text[written:i])
			_, _ = w.WriteString(e.ascii[c])
		} else {
			var r rune
			if r, size = utf8.DecodeRune(text[i:]); size > 1 && !unsafeRune(r) {
				continue
			}
			_, _ = w.Write(text[written:i])
			_, _ = w.Write(e.other(w.AvailableBuffer(), text[i:i+size]))
		}
		written = i + size
	}
	_, _ = w.Write(text[written:])
}

func (e *escaper) escape(text string) string {
	var escaped strings.Builder
	w := bufio.NewWriterSize(&escaped, len(text))
	e.write(w, []byte(text))
	_ = w.Flush() // a Builder never fails
	return escaped.String()
}
