package pub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/input"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/interrupt"
	"github.com/samepage-ipc/samepage/ipc"
)

// A source is where the messages come from.
type source interface {
	// maxBytes returns the largest size that a message can have.
	maxBytes() int
	// sendNext adds one message to out, or returns input.ErrEnded.
	sendNext(ctx context.Context, out *outbox) error
	close()
}

func openSource(ctx context.Context, config *Config) (source, error) {
	switch {
	case config.Lines:
		return &lineSource{stream: config.Stdin}, nil
	case config.File == "-":
		return readStream(ctx, config.Stdin, "standard input")
	case config.File != "":
		return openFile(ctx, config.File)
	case config.Message != nil:
		return fixedSource(*config.Message), nil
	}
	return emptySource{}, nil
}

// emptySource has no messages. It serves a pub that only marks the end of a stream.
type emptySource struct{}

func (emptySource) maxBytes() int                           { return 0 }
func (emptySource) sendNext(context.Context, *outbox) error { return input.ErrEnded }
func (emptySource) close()                                  {}

// fixedSource repeats one message.
type fixedSource []byte

func (s fixedSource) maxBytes() int                                   { return len(s) }
func (s fixedSource) sendNext(ctx context.Context, out *outbox) error { return out.put(ctx, s) }
func (fixedSource) close()                                            {}

// readStream returns a source that repeats the whole of a stream.
func readStream(ctx context.Context, stream io.Reader, name string) (source, error) {
	message, err := input.ReadAll(ctx, stream, name, input.MaxMessageBytes)
	return fixedSource(message), err
}

// fileSource repeats a regular file, which it reads straight into each loan.
type fileSource struct {
	file *os.File
	size int
}

// openFile returns a source that repeats a file. A file whose size is not known is read
// to its end first, as a stream.
func openFile(ctx context.Context, path string) (source, error) {
	// Opening a named pipe waits for its writer.
	file, err := interrupt.Call(ctx, func() (*os.File, error) { return os.Open(path) })
	if err != nil {
		return nil, err
	}
	size, err := fileSize(file)
	if err == nil && size > 0 {
		return fileSource{file, size}, nil
	}
	defer func() { _ = file.Close() }()
	if err != nil {
		return nil, err
	}
	return readStream(ctx, file, path)
}

// fileSize returns a file's size, or an error if no message can be that large. The size
// is 0 for a pipe, a device or a file in /proc, whose sizes are not known.
func fileSize(file *os.File) (int, error) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, err
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return 0, err
	}
	size := int(info.Size())
	limit := min(int(system.Totalram)*int(system.Unit), ipc.MaxPoolBytes)
	if size > limit {
		return 0, fmt.Errorf("%s has %d bytes, and a message must fit in this machine's memory: at most %d", file.Name(), size, limit)
	}
	return size, nil
}

func (s fileSource) maxBytes() int { return s.size }
func (s fileSource) close()        { _ = s.file.Close() }

func (s fileSource) sendNext(ctx context.Context, out *outbox) error {
	loan, err := out.loan(ctx, s.size)
	if err != nil {
		return err
	}
	n, err := s.file.ReadAt(loan.Bytes(), 0)
	if err != nil && !errors.Is(err, io.EOF) {
		loan.Discard()
		return err
	}
	loan.Truncate(n) // a file in /sys is shorter than its size says
	return out.add(ctx, loan, n)
}

// lineSource makes a message of each line of a stream.
type lineSource struct {
	stream io.Reader
	lines  *input.Lines // nil until the first message, since making it waits for input
}

func (*lineSource) maxBytes() int { return input.MaxMessageBytes }
func (*lineSource) close()        {}

func (s *lineSource) sendNext(ctx context.Context, out *outbox) error {
	if s.lines == nil {
		reader := flushingReader{ctx: ctx, out: out, stream: interrupt.Reader(ctx, s.stream)}
		lines, err := input.NewLines(reader, input.MaxMessageBytes)
		if err != nil {
			return err
		}
		s.lines = lines
	}
	parts, err := s.lines.Next()
	if err != nil {
		return err
	}
	return out.put(ctx, parts...)
}

// flushingReader flushes an outbox before each read of a stream, which may wait. Lines
// are therefore batched only while more of them are at hand.
type flushingReader struct {
	ctx    context.Context
	out    *outbox
	stream io.Reader
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.out.flush(r.ctx); err != nil {
		return 0, err
	}
	return r.stream.Read(p)
}
