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
	started chan struct{} // closed once Server is set
	stringCache

	offers   chan *request // handlers send on it, and sp_accept receives
	hasOffer chan struct{} // can be received from whenever offers can, and takes no request
	ready    readiness

	unanswered atomic.Int64 // requests that the program has accepted and not answered
	unfinished atomic.Int64 // those, and the ones whose answer is on its way

	stopAccepting func() // closes notAccepting, once
	notAccepting  chan struct{}

	shutdownOnce sync.Once
	shutdownDone chan struct{}
	shutdownErr  error // valid once shutdownDone is closed
}

// maxKept is how many answered requests may be retained before they hold up calls.
const maxKept = 1024

var errServerClosed = kindError{"samepage: the server, or its session, has been closed", ipc.ErrClosed}

func newServer(session *ipc.Session, keyExpr string, cfg rpc.ServerConfig) (_ *server, err error) {
	s := &server{
		started:      make(chan struct{}),
		offers:       make(chan *request),
		hasOffer:     make(chan struct{}),
		notAccepting: make(chan struct{}),
		shutdownDone: make(chan struct{}),
	}
	defer close(s.started)
	s.stopAccepting = sync.OnceFunc(func() { close(s.notAccepting) })
	s.Server, err = rpc.Serve(session, keyExpr, s.handle, cfg)
	return s, err
}

// handle is the rpc.Handler. It offers a request to the program, and waits until that has answered it.
func (s *server) handle(ctx context.Context, raw *rpc.Request) (ipc.Loan, error) {
	<-s.started
	r := newRequest(ctx, s, raw)
	for {
		select {
		case s.offers <- r:
			<-r.done
			return ipc.Loan{}, r.err
		case s.hasOffer <- struct{}{}:
		case <-s.Leaving():
			return ipc.Loan{}, rpc.ErrDeclined
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) { // by the server's closing, or by a caller that has stopped listening
				return ipc.Loan{}, rpc.ErrDeclined
			}
			return ipc.Loan{}, ctx.Err()
		}
	}
}

// awaitOffer takes the next request that a handler offers. It returns ipc.ErrEmpty after the timeout.
func (s *server) awaitOffer(timeout C.int64_t) (*request, error) {
	select {
	case r := <-s.offers:
		return r, nil
	case <-s.Done():
		return nil, errServerClosed
	default:
	}
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	select {
	case r := <-s.offers:
		return r, nil
	case <-s.notAccepting:
		return nil, errServerClosed
	case <-s.Done():
		return nil, errServerClosed
	case <-ctx.Done():
		return nil, ipc.ErrEmpty
	}
}

// accept is awaitOffer, and counts the request as the program's to answer.
func (s *server) accept(timeout C.int64_t) (*request, error) {
	r, err := s.awaitOffer(timeout)
	if err != nil {
		return nil, err
	}
	s.unanswered.Add(1)
	s.unfinished.Add(1)
	select {
	case <-s.notAccepting: // close may have seen nothing unanswered, and would wait for this answer
		s.unanswered.Add(-1)
		<-s.Leaving()
		r.finish(rpc.ErrDeclined)
		return nil, errServerClosed
	default:
		return r, nil
	}
}

// shutdown starts to shut the server down, unless that has begun, and waits for it within a timeout.
func (s *server) shutdown(timeout C.int64_t) error {
	s.shutdownOnce.Do(func() {
		s.stopAccepting()
		go func() {
			s.shutdownErr = s.Shutdown(context.Background())
			close(s.shutdownDone)
		}()
	})
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	select {
	case <-s.shutdownDone:
		return s.shutdownErr
	case <-ctx.Done():
	}
	if unfinished := s.unfinished.Load(); unfinished > 0 {
		return fmt.Errorf("samepage: %d calls have not been answered: %w", unfinished, ctx.Err())
	}
	return nil
}

// close closes the server, and waits for answers to be sent, so that the program can exit right
// after. It cannot wait while a request is unanswered, since the calling thread may be the one to answer it.
func (s *server) close() error {
	s.stopAccepting()
	readyErr := s.ready.close()
	if s.unanswered.Load() == 0 {
		return errors.Join(readyErr, s.Close())
	}
	if err := s.Shutdown(expired); !errors.Is(err, context.DeadlineExceeded) {
		return errors.Join(readyErr, err)
	}
	return readyErr
}

//export goServerOpen
func goServerOpen(session handle, key *C.char, config *C.sp_server_config, out *C.sp_server) C.int {
	out.id = 0
	return sessions.with(session, func(in *ipc.Session) error {
		s, err := newServer(in, C.GoString(key), rpc.ServerConfig{
			Concurrency: cmp.Or(int(config.concurrency), 1),
			PoolBytes:   int(config.pool_bytes),
			MaxKept:     maxKept,
		})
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
		return errorStatus(err)
	}
	r, err := s.accept(timeout)
	if err != nil {
		return receiveStatus(err, &s.ready)
	}
	out.key = r.strings.cKey
	out.data, out.size = addressOf(r.Payload()), C.size_t(len(r.Payload()))
	if deadline, ok := r.ctx.Deadline(); ok {
		out.deadline = C.int64_t(deadline.UnixNano())
	}
	out.id = requests.add(id, r)
	return C.SP_OK
}

//export goServerOpenFD
func goServerOpenFD(id handle, out *C.int) C.int {
	*out = -1
	return servers.with(id, func(s *server) error {
		fd, err := s.ready.open(func() {
			select {
			case <-s.hasOffer:
			case <-s.notAccepting:
			case <-s.Done():
			}
		})
		*out = C.int(fd)
		return err
	})
}

//export goServerShutdown
func goServerShutdown(id handle, timeout C.int64_t) C.int {
	return servers.with(id, func(s *server) error { return s.shutdown(timeout) })
}

//export goServerClose
func goServerClose(id handle) C.int { return servers.closeWith(id, (*server).close) }
