package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// receiver is one run of sub.
type receiver struct {
	*subOptions
	subscriber *ipc.Subscriber
	out        *printer

	received int
	stopped  string // why the subscriber is being drained, if it is
	cutShort error  // the first publisher that went without marking its end
}

func (r *receiver) run(ctx context.Context) error {
	for r.count == 0 || r.received < r.count {
		sample, err := r.next(ctx)
		if err != nil {
			if done, err := r.handle(err); done {
				return err
			}
			continue
		}
		// A job is done once it is written.
		if err = r.out.print(sample); err == nil && r.group != "" {
			err = r.out.Flush()
		}
		if err != nil {
			sample.Forfeit()
			return err
		}
		sample.Release()
		r.received++
	}
	return nil
}

// next flushes the output before it waits.
func (r *receiver) next(ctx context.Context) (ipc.Sample, error) {
	if r.stopped != "" {
		return r.subscriber.Recv(context.WithoutCancel(ctx))
	}
	if err := ctx.Err(); err != nil {
		return ipc.Sample{}, err
	}
	if sample, err := r.subscriber.TryRecv(); err == nil || !errors.Is(err, ipc.ErrEmpty) {
		return sample, err
	}
	if err := r.out.Flush(); err != nil {
		return ipc.Sample{}, err
	}
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.timeout)
		defer cancel()
	}
	return r.subscriber.Recv(ctx)
}

// handle acts on an error from next, and says whether the run is over, and how.
func (r *receiver) handle(err error) (done bool, outcome error) {
	if end, ok := errors.AsType[*ipc.EndError](err); ok {
		if end.Cause != ipc.Ended && r.cutShort == nil {
			r.cutShort = fmt.Errorf("the publisher of %q %s without marking the end of its stream", end.Key, end.Cause)
		}
		return end.Remaining == 0, r.cutShort
	}
	switch {
	case errors.Is(err, context.Canceled):
		r.stopped = "interrupted"
	case errors.Is(err, context.DeadlineExceeded):
		r.stopped = fmt.Sprintf("timed out: nothing came for %v,", r.timeout)
	case r.stopped == "" || !errors.Is(err, ipc.ErrDisconnected):
		return true, err
	case r.count > 0:
		return true, fmt.Errorf("%s after %d of %s", r.stopped, r.received, messageCount(uint64(r.count)))
	case r.untilEnd:
		return true, fmt.Errorf("%s before the end of the stream", r.stopped)
	default:
		return true, nil
	}
	// Publishers were told that the queued messages had arrived.
	err = r.subscriber.Drain()
	return err != nil, err
}
