package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// LineBufferBytes is how much [Lines] reads at once. A longer line comes in parts.
const LineBufferBytes = 256 << 10

// ErrEnded means that the input has no more messages.
var ErrEnded = errors.New("no more input")

// Lines splits a stream at each LF or CRLF. The last line needs neither.
type Lines struct {
	reader *bufio.Reader
	limit  int // on the bytes of one line

	number int      // of the latest line, counting from 1
	parts  [][]byte // of the latest line
	ended  bool     // remembered, because a terminal reports its end only once
}

// NewLines returns the lines of r, once r has given its first byte or has ended. It
// drops a byte order mark at the start, and after a UTF-16 one it converts to UTF-8.
func NewLines(r io.Reader, limit int) (*Lines, error) {
	l := &Lines{reader: bufio.NewReaderSize(r, LineBufferBytes), limit: limit}
	first, err := l.reader.Peek(1)
	switch {
	case errors.Is(err, io.EOF):
		l.ended = true
	case err != nil:
		return nil, err
	case mayStartByteOrderMark(first[0]):
		// BOMOverride waits for three bytes, which would hold back a short first line,
		// so other input goes around it.
		decoded := transform.NewReader(l.reader, unicode.BOMOverride(transform.Nop))
		l.reader = bufio.NewReaderSize(decoded, LineBufferBytes)
	}
	return l, nil
}

// mayStartByteOrderMark covers UTF-8's mark, which starts with EF, and UTF-16's two,
// which start with FE and FF.
func mayStartByteOrderMark(first byte) bool { return first >= 0xef }

// Next returns a line without its ending, or [ErrEnded]. The line is valid until the
// next call. One that outgrows the buffer comes in several parts, so that the caller can
// join them straight into a loan; a bufio.Scanner would take quadratic time over it.
func (l *Lines) Next() (parts [][]byte, err error) {
	if l.ended {
		return nil, ErrEnded
	}
	l.number++
	clear(l.parts)
	l.parts = l.parts[:0]
	size := 0
	for {
		part, err := l.reader.ReadSlice('\n')
		complete := true
		switch {
		case err == nil:
			part = bytes.TrimSuffix(part[:len(part)-1], []byte("\r"))
		case errors.Is(err, bufio.ErrBufferFull):
			complete = false
			// The last byte goes with the next part, so that a CRLF is never split.
			part = bytes.Clone(part[:len(part)-1])
			_ = l.reader.UnreadByte() // cannot fail after a read
		case !errors.Is(err, io.EOF):
			return nil, err
		case len(part) == 0:
			return nil, ErrEnded
		default: // the last line, which has no ending
			l.ended = true
		}
		size += len(part)
		if size > l.limit {
			return nil, fmt.Errorf("line %d is longer than the limit of %d bytes; send it with --file", l.number, l.limit)
		}
		l.parts = append(l.parts, part)
		if complete {
			return l.parts, nil
		}
	}
}
