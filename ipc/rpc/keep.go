package rpc

import (
	"slices"
	"sync"

	"github.com/samepage-ipc/samepage/ipc"
)

// Keep makes the payload stay valid after the handler returns, until release is
// called. Meanwhile the request counts against Concurrency, unless MaxKept has room.
func (r *Request) Keep() (release func()) {
	r.keepers.Add(1)
	return sync.OnceFunc(r.letGo)
}

// letGo is called once for each Keep, and once when the call ends.
func (r *Request) letGo() {
	switch {
	case r.keepers.Add(-1) >= 0:
	case r.declined:
		r.sample.Decline()
	case r.unsent == nil:
		r.sample.Release()
	default:
		r.server.giveUp(r.sample, r.unsent)
	}
}

// KeepLoan makes a loan from [Request.Loan] stay valid after the handler returns.
// Unless it is sent or returned, the caller must discard it.
func (r *Request) KeepLoan(loan ipc.Loan) {
	if at := slices.Index(r.loans, loan); at >= 0 {
		r.loans = slices.Delete(r.loans, at, at+1)
	}
}

// places limits the calls under way where the holding limit cannot, since it
// counts kept requests too. A nil one has no limit.
type places chan struct{}

func (p places) take() {
	if p != nil {
		p <- struct{}{}
	}
}

func (p places) free() {
	if p != nil {
		<-p
	}
}
