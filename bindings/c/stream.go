package main

// #include "private.h"
import "C"

import (
	"context"
	"errors"
	"io"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// stream is what an sp_stream stands for.
type stream struct {
	replies
	client *client
	cancel func()
}

// replies is an *rpc.Stream, or an asyncCall.
type replies interface {
	Recv() (ipc.Sample, error)
	Close()
}

// startFunc sends a request, and returns the source of its replies.
type startFunc func(context.Context, *rpc.Client, ipc.Loan) (replies, error)

// openStream takes a request's loan back from C, starts its call, and gives C the stream.
func openStream(from *C.sp_loan, options *C.sp_options, timeout C.int64_t, out *C.sp_stream, open startFunc) C.int {
	out.id = 0
	c, request, err := takeRequestLoan(from)
	if err != nil {
		return errorStatus(err)
	}
	ctx, cancel := streamContext(timeout)
	stop := applyWaitOptions(options, cancel)
	defer stop()
	r, err := open(ctx, c.Client, request)
	if err != nil {
		cancel()
		return errorStatus(err)
	}
	out.id = streams.open(&stream{replies: r, client: c, cancel: cancel})
	return C.SP_OK
}

//export goStreamOpen
func goStreamOpen(from *C.sp_loan, options *C.sp_options, timeout C.int64_t, out *C.sp_stream) C.int {
	return openStream(from, options, timeout, out, func(ctx context.Context, c *rpc.Client, request ipc.Loan) (replies, error) {
		return c.Stream(ctx, request)
	})
}

//export goStreamStart
func goStreamStart(from *C.sp_loan, timeout C.int64_t, eventfd C.int, streamed C.bool, out *C.sp_stream) C.int {
	return openStream(from, nil, timeout, out, func(ctx context.Context, c *rpc.Client, request ipc.Loan) (replies, error) {
		r := &asyncCall{eventfd: int(eventfd), replies: make(chan ipc.Sample, 1)}
		r.running.Go(func() {
			if streamed {
				r.end(r.stream(ctx, c, request))
			} else {
				r.end(r.call(ctx, c, request))
			}
		})
		return r, nil
	})
}

//export goStreamRecv
func goStreamRecv(id handle, options *C.sp_options, out *C.sp_sample) C.int {
	*out = C.sp_sample{}
	s, err := streams.get(id)
	if err != nil {
		return errorStatus(err)
	}
	stop := applyWaitOptions(options, s.cancel)
	defer stop()
	reply, err := s.Recv()
	switch {
	case err == io.EOF: //nolint:errorlint // a failure may wrap it too
		return C.SP_DONE
	case errors.Is(err, ipc.ErrEmpty):
		return C.SP_EMPTY
	case err == nil:
		s.client.giveSample(reply, samples.reserve(id), out)
	}
	return status(err)
}

//export goStreamClose
func goStreamClose(id handle) C.int {
	return streams.closeWith(id, func(s *stream) error {
		s.cancel()
		s.Close()
		return nil
	})
}
