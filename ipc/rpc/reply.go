package rpc

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
)

// maxErrorText is the most bytes of a handler's error that its caller gets.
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
	if err := r.checkAnswerable(ctx); err != nil {
		reply.Discard()
		return err
	}
	if reply == (ipc.Loan{}) {
		return r.sendEnd(ctx, kindEnd, "")
	}
	h := replyHeader(r.id, kindLast)
	err := r.publish(ctx, reply, h[:])
	r.answered = err == nil
	return err
}

// Fail is [Request.Reply] with an error, which the caller gets as an [*Error].
func (r *Request) Fail(ctx context.Context, failure error) error {
	if err := r.checkAnswerable(ctx); err != nil {
		return err
	}
	return r.sendEnd(ctx, kindFailed, failure.Error())
}

// checkAnswerable returns why nothing can be sent to the caller within ctx, or nil.
func (r *Request) checkAnswerable(ctx context.Context) error {
	switch {
	case ctx == nil:
		return argument.ErrNilContext
	case r.answered:
		return fmt.Errorf("%w: the call to %q has been answered already", ipc.ErrStale, r.key)
	case r.abandoned.Load():
		return r.callerGoneError()
	case r.expired():
		return fmt.Errorf("%w: the call to %q has run out of time", ipc.ErrDisconnected, r.key)
	}
	return nil
}

// expired reports whether the call's deadline has passed.
func (r *Request) expired() bool { return errors.Is(r.ctx.Err(), context.DeadlineExceeded) }

func (r *Request) callerGoneError() error {
	return fmt.Errorf("%w: the caller of %q has cancelled the call, or gone", ipc.ErrDisconnected, r.key)
}

// publish sends the caller a reply, and uses up the loan.
func (r *Request) publish(ctx context.Context, reply ipc.Loan, attachment []byte) error {
	r.KeepLoan(reply)
	return r.checkReached(r.replies.Publish(ctx, reply, ipc.WithAttachment(attachment)))
}

// checkReached converts the result of a publish to the caller. One that reached nobody shows that
// the caller has gone, so the request is abandoned.
func (r *Request) checkReached(reached int, err error) error {
	if reached == 0 && err == nil {
		r.abandon()
		return r.callerGoneError()
	}
	return err
}

// sendEnd ends a call with a reply that has no payload, but perhaps an error's text.
func (r *Request) sendEnd(ctx context.Context, kind replyKind, text string) error {
	r.discardLoans() // they may take up the whole pool
	if r.abandoned.Load() {
		return r.callerGoneError()
	}
	h := replyHeader(r.id, kind)
	attachment := append(h[:], text[:min(len(text), maxErrorText)]...)
	err := r.checkReached(r.replies.Put(ctx, nil, ipc.WithAttachment(attachment)))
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
		r.declined = !r.abandoned.Load()
		return nil
	case r.expired():
		return r.sendEnd(r.ctx, kindExpired, err.Error())
	case r.ctx.Err() != nil:
		return r.sendEnd(r.ctx, kindDied, "") // the server is closing
	}
	return r.sendEnd(r.ctx, kindFailed, err.Error())
}

// sendPanic logs a handler's panic and ends its call with it, and returns why it could not.
func (r *Request) sendPanic(value any) error {
	r.server.session.Logger().Error("rpc: a handler panicked", "key", r.key, "panic", value, "stack", string(debug.Stack()))
	if r.answered {
		return nil
	}
	return r.sendEnd(r.ctx, kindPanicked, fmt.Sprint(value))
}
