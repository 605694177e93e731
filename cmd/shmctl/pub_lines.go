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
	number int    // of the last line read
	long   []byte // a line that outgrew the reader's buffer
	ended  bool   // a terminal says so only once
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
	return out.put(ctx, line)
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

// next returns a line without its ending, valid until the next call. A
// bufio.Scanner would take quadratic time over a long line from a pipe.
func (l *lineInput) next() ([]byte, error) {
	if l.ended {
		return nil, errInputEnded
	}
	l.number++
	line, err := l.reader.ReadSlice('\n')
	if err != nil {
		if line, err = l.finish(line, err); err != nil {
			return nil, err
		}
	}
	if body, ok := bytes.CutSuffix(line, []byte("\n")); ok {
		line = bytes.TrimSuffix(body, []byte("\r"))
	}
	if len(line) > l.limit {
		return nil, l.tooLong()
	}
	return line, nil
}

// finish reads the rest of a line whose first part came with err.
func (l *lineInput) finish(part []byte, err error) ([]byte, error) {
	l.long = append(l.long[:0], part...)
	for errors.Is(err, bufio.ErrBufferFull) {
		if len(l.long) > l.limit+len("\r") {
			return nil, l.tooLong()
		}
		part, err = l.reader.ReadSlice('\n')
		l.long = append(l.long, part...)
	}
	if l.ended = errors.Is(err, io.EOF); !l.ended {
		return l.long, err
	}
	if len(l.long) == 0 {
		return nil, errInputEnded
	}
	return l.long, nil
}

func (l *lineInput) tooLong() error {
	return fmt.Errorf("line %d is longer than the limit of %d bytes; send it with --file", l.number, l.limit)
}
