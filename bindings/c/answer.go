package main

// #include "private.h"
import "C"

import (
	"context"
	"errors"
	"sync"

	"github.com/samepage-ipc/samepage/ipc"
)

//export goAnswer
func goAnswer(request *C.sp_request, from *C.sp_loan, message *C.char, options *C.sp_options, wait C.bool) C.int {
	id := request.id
	*request = C.sp_request{}
	defer discardUnused(from)
	return calls.closing(id, func(c *call) error {
		c.endWaits(errAnswered)
		c.turn <- struct{}{}
		c.server.owed.Add(-1)
		var (
			reply   ipc.Loan
			failure error
		)
		if from != nil {
			var err error
			if reply, err = c.takeReply(from); err != nil {
				c.end(err)
				return err
			}
		} else if message != nil {
			failure = errors.New(C.GoString(message))
		}
		if !wait {
			return untilAsleep(c.ctx, func(ctx context.Context) error { return c.answer(ctx, reply, failure) })
		}
		ctx := during(c.ctx, C.SP_FOREVER, options)
		defer finish(ctx)
		return c.answer(ctx, reply, failure)
	})
}

// answer sends the end of a call, and then lets its handler return. If that fails,
// the handler passes the error on to a caller that still listens.
func (c *call) answer(ctx context.Context, reply ipc.Loan, failure error) (err error) {
	if failure != nil {
		err = c.Fail(ctx, failure)
	} else {
		err = c.Reply(ctx, reply)
	}
	defer c.end(err) // after which the context ends in any case
	if err != nil && c.ctx.Err() != nil {
		return errCallOver
	}
	return err
}

var errCallerBehind = kindError{"samepage: the caller is behind, so the answer goes out once it has room", ipc.ErrFull}

// untilAsleep returns the result of send, unless that has to sleep. Then it goes on alone.
func untilAsleep(ctx context.Context, send func(context.Context) error) error {
	result := make(chan error, 2)
	go func() { result <- send(watchedContext{ctx, sync.OnceFunc(func() { result <- errCallerBehind })}) }()
	return <-result
}

// watchedContext tells when a wait is about to sleep, which is when it asks for Done.
type watchedContext struct {
	context.Context
	asleep func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.asleep()
	return c.Context.Done()
}
