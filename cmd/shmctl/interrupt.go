package main

import (
	"context"
	"errors"
	"io"
	"time"
)

// interruptible makes a call that no context can end, such as a read of standard
// input. If ctx ends first the call is left running, so the process should exit.
func interruptible[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var (
		result, none T
		done         = make(chan error, 1)
	)
	if err := ctx.Err(); err != nil {
		return none, err
	}
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func interruptibleReader(ctx context.Context, r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		return interruptible(ctx, func() (int, error) { return r.Read(p) })
	})
}

// grace is how long work that is under way may take to finish after a signal.
const grace = 2 * time.Second

// withGrace returns a context that ends that long after ctx.
func withGrace(ctx context.Context) context.Context {
	expired, expire := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, expire) })
	return expired
}

var errOutputStuck = errors.New("interrupted, and standard output is not being read: the rest is lost")

// graceWriter gives up on its writer once the grace after a context's end is over.
type graceWriter struct {
	w       io.Writer
	expired context.Context
}

func newGraceWriter(ctx context.Context, w io.Writer) graceWriter {
	return graceWriter{w, withGrace(ctx)}
}

func (g graceWriter) Write(p []byte) (int, error) {
	n, err := interruptible(g.expired, func() (int, error) { return g.w.Write(p) })
	if errors.Is(err, context.Canceled) {
		err = errOutputStuck
	}
	return n, err
}
