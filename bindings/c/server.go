package main

// #include "private.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// server hands calls to the program's own threads. Go's handler only waits for
// the answer, and so keeps the request's memory valid until there is one.
type server struct {
	*rpc.Server
	labeller
	calls   chan *call
	offered chan struct{} // can be received from while calls can
	closed  chan struct{} // by refuseCalls
	ready   readiness
	owed    atomic.Int64 // calls accepted and not answered
	unsent  atomic.Int64 // those, and the ones whose answer is on its way

	started     chan struct{} // closed once Server is set
	refuseCalls func()
	shutDown    sync.Once
	finished    chan struct{}
	shutdownErr error // once that is closed
}

// maxKept is how many answered requests may be retained before they hold up calls.
const maxKept = 1024

type call struct {
	*rpc.Request
	server *server
	ctx    context.Context
	labels *labels
	over   chan struct{}

	waits    context.Context // ends with ctx, and with the answer
	endWaits context.CancelCauseFunc

	turn chan struct{} // a lock on the request and the rest, whose wait can end
	err  error         // for the handler to return
}

var (
	errServerClosed = kindError{"samepage: the server, or its session, has been closed", ipc.ErrClosed}
	errCallOver     = kindError{"samepage: the call was cancelled, or has run out of time", ipc.ErrDisconnected}
	errAnswered     = kindError{"samepage: the request has been answered", ipc.ErrStale}
)

func (s *server) handle(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
	<-s.started
	c := &call{Request: r, server: s, ctx: ctx, labels: s.label(r.Key(), ""), over: make(chan struct{}), turn: make(chan struct{}, 1)}
	c.waits, c.endWaits = context.WithCancelCause(ctx)
	for {
		select {
		case s.calls <- c:
			<-c.over
			return ipc.Loan{}, c.err
		case s.offered <- struct{}{}:
		case <-s.Leaving():
			return ipc.Loan{}, rpc.ErrDeclined
		case <-ctx.Done():
			return ipc.Loan{}, unaccepted(ctx)
		}
	}
}

// end lets an accepted call's handler return.
func (c *call) end(err error) {
	c.err = err
	c.server.unsent.Add(-1)
	close(c.over)
}

// unaccepted returns the outcome of a call whose context ended before the program took it.
func unaccepted(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) { // by the server's closing, or by a caller that no longer listens
		return rpc.ErrDeclined
	}
	return ctx.Err()
}

//export goServerOpen
func goServerOpen(session handle, key *C.char, config *C.sp_server_config, out *C.sp_server) C.int {
	out.id = 0
	return sessions.with(session, func(in *ipc.Session) (err error) {
		s := &server{calls: make(chan *call), offered: make(chan struct{}), closed: make(chan struct{}), finished: make(chan struct{})}
		s.started = make(chan struct{})
		defer close(s.started)
		s.refuseCalls = sync.OnceFunc(func() { close(s.closed) })
		s.Server, err = rpc.Serve(in, C.GoString(key), s.handle,
			rpc.ServerConfig{Concurrency: cmp.Or(int(config.concurrency), 1), PoolBytes: int(config.pool_bytes), MaxKept: maxKept})
		if err == nil {
			out.id = servers.open(s)
		}
		return err
	})
}

//export goAccept
func goAccept(id handle, timeout C.int64_t, out *C.sp_request) C.int {
	*out = C.sp_request{}
	s, err := servers.get(id)
	if err != nil {
		return failure(err)
	}
	var c *call
	select {
	case c = <-s.calls:
	case <-s.Done():
		return failure(errServerClosed)
	default:
		ctx := within(timeout, nil)
		defer finish(ctx)
		select {
		case c = <-s.calls:
		case <-s.closed:
			return failure(errServerClosed)
		case <-s.Done():
			return failure(errServerClosed)
		case <-ctx.Done():
			s.ready.lower()
			return C.SP_EMPTY
		}
	}
	s.owed.Add(1)
	s.unsent.Add(1)
	select {
	case <-s.closed: // stop may have seen nothing owed, and would wait for this answer
		s.owed.Add(-1)
		<-s.Leaving()
		c.end(rpc.ErrDeclined)
		return failure(errServerClosed)
	default:
	}
	out.key, out.data, out.size = c.labels.cStrings[0], addressOf(c.Payload()), C.size_t(len(c.Payload()))
	if deadline, ok := c.ctx.Deadline(); ok {
		out.deadline = C.int64_t(deadline.UnixNano())
	}
	out.id = calls.add(id, c)
	return C.SP_OK
}

