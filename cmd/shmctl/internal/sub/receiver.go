package sub

import (
	"context"
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/printer"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
)

// A receiver prints a subscriber's samples, and decides when and how that ends.
type receiver struct {
	config     Config
	subscriber *ipc.Subscriber
	out        *printer.Printer

	printed     int
	drainReason string // why the subscriber is being drained, or "" if it is not
	unmarkedEnd error  // names the first publisher that went without marking its end
}

// printAll prints samples until it is time to stop, and returns the command's outcome.
func (r *receiver) printAll(ctx context.Context) error {
	for r.config.Count == 0 || r.printed < r.config.Count {
		sample, err := r.next(ctx)
		if err != nil {
			done, outcome := r.handleError(err)
			if done {
				return outcome
			}
			continue
		}
		err = r.out.Print(sample)
		if err == nil && r.config.Group != "" {
			// Releasing a job marks it as done, so it must have been written by then.
			err = r.out.Flush()
		}
		if err != nil {
			sample.Forfeit()
			return err
		}
		sample.Release()
		r.printed++
	}
	return nil
}

// next returns the next sample. If it has to wait for one, it first flushes the output.
func (r *receiver) next(ctx context.Context) (ipc.Sample, error) {
	if r.draining() {
		return r.subscriber.Recv(context.WithoutCancel(ctx))
	}
	if err := ctx.Err(); err != nil {
		return ipc.Sample{}, err
	}
	sample, err := r.subscriber.TryRecv()
	if err == nil || !errors.Is(err, ipc.ErrEmpty) {
		return sample, err
	}
	if err := r.out.Flush(); err != nil {
		return ipc.Sample{}, err
	}
	if r.config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.config.Timeout)
		defer cancel()
	}
	return r.subscriber.Recv(ctx)
}

// handleError acts on an error from next. It reports whether printing is over and, if
// so, with what outcome.
func (r *receiver) handleError(err error) (done bool, outcome error) {
	if end, ok := errors.AsType[*ipc.EndError](err); ok {
		if end.Cause != ipc.Ended && r.unmarkedEnd == nil {
			r.unmarkedEnd = fmt.Errorf("the publisher of %q %s without marking the end of its stream", end.Key, end.Cause)
		}
		return end.Remaining == 0, r.unmarkedEnd
	}
	switch {
	case errors.Is(err, context.Canceled):
		err = r.startDraining("interrupted")
		return err != nil, err
	case errors.Is(err, context.DeadlineExceeded):
		err = r.startDraining(fmt.Sprintf("timed out: nothing came for %v,", r.config.Timeout))
		return err != nil, err
	case r.draining() && errors.Is(err, ipc.ErrDisconnected):
		return true, r.drainedOutcome()
	}
	return true, err
}

// startDraining stops new samples from arriving. Those in the queue are still to be
// printed, because their publishers were told that they had arrived.
func (r *receiver) startDraining(reason string) error {
	r.drainReason = reason
	return r.subscriber.Drain()
}

func (r *receiver) draining() bool { return r.drainReason != "" }

// drainedOutcome returns the outcome once the drained queue is empty. Stopping early is
// a failure only if a count or the end of the stream was asked for.
func (r *receiver) drainedOutcome() error {
	switch {
	case r.config.Count > 0:
		return fmt.Errorf("%s after %d of %s", r.drainReason, r.printed, render.Count(r.config.Count, "message"))
	case r.config.UntilEnd:
		return fmt.Errorf("%s before the end of the stream", r.drainReason)
	}
	return nil
}
