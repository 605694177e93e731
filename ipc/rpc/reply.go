package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

const maxErrorText = 64 << 10

// Reply ends the call now, with a last reply or the zero Loan, and uses up the loan.
// Unlike returning it from the handler, this tells the outcome: after nil the caller
// gets the reply, even if this process exits at once. If the caller has cancelled,
// gone or run out of time, the error is [ipc.ErrDisconnected].
//
// It waits while the caller is behind, within a context that is derived from the
// handler's. After nil the handler's own result is ignored.
func (r *Request) Reply(ctx context.Context, reply ipc.Loan) error {
	// What a handler makes once its time is up may be cut short, and could still
	// beat the caller's own timer.
	if err := r.unanswerable(); err != nil {
		reply.Discard()
		return err
	}
	if reply == (ipc.Loan{}) {
		return r.conclude(ctx, kindEnd, "")
	}
	h := newHeader(r.id, kindLast)
	err := r.publish(ctx, reply, h[:])
	r.answered = err == nil
	return err
}

// Fail is [Request.Reply] with an error, which the caller gets as an [*Error].
func (r *Request) Fail(ctx context.Context, failure error) error {
	if err := r.unanswerable(); err != nil {
		return err
	}
	return r.conclude(ctx, kindFailed, failure.Error())
}

func (r *Request) unanswerable() error {
	switch {
	case r.answered:
		return fmt.Errorf("%w: the call to %q has been answered already", ipc.ErrStale, r.key)
	case r.unwanted.Load():
		return r.callerGone()
	case r.expired():
		return fmt.Errorf("%w: the call to %q has run out of time", ipc.ErrDisconnected, r.key)
	}
	return nil
}

func (r *Request) expired() bool { return errors.Is(r.ctx.Err(), context.DeadlineExceeded) }

func (r *Request) callerGone() error {
	return fmt.Errorf("%w: the caller of %q has cancelled the call, or gone", ipc.ErrDisconnected, r.key)
}

func (r *Request) publish(ctx context.Context, reply ipc.Loan, attachment []byte) error {
	r.KeepLoan(reply)
	return r.delivered(r.replies.Publish(ctx, reply, ipc.WithAttachment(attachment)))
}

// delivered takes the result of sending the caller a message.
func (r *Request) delivered(reached int, err error) error {
	if reached == 0 && err == nil {
		r.abandon()
		return r.callerGone()
	}
	return err
}

// conclude ends a call with no payload.
func (r *Request) conclude(ctx context.Context, kind uint64, text string) error {
	r.discardLoans() // they may be all the pool
	if r.unwanted.Load() {
		return r.callerGone()
	}
	h := newHeader(r.id, kind)
	err := r.delivered(r.replies.Put(ctx, nil, ipc.WithAttachment(append(h[:], text[:min(len(text), maxErrorText)]...))))
	r.answered = err == nil
	return err
}

// sendResult ends a call with what its handler has returned, and returns why it could not.
func (r *Request) sendResult(reply ipc.Loan, err error) error {
	if err == nil && !r.answered {
		err = r.Reply(r.ctx, reply)
	}
	reply.Discard() // one that was kept is not among r.loans
	switch {
	case r.answered:
		return nil
	case errors.Is(err, ErrDeclined) && r.server.isLeaving() && !r.streamed:
		r.declined = !r.unwanted.Load()
		return nil
	case r.expired():
		return r.conclude(r.ctx, kindExpired, err.Error())
	case r.ctx.Err() != nil:
		return r.conclude(r.ctx, kindDied, "") // the server is closing
	}
	return r.conclude(r.ctx, kindFailed, err.Error())
}
