package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const lineBufferBytes = 256 << 10

// lineInput makes a message of each line.
type lineInput struct {
	source io.Reader
	limit  int

	reader *bufio.Reader
	number int      // of the last line read
	parts  [][]byte // of that line
	ended  bool     // a terminal says so only once
}

func (l *lineInput) largest() int { return l.limit }
func (l *lineInput) close()       {}

func (l *lineInput) sendNext(ctx context.Context, out *outbox) error {
	if l.reader == nil {
		// Lines are batched only while more are at hand.
		source := interruptibleReader(ctx, l.source)
		if err := l.start(readerFunc(func(p []byte) (int, error) {
			if err := out.flush(ctx); err != nil {
				return 0, err
			}
			return source.Read(p)
		})); err != nil {
			return err
		}
	}
	line, err := l.next()
	if err != nil {
		return err
	}
	return out.put(ctx, line...)
}

// start obeys a byte order mark. BOMOverride waits for three bytes, which would
// hold back a short first line, so it only sees input that may begin with one.
func (l *lineInput) start(r io.Reader) error {
	l.reader = bufio.NewReaderSize(r, lineBufferBytes)
	first, err := l.reader.Peek(1)
	if errors.Is(err, io.EOF) {
		return errInputEnded
	}
	if err == nil && first[0] >= "\ufeff"[0] {
		l.reader = bufio.NewReaderSize(transform.NewReader(l.reader, unicode.BOMOverride(transform.Nop)), lineBufferBytes)
	}
	return err
}

// next returns a line without its ending, valid until the next call. A line that
// outgrows the buffer comes in parts, so that it is only joined in its loan; a
// bufio.Scanner would take quadratic time over it.
func (l *lineInput) next() ([][]byte, error) {
	if l.ended {
		return nil, errInputEnded
	}
	l.number++
	clear(l.parts)
	l.parts = l.parts[:0]
	for size, more := 0, true; more; {
		part, err := l.reader.ReadSlice('\n')
		switch more = err != nil && errors.Is(err, bufio.ErrBufferFull); {
		case err == nil:
			part = bytes.TrimSuffix(part[:len(part)-1], []byte("\r"))
		case more:
			// The last byte goes with the next part, so a CRLF is never split.
			part = bytes.Clone(part[:len(part)-1])
			_ = l.reader.UnreadByte() // cannot fail after a read
		case !errors.Is(err, io.EOF):
			return nil, err
		case len(part) == 0:
			return nil, errInputEnded
		default:
			l.ended = true
		}
		if size += len(part); size > l.limit {
			return nil, fmt.Errorf("line %d is longer than the limit of %d bytes; send it with --file", l.number, l.limit)
		}
		l.parts = append(l.parts, part)
	}
	return l.parts, nil
}
