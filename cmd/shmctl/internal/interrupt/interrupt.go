package interrupt

import (
	"context"
	"errors"
	"io"
	"time"
)

// Call returns the result of a blocking call, or ctx's error if ctx ends first. The
// call is then left running, so the process should exit soon.
func Call[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	var result T // written by the goroutine, and handed over by done
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// Reader returns a reader that makes each Read of r through [Call].
func Reader(ctx context.Context, r io.Reader) io.Reader { return reader{ctx, r} }

type reader struct {
	ctx    context.Context
	source io.Reader
}

func (r reader) Read(p []byte) (int, error) {
	return Call(r.ctx, func() (int, error) { return r.source.Read(p) })
}

// gracePeriod is how long work that is under way may take to finish after a signal.
const gracePeriod = 2 * time.Second

// WithGrace returns a context that ends a grace period after ctx does.
func WithGrace(ctx context.Context) context.Context {
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancel) })
	return extended
}

// ErrOutputStuck is what a [GraceWriter] returns once it has given up.
var ErrOutputStuck = errors.New("interrupted, and standard output is not being read: the rest is lost")

// GraceWriter returns a writer to w that gives up a grace period after ctx has ended.
func GraceWriter(ctx context.Context, w io.Writer) io.Writer { return graceWriter{WithGrace(ctx), w} }

type graceWriter struct {
	ctx         context.Context // ends with the grace period
	destination io.Writer
}

func (w graceWriter) Write(p []byte) (int, error) {
	n, err := Call(w.ctx, func() (int, error) { return w.destination.Write(p) })
	if errors.Is(err, context.Canceled) {
		err = ErrOutputStuck
	}
	return n, err
}
