package main

// #include "private.h"
import "C"

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// client is what an sp_client stands for.
type client struct {
	*rpc.Client
	stringCache
}

//export goClientOpen
func goClientOpen(session handle, key *C.char, poolBytes C.size_t, out *C.sp_client) C.int {
	out.id = 0
	return sessions.with(session, func(s *ipc.Session) error {
		c, err := rpc.NewClient(s, C.GoString(key), rpc.ClientConfig{PoolBytes: int(poolBytes)})
		if err == nil {
			out.id = clients.open(&client{Client: c})
		}
		return err
	})
}

//export goWaitServer
func goWaitServer(id handle, timeout C.int64_t) C.int {
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	return clients.with(id, func(c *client) error { return c.WaitServer(ctx) })
}

//export goClientBorrow
func goClientBorrow(id handle, size C.size_t, timeout C.int64_t, retrying C.bool, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	return clients.with(id, func(c *client) error {
		l, err := c.Loan(loanContext(ctx, retrying), int(size))
		if err == nil {
			giveLoan(loans.reserve(id), c, l, out)
		}
		return err
	})
}

// takeRequestLoan takes a loan back from C, to be sent as a request by the client that lent it.
func takeRequestLoan(from *C.sp_loan) (*client, ipc.Loan, error) {
	l, size, err := takeLoan(from)
	if err != nil {
		return nil, l.plain, err
	}
	c, ok := l.owner.(*client)
	if !ok {
		return nil, l.plain, l.discardMisused()
	}
	return c, l.plain, l.truncate(size)
}

//export goCall
func goCall(from *C.sp_loan, options *C.sp_options, timeout C.int64_t, out *C.sp_sample) C.int {
	*out = C.sp_sample{}
	loanID := from.id
	return withPublishContext(options, timeout, nil, func(ctx context.Context) (int, error) {
		c, request, err := takeRequestLoan(from)
		if err != nil {
			return 0, err
		}
		reply, err := c.Call(ctx, request)
		if err == nil {
			c.giveSample(reply, samples.reserve(loanID), out)
		}
		return 0, err
	})
}

//export goClientClose
func goClientClose(id handle) C.int { return clients.closeWith(id, (*client).Close) }
