package rpc

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
)

// Request is a call, as its handler sees it. It is for one goroutine at a time,
// and valid until the handler returns.
type Request struct {
	server  *Server
	client  *remoteClient
	replies *ipc.Publisher // the client's, which can be read here without the server's lock
	sample  ipc.Sample
	id      uint64
	key     string

	ctx       context.Context
	cancel    context.CancelFunc
	abandoned atomic.Bool // the caller has cancelled or gone
	removed   bool        // from the client's running requests; guarded by the server's lock

	answered  bool         // the end of the call has reached the caller
	streamed  bool         // the handler has tried to send a part
	declined  bool         // the request is to go to another server
	sendErr   error        // why a caller that still waits cannot be told the end
	extraRefs atomic.Int32 // the references to sample beyond the first; see unref

	loans     []ipc.Loan  // not sent yet
	firstLoan [1]ipc.Loan // backs loans, so that a single reply allocates nothing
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
	if err := cmp.Or(r.ctx.Err(), r.checkAnswerable(ctx)); err != nil {
		reply.Discard()
		return err
	}
	r.streamed = true
	h := replyHeader(r.id, kindPart)
	return r.publish(ctx, reply, h[:])
}

// abandon records that the caller has cancelled or gone, and ends the handler's context.
func (r *Request) abandon() {
	r.abandoned.Store(true)
	r.cancel()
}

// errGoexit is the result of a handler that has called runtime.Goexit.
var errGoexit = errors.New("it ended its goroutine")

// run calls the handler, and finishes the call whether that returns, panics or ends its goroutine.
func (r *Request) run() {
	var reply ipc.Loan
	err := errGoexit // unless the handler returns
	defer func() {
		if value := recover(); value != nil {
			r.finish(r.sendPanic(value))
			return
		}
		if err == errGoexit { //nolint:errorlint // this very value
			r.server.replaceReceiver()
		}
		r.finish(r.sendResult(reply, err))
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

// finish frees what a call holds. Its argument is why the caller could not be told the result, or nil.
func (r *Request) finish(sendErr error) {
	r.discardLoans()
	if sendErr != nil && !r.abandoned.Load() && !r.expired() {
		r.sendErr = sendErr
	}
	r.unref()
	r.server.handlerSlots.release()
	r.server.removeRequest(r)
}

func (r *Request) discardLoans() {
	for _, loan := range r.loans {
		loan.Discard()
	}
	r.loans = nil
}
