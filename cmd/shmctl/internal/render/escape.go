package render

import (
	"bufio"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsUnsafe reports whether r could command a terminal, or break or reorder a line.
func IsUnsafe(r rune) bool {
	const firstBidiControl = '\u061c' // the line and paragraph separators come later still
	if r < firstBidiControl {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape replaces unsafe runes and invalid UTF-8 with Go's escapes, such as \n, \x1b
// and \u202e. It leaves backslashes alone.
func Escape(text string) string { return textEscaper.escape(text) }

// WriteEscaped writes text as [Escape] would return it. Any error stays in w, which
// returns it from its next Write or Flush.
func WriteEscaped(w *bufio.Writer, text []byte) { textEscaper.write(w, text) }

// EscapeJSON returns text as the inside of a JSON string. Package json would let DEL,
// the C1 controls and the bidirectional controls through.
func EscapeJSON(text string) string { return jsonStringEscaper.escape(text) }

// WriteEscapedJSON writes text as [EscapeJSON] would return it. Any error stays in w.
func WriteEscapedJSON(w *bufio.Writer, text []byte) { jsonStringEscaper.write(w, text) }

var (
	textEscaper       = newEscaper("", appendGoEscape)
	jsonStringEscaper = newEscaper(`"\`, appendJSONEscape)
	// encodedJSONEscaper escapes the unsafe runes that package json has left in a document.
	encodedJSONEscaper = newEscaper("", appendJSONEscape)
)

// An escaper replaces unsafe runes and invalid UTF-8, and copies all other text.
type escaper struct {
	// ascii holds the escape of each ASCII character, or "" if it needs none.
	ascii [utf8.RuneSelf]string
	// appendEscape appends the escape of one encoded rune, or of one invalid byte.
	appendEscape func(dst, char []byte) []byte
}

// newEscaper returns an escaper that also escapes the ASCII characters in special.
func newEscaper(special string, appendEscape func(dst, char []byte) []byte) *escaper {
	e := &escaper{appendEscape: appendEscape}
	for c := range byte(utf8.RuneSelf) {
		if IsUnsafe(rune(c)) || strings.IndexByte(special, c) >= 0 {
			e.ascii[c] = string(appendEscape(nil, []byte{c}))
		}
	}
	return e
}

// write writes the escaped text, copying each stretch between two escapes in one piece.
func (e *escaper) write(w *bufio.Writer, text []byte) {
	written := 0
	for i := 0; i < len(text); {
		if c := text[i]; c < utf8.RuneSelf {
			if e.ascii[c] != "" {
				_, _ = w.Write(text[written:i])
				_, _ = w.WriteString(e.ascii[c])
				written = i + 1
			}
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if invalid := size == 1; invalid || IsUnsafe(r) {
			_, _ = w.Write(text[written:i])
			_, _ = w.Write(e.appendEscape(w.AvailableBuffer(), text[i:i+size]))
			written = i + size
		}
		i += size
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

const hexDigits = "0123456789abcdef"

func appendGoEscape(dst, char []byte) []byte {
	// Half the bytes of a binary payload are invalid UTF-8, so those avoid strconv's allocations.
	if c := char[0]; len(char) == 1 && c >= utf8.RuneSelf {
		return append(dst, '\\', 'x', hexDigits[c>>4], hexDigits[c&15])
	}
	quoted := strconv.QuoteToASCII(string(char))
	return append(dst, quoted[1:len(quoted)-1]...)
}

func appendJSONEscape(dst, char []byte) []byte {
	const spelledAsInGo = "\"\\\n\r\t"
	if strings.IndexByte(spelledAsInGo, char[0]) >= 0 {
		return appendGoEscape(dst, char)
	}
	r, _ := utf8.DecodeRune(char) // no unsafe rune needs a surrogate pair
	return append(dst, '\\', 'u', hexDigits[r>>12], hexDigits[r>>8&15], hexDigits[r>>4&15], hexDigits[r&15])
}
