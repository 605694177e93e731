package rpc

import (
	"slices"
	"sync"

	"github.com/samepage-ipc/samepage/ipc"
)

// Keep makes the payload stay valid after the handler returns, until release is
// called. Meanwhile the request counts against Concurrency, unless MaxKept has room.
func (r *Request) Keep() (release func()) {
	r.extraRefs.Add(1)
	return sync.OnceFunc(r.unref)
}

// unref drops one reference to the request's sample: the call's own, or that of a Keep. The last
// gives the sample back, in the way that tells the client's publisher how the call ended.
func (r *Request) unref() {
	if remaining := r.extraRefs.Add(-1); remaining >= 0 {
		return
	}
	switch {
	case r.declined:
		r.sample.Decline()
	case r.sendErr != nil:
		r.server.forfeitUnanswered(r.sample, r.sendErr)
	default:
		r.sample.Release()
	}
}

// KeepLoan makes a loan from [Request.Loan] stay valid after the handler returns.
// Unless it is sent or returned, the caller must discard it.
func (r *Request) KeepLoan(loan ipc.Loan) {
	if at := slices.Index(r.loans, loan); at >= 0 {
		r.loans = slices.Delete(r.loans, at, at+1)
	}
}
