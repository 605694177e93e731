package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
)

// Request is a call, as its handler sees it. It is for one goroutine at a time,
// and valid until the handler returns.
type Request struct {
	server  *Server
	caller  *caller
	replies *ipc.Publisher
	sample  ipc.Sample
	id      uint64
	key     string

	ctx      context.Context
	cancel   context.CancelFunc
	unwanted atomic.Bool // its caller no longer listens
	over     bool        // under the server's lock

	answered bool // the end of the call has reached the caller
	streamed bool // a part has
	declined bool
	keepers  atomic.Int32
	unsent   error // why the caller cannot be told the end

	loans      []ipc.Loan // not sent yet
	firstLoans [1]ipc.Loan
}

// Key returns the concrete key that was called.
func (r *Request) Key() string { return r.key }

// Payload returns the caller's own bytes, which are read-only.
func (r *Request) Payload() []byte { return r.sample.Payload() }

// Loan returns memory for a reply. It waits for the caller to release earlier
// replies if need be. A loan that the handler leaves unsent is discarded.
func (r *Request) Loan(size int) (ipc.Loan, error) { return r.LoanContext(r.ctx, size) }

// LoanContext is [Request.Loan] with a context that is derived from the handler's.
func (r *Request) LoanContext(ctx context.Context, size int) (ipc.Loan, error) {
	loan, err := r.replies.Loan(ctx, size)
	if err == nil {
		r.loans = append(r.loans, loan)
	}
	return loan, err
}

// Copy returns a loan with a copy of a reply, for the handler to return or send.
func (r *Request) Copy(reply []byte) (ipc.Loan, error) {
	loan, err := r.Loan(len(reply))
	if err == nil {
		copy(loan.Bytes(), reply)
	}
	return loan, err
}

// Send streams one reply, and uses up the loan. It waits while the caller is
// behind, and fails once the handler's context has ended.
func (r *Request) Send(reply ipc.Loan) error { return r.SendContext(r.ctx, reply) }

// SendContext is [Request.Send] with a context that is derived from the handler's.
// If only that one ends the wait, the reply is not sent and the call goes on.
func (r *Request) SendContext(ctx context.Context, reply ipc.Loan) error {
	if err := cmp.Or(r.ctx.Err(), r.unanswerable()); err != nil {
		reply.Discard()
		return err
	}
	r.streamed = true
	h := newHeader(r.id, kindPart)
	return r.publish(ctx, reply, h[:])
}

func (r *Request) abandon() {
	r.unwanted.Store(true)
	r.cancel()
}

var errExited = errors.New("it ended its goroutine")

// answer runs the handler, and ends the call however that goes.
func (r *Request) answer() {
	var (
		reply ipc.Loan
		err   = errExited
	)
	defer func() {
		if value := recover(); value != nil {
			r.server.session.Logger().Error("rpc: a handler panicked", "key", r.key, "panic", value, "stack", string(debug.Stack()))
			if r.answered {
				r.end(nil)
			} else {
				r.end(r.conclude(r.ctx, kindPanicked, fmt.Sprint(value)))
			}
			return
		}
		if err == errExited { //nolint:errorlint // this very value
			r.server.relieve()
		}
		r.end(r.sendResult(reply, err))
	}()
	switch ended := r.ctx.Err(); {
	case ended == nil:
		reply, err = r.server.handler(r.ctx, r)
	case r.expired():
		err = ended
	default: // the server is closing, or the caller has cancelled
		err = ErrDeclined
	}
}

func (r *Request) discardLoans() {
	for _, loan := range r.loans {
		loan.Discard()
	}
	r.loans = nil
}

// end takes what became of the call's last message.
func (r *Request) end(unsent error) {
	r.discardLoans()
	if unsent != nil && !r.unwanted.Load() && !r.expired() {
		r.unsent = unsent
	}
	r.letGo()
	r.server.places.free()
	r.server.dismiss(r)
}

// giveUp is for a request that cannot be answered. Its caller gets ErrServerDied.
func (v *Server) giveUp(request ipc.Sample, cause error) {
	request.Forfeit()
	if !errors.Is(cause, ipc.ErrClosed) && !errors.Is(cause, context.Canceled) {
		v.session.Logger().Error("rpc: cannot answer a call", "key", v.key, "cause", cause)
	}
}
