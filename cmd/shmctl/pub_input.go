package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc"
)

// maxStreamed bounds a message whose size is not known beforehand, so that an
// endless one is an error and not the end of the machine's memory.
const maxStreamed = 1 << 30

var errInputEnded = errors.New("no more input")

// An input is where pub's messages come from.
type input interface {
	// largest bounds the size of a message.
	largest() int
	// sendNext adds one message to out, or returns errInputEnded.
	sendNext(ctx context.Context, out *outbox) error
	close()
}

// noInput is for a pub that only marks the end of a stream.
type noInput struct{}

func (noInput) largest() int                            { return 0 }
func (noInput) sendNext(context.Context, *outbox) error { return errInputEnded }
func (noInput) close()                                  {}

// bytesInput is the same message again and again.
type bytesInput []byte

func (b bytesInput) largest() int                                    { return len(b) }
func (b bytesInput) sendNext(ctx context.Context, out *outbox) error { return out.put(ctx, b) }
func (bytesInput) close()                                            {}

func readWhole(ctx context.Context, r io.Reader, name string, limit int) (input, error) {
	payload, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(r, int64(limit)+1)) })
	if err == nil && len(payload) > limit {
		err = fmt.Errorf("%s is longer than %d bytes, the limit for anything but a regular file", name, limit)
	}
	return bytesInput(payload), err
}

// fileInput reads a regular file straight into each loan.
type fileInput struct {
	file *os.File
	size int
}

func openFileInput(ctx context.Context, path string) (input, error) {
	// Opening a named pipe waits for its writer.
	file, err := interruptible(ctx, func() (*os.File, error) { return os.Open(path) })
	if err != nil {
		return nil, err
	}
	in := fileInput{file: file}
	if in.size, err = knownSize(file); err == nil && in.size > 0 {
		return in, nil
	}
	defer in.close()
	if err != nil {
		return nil, err
	}
	return readWhole(ctx, file, path, maxStreamed)
}

// knownSize is 0 for pipes and devices, as for the files of /proc.
func knownSize(file *os.File) (int, error) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, err
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return 0, err
	}
	size, limit := int(info.Size()), min(int(system.Totalram)*int(system.Unit), ipc.MaxPoolBytes)
	if size > limit {
		return 0, fmt.Errorf("%s has %d bytes, and a message must fit in this machine's memory: at most %d", file.Name(), size, limit)
	}
	return size, nil
}

func (f fileInput) largest() int { return f.size }
func (f fileInput) close()       { _ = f.file.Close() }

func (f fileInput) sendNext(ctx context.Context, out *outbox) error {
	loan, err := out.loan(ctx, f.size)
	if err != nil {
		return err
	}
	n, err := f.file.ReadAt(loan.Bytes(), 0)
	if err != nil && !errors.Is(err, io.EOF) {
		loan.Discard()
		return err
	}
	loan.Truncate(n) // the files of /sys are shorter than they claim
	return out.add(ctx, loan, n)
}
