package main

// #include "private.h"
import "C"

import (
	"cmp"
	"context"
	"errors"

	"github.com/samepage-ipc/samepage/internal/lazyctx"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// request is a call that a server offers to the program, or that the program has accepted.
type request struct {
	*rpc.Request
	server  *server
	strings *sampleStrings

	ctx      context.Context // the handler's
	waits    context.Context // of the program's waits on the request; it ends with ctx, and with the answer
	endWaits context.CancelCauseFunc

	// lock is held by whichever thread uses the rpc.Request, and for good after the answer. It is
	// a channel with room for one, so that a wait for it can end with a context.
	lock chan struct{}

	done chan struct{} // closed to let the handler return
	err  error         // for the handler to return, once done is closed
}

var (
	errCallOver     = kindError{"samepage: the call was cancelled, or has run out of time", ipc.ErrDisconnected}
	errAnswered     = kindError{"samepage: the request has been answered", ipc.ErrStale}
	errCallerBehind = kindError{"samepage: the caller is behind, so the answer goes out once it has room", ipc.ErrFull}
)

func newRequest(ctx context.Context, s *server, raw *rpc.Request) *request {
	r := &request{
		Request: raw,
		server:  s,
		strings: s.stringsOf(raw.Key(), ""),
		ctx:     ctx,
		lock:    make(chan struct{}, 1),
		done:    make(chan struct{}),
	}
	r.waits, r.endWaits = context.WithCancelCause(ctx)
	return r
}

// finish lets an accepted request's handler return err.
func (r *request) finish(err error) {
	r.err = err
	r.server.unfinished.Add(-1)
	close(r.done)
}

// check returns why nobody waits for the request's answer any more, or nil.
func (r *request) check() error {
	switch {
	case errors.Is(context.Cause(r.waits), errAnswered):
		return errAnswered
	case r.ctx.Err() != nil:
		return errCallOver
	}
	return nil
}

// acquire takes the request's lock. It asks for the context's Done only if it has to wait.
func (r *request) acquire(ctx context.Context) error {
	select {
	case r.lock <- struct{}{}:
		return nil
	default:
	}
	select {
	case r.lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// withRequest calls f with a request locked, so that it cannot overlap the answer, after which the
// rpc.Request is not valid.
func withRequest(id handle, options *C.sp_options, f func(context.Context, *request) error) C.int {
	return requests.with(id, func(r *request) error {
		ctx := requestContext(r.waits, options)
		defer releaseContext(ctx)
		err := r.acquire(ctx)
		if err == nil {
			err = f(ctx, r)
			<-r.lock
		}
		if err != nil {
			return cmp.Or(r.check(), err)
		}
		return nil
	})
}

// takeReply takes a loan back from C, to be sent as one of this request's replies.
func (r *request) takeReply(from *C.sp_loan) (ipc.Loan, error) {
	l, size, err := takeLoan(from)
	if err != nil {
		return l.plain, err
	}
	if l.owner != r {
		return l.plain, l.discardMisused()
	}
	return l.plain, l.truncate(size)
}

// discardUnused discards a reply's loan, which may be nil, unless it has been taken. A call thus
// uses it up even if its request was stale.
func discardUnused(from *C.sp_loan) {
	if from != nil && from.id != 0 {
		l, _, _ := takeLoan(from)
		l.discard()
	}
}

//export goRequestCheck
func goRequestCheck(id handle) C.int { return requests.with(id, (*request).check) }

//export goRequestRetain
func goRequestRetain(id handle, out *C.sp_sample) C.int {
	*out = C.sp_sample{}
	return withRequest(id, nil, func(_ context.Context, r *request) error {
		out.data, out.size = addressOf(r.Payload()), C.size_t(len(r.Payload()))
		out.key, out.encoding = r.strings.cKey, r.strings.cDetail
		out.id = samples.add(id, sample{releaseRequest: r.Keep(), strings: r.strings})
		return nil
	})
}

//export goReplyBorrow
func goReplyBorrow(id handle, size C.size_t, options *C.sp_options, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	return withRequest(id, options, func(ctx context.Context, r *request) error {
		l, err := r.LoanContext(ctx, int(size))
		if err == nil {
			r.KeepLoan(l)
			giveLoan(loans.reserve(id), r, l, out)
		}
		return err
	})
}

//export goReplyPart
func goReplyPart(id handle, from *C.sp_loan, options *C.sp_options) C.int {
	defer discardUnused(from)
	return withRequest(id, options, func(ctx context.Context, r *request) error {
		part, err := r.takeReply(from)
		if err != nil {
			return err
		}
		return r.SendContext(ctx, part)
	})
}

// goAnswer ends a call with a reply, or else with an error's message, or else with nothing.
//
//export goAnswer
func goAnswer(of *C.sp_request, from *C.sp_loan, message *C.char, options *C.sp_options, wait C.bool) C.int {
	id := of.id
	*of = C.sp_request{}
	defer discardUnused(from)
	return requests.closeWith(id, func(r *request) (err error) {
		r.endWaits(errAnswered) // so that a thread which waits with the lock gives it up
		r.lock <- struct{}{}
		r.server.unanswered.Add(-1)
		var a answer
		if from != nil {
			a.reply, err = r.takeReply(from)
			if err != nil {
				r.finish(err)
				return err
			}
		} else if message != nil {
			a.failure = errors.New(C.GoString(message))
		}
		if !wait {
			return r.sendWithoutWaiting(a)
		}
		ctx := requestContext(r.ctx, options)
		defer releaseContext(ctx)
		return r.send(ctx, a)
	})
}

// answer is how the program ends a call: with a failure, or else with a reply, which may be the zero Loan.
type answer struct {
	reply   ipc.Loan
	failure error
}

// send sends an answer, and then lets the handler return. If sending fails, the handler passes
// that error on to a caller that still listens.
func (r *request) send(ctx context.Context, a answer) (err error) {
	if a.failure != nil {
		err = r.Fail(ctx, a.failure)
	} else {
		err = r.Reply(ctx, a.reply)
	}
	callOver := err != nil && r.ctx.Err() != nil // before finish, after which the context ends in any case
	r.finish(err)
	if callOver {
		return errCallOver
	}
	return err
}

// sendWithoutWaiting returns the result of send, unless that has to sleep. Then it returns
// errCallerBehind, and the sending goes on in the background.
func (r *request) sendWithoutWaiting(a answer) error {
	result := make(firstResult, 2)
	go func() {
		ctx := lazyctx.New(lazyctx.Options{Parent: r.ctx, Observer: result})
		defer ctx.Release()
		result <- r.send(ctx, a)
	}()
	return <-result
}

// firstResult gets errCallerBehind if a send is about to sleep, and in any case the send's result.
type firstResult chan error

func (c firstResult) Started(context.Context, func()) (stop func()) {
	c <- errCallerBehind
	return nil
}