//export goServerOpenFD
func goServerOpenFD(id handle, out *C.int) C.int {
	*out = -1
	return servers.with(id, func(s *server) error {
		fd, err := s.ready.open(func() {
			select {
			case <-s.offered:
			case <-s.closed:
			case <-s.Done():
			}
		})
		*out = C.int(fd)
		return err
	})
}

// withCall keeps f from overlapping the answer, after which the request is not valid.
func withCall(id handle, options *C.sp_options, f func(context.Context, *call) error) C.int {
	return calls.with(id, func(c *call) error {
		ctx := during(c.waits, C.SP_FOREVER, options)
		defer finish(ctx)
		err := c.takeTurn(ctx)
		if err == nil {
			err = f(ctx, c)
			<-c.turn
		}
		if err != nil {
			return cmp.Or(c.whyOver(), err)
		}
		return nil
	})
}

// takeTurn fails for good after the answer, which keeps the turn.
func (c *call) takeTurn(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case c.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *call) whyOver() error {
	switch {
	case errors.Is(context.Cause(c.waits), errAnswered):
		return errAnswered
	case c.ctx.Err() != nil:
		return errCallOver
	}
	return nil
}

func (c *call) takeReply(from *C.sp_loan) (ipc.Loan, error) {
	l, size, err := takeLoan(from)
	if err != nil {
		return l.plain, err
	}
	if l.owner != c {
		return l.plain, l.misused()
	}
	return l.plain, l.truncate(size)
}

// discardUnused uses up a reply's loan even if its request was stale.
func discardUnused(from *C.sp_loan) {
	if from != nil && from.id != 0 {
		l, _, _ := takeLoan(from)
		l.discard()
	}
}

//export goRequestCheck
func goRequestCheck(id handle) C.int { return calls.with(id, (*call).whyOver) }

//export goRequestRetain
func goRequestRetain(id handle, out *C.sp_sample) C.int {
	*out = C.sp_sample{}
	return withCall(id, nil, func(_ context.Context, c *call) error {
		out.data, out.size = addressOf(c.Payload()), C.size_t(len(c.Payload()))
		out.key, out.encoding = c.labels.cStrings[0], c.labels.cStrings[1]
		out.id = samples.add(id, sample{kept: c.Keep(), labels: c.labels})
		return nil
	})
}

//export goReplyBorrow
func goReplyBorrow(id handle, size C.size_t, options *C.sp_options, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	return withCall(id, options, func(ctx context.Context, c *call) error {
		l, err := c.LoanContext(ctx, int(size))
		if err == nil {
			c.KeepLoan(l)
			lend(loans.reserve(id), c, l, out)
		}
		return err
	})
}

//export goReplyPart
func goReplyPart(id handle, from *C.sp_loan, options *C.sp_options) C.int {
	defer discardUnused(from)
	return withCall(id, options, func(ctx context.Context, c *call) error {
		part, err := c.takeReply(from)
		if err != nil {
			return err
		}
		return c.SendContext(ctx, part)
	})
}

//export goServerShutdown
func goServerShutdown(id handle, timeout C.int64_t) C.int {
	return servers.with(id, func(s *server) error {
		s.shutDown.Do(func() {
			s.refuseCalls()
			go func() {
				s.shutdownErr = s.Shutdown(context.Background())
				close(s.finished)
			}()
		})
		ctx := within(timeout, nil)
		defer finish(ctx)
		select {
		case <-s.finished:
			return s.shutdownErr
		case <-ctx.Done():
		}
		if unsent := s.unsent.Load(); unsent > 0 {
			return fmt.Errorf("samepage: %d calls have not been answered: %w", unsent, ctx.Err())
		}
		return nil
	})
}

//export goServerClose
func goServerClose(id handle) C.int {
	return servers.closing(id, func(s *server) error {
		s.refuseCalls()
		return errors.Join(s.ready.close(), s.stop())
	})
}

// stop waits for answers to be sent, so that the program can exit right after.
// It cannot while one is owed, perhaps by the calling thread.
func (s *server) stop() error {
	if s.owed.Load() == 0 {
		return s.Close()
	}
	if err := s.Shutdown(expired); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
