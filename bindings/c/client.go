package main

// #include "private.h"
import "C"

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

type client struct {
	*rpc.Client
	labeller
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
	ctx := within(timeout, nil)
	defer finish(ctx)
	return clients.with(id, func(c *client) error { return c.WaitServer(ctx) })
}

//export goClientBorrow
func goClientBorrow(id handle, size C.size_t, timeout C.int64_t, retrying C.bool, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	ctx := within(timeout, nil)
	defer finish(ctx)
	return clients.with(id, func(c *client) error {
		l, err := c.Loan(forLoan(ctx, retrying), int(size))
		if err == nil {
			lend(loans.reserve(id), c, l, out)
		}
		return err
	})
}

func takeRequest(from *C.sp_loan) (*client, ipc.Loan, error) {
	l, size, err := takeLoan(from)
	if err != nil {
		return nil, l.plain, err
	}
	c, ok := l.owner.(*client)
	if !ok {
		return nil, l.plain, l.misused()
	}
	return c, l.plain, l.truncate(size)
}

//export goCall
func goCall(from *C.sp_loan, options *C.sp_options, timeout C.int64_t, out *C.sp_sample) C.int {
	*out = C.sp_sample{}
	near := from.id
	return send(options, timeout, nil, func(ctx context.Context) (int, error) {
		c, request, err := takeRequest(from)
		if err != nil {
			return 0, err
		}
		reply, err := c.Call(ctx, request)
		if err == nil {
			c.describe(reply, samples.reserve(near), out)
		}
		return 0, err
	})
}

//export goClientClose
func goClientClose(id handle) C.int { return clients.closing(id, (*client).Close) }
