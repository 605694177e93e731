package main

import "C"

import (
	"context"
	"io"
	"sync"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// asyncCall does a call's waiting in a goroutine, for a caller that has an event loop.
type asyncCall struct {
	eventfd int // the caller's, which is signalled for each reply and for the end
	replies chan ipc.Sample
	err     error // valid once replies is closed
	running sync.WaitGroup
}

// call passes on a call's one reply. It returns io.EOF, or why the call failed.
func (a *asyncCall) call(ctx context.Context, c *rpc.Client, request ipc.Loan) error {
	reply, err := c.Call(ctx, request)
	if err != nil {
		return err
	}
	a.replies <- reply
	return io.EOF
}

// stream passes on each of a stream's replies. It returns io.EOF, or why the call failed.
func (a *asyncCall) stream(ctx context.Context, c *rpc.Client, request ipc.Loan) error {
	s, err := c.Stream(ctx, request)
	if err != nil {
		return err
	}
	for {
		reply, err := s.Recv()
		if err != nil {
			return err
		}
		select {
		case a.replies <- reply:
			signalEventfd(a.eventfd)
		case <-ctx.Done():
			reply.Release()
			return ctx.Err()
		}
	}
}

// end tells the caller that no more replies will come, and why.
func (a *asyncCall) end(err error) {
	a.err = err
	close(a.replies)
	signalEventfd(a.eventfd)
}

// Recv returns the next reply, or the error that ended the call, or else ipc.ErrEmpty. It never waits.
func (a *asyncCall) Recv() (ipc.Sample, error) {
	select {
	case reply, more := <-a.replies:
		if !more {
			return reply, a.err
		}
		return reply, nil
	default:
		return ipc.Sample{}, ipc.ErrEmpty
	}
}

// Close waits for the goroutine, after which the eventfd is not used, and releases any reply that is
// left. The call must have been cancelled first.
func (a *asyncCall) Close() {
	a.running.Wait()
	for reply := range a.replies {
		reply.Release()
	}
}
