package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

const (
	defaultConcurrency = 256
	requestDepth       = 256 // of one client's requests, at one server
	cancellationDepth  = 4096
)

// Handler answers a call. It returns the reply, in a loan from [Request.Loan], or
// the zero Loan for none. Its context ends when the caller's does, the caller
// goes away, or the server closes.
type Handler func(ctx context.Context, r *Request) (reply ipc.Loan, err error)

// ServerConfig configures a server. The zero value is the default.
type ServerConfig struct {
	// Concurrency is the most handlers that run at once. The default is 256.
	Concurrency int
	// PoolBytes is the budget for the replies to each client, and so the largest
	// reply. The default is 256 MiB.
	PoolBytes int
	// MaxKept is how many answered requests [Request.Keep] can hold on to without
	// lowering Concurrency.
	MaxKept int
}

func (c *ServerConfig) check() error {
	return cmp.Or(
		argument.CheckRange("Concurrency", c.Concurrency, 0, ipc.MaxCapacity),
		argument.CheckRange("MaxKept", c.MaxKept, 0, ipc.MaxCapacity),
		argument.CheckRange("PoolBytes", c.PoolBytes, 0, ipc.MaxPoolBytes),
	)
}

// Server runs a handler for the calls to a key expression.
type Server struct {
	session       *ipc.Session
	key           string
	handler       Handler
	config        ServerConfig
	requests      *ipc.Subscriber
	cancellations *ipc.Subscriber

	// handlerSlots enforces Concurrency if there is a MaxKept. Otherwise it is nil, and the
	// holding limit of requests does that, in which kept requests count too.
	handlerSlots semaphore
	handoff      handoff
	workers      sync.WaitGroup // the receiver, and former ones whose handlers still run

	refuseCalls func() error // closes requests and then leaving, once
	leaving     chan struct{}
	done        chan struct{}

	mu      sync.Mutex
	clients map[ipc.Source]*remoteClient
	stopped bool // every handler's context is cancelled, even that of one which starts later
}

// Serve starts to answer the calls whose keys match an expression, in goroutines
// of its own. A call that begins after Serve returns finds the server.
func Serve(s *ipc.Session, keyExpr string, handler Handler, cfg ServerConfig) (*Server, error) {
	key, err := keyexpr.Canonize(keyExpr)
	if err != nil {
		return nil, err
	}
	if handler == nil {
		return nil, fmt.Errorf("%w: the handler of %q is nil", ipc.ErrInvalid, key)
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Concurrency = cmp.Or(cfg.Concurrency, defaultConcurrency)
	server := &Server{
		session: s,
		key:     key,
		handler: handler,
		config:  cfg,
		leaving: make(chan struct{}),
		done:    make(chan struct{}),
		clients: map[ipc.Source]*remoteClient{},
	}
	if cfg.MaxKept > 0 {
		server.handlerSlots = make(semaphore, cfg.Concurrency)
	}
	if err := server.subscribe(); err != nil {
		return nil, err
	}
	server.refuseCalls = sync.OnceValue(func() error {
		defer close(server.leaving)
		return server.requests.Close()
	})
	server.handoff.timer = time.AfterFunc(handoffDelay, server.replaceReceiver)
	go server.receiveCancellations()
	server.startReceiver()
	return server, nil
}

// subscribe declares the server's two subscribers. That of cancellations comes first, so that no
// request can arrive whose cancellation would not.
func (s *Server) subscribe() (err error) {
	s.cancellations, err = s.session.DeclareSubscriber(cancelPrefix+"*/"+s.key, ipc.SubscriberConfig{
		Queue:      ipc.Ring(cancellationDepth),
		ReportEnds: true,
	})
	if err != nil {
		return err
	}
	s.requests, err = s.session.DeclareSubscriber(callPrefix+s.key, ipc.SubscriberConfig{
		Queue:      ipc.FIFO(requestDepth),
		Group:      serverGroup,
		ReportEnds: true,
		// A request is held until it is answered, so that a death in between shows.
		MaxHeld:       min(s.config.Concurrency+s.config.MaxKept, ipc.MaxCapacity),
		QuietStranded: true, // nobody waits for the calls of a client that has gone
	})
	if err != nil {
		return errors.Join(err, s.cancellations.Close())
	}
	return nil
}

// Shutdown takes no more calls, waits for the handlers that are running, and
// closes the server. Calls that it had not started go to other servers. If the
// context ends first, Shutdown cancels the handlers and returns without them.
func (s *Server) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return argument.ErrNilContext
	}
	err := s.refuseCalls()
	closed := make(chan error, 1)
	go func() {
		s.workers.Wait()
		closed <- s.Close()
	}()
	select {
	case errClose := <-closed:
		return errors.Join(err, errClose)
	case <-ctx.Done():
		return errors.Join(err, s.stop(), fmt.Errorf("rpc: handlers of %q are still running: %w", s.key, ctx.Err()))
	}
}

// Close cancels the handlers that are running and waits for them, so a handler
// must not call it. The callers of those that fail get [ErrServerDied].
func (s *Server) Close() error {
	err := errors.Join(s.stop(), s.cancellations.Close())
	s.workers.Wait()
	<-s.done
	s.handoff.timer.Stop()
	s.mu.Lock()
	clients := s.clients
	s.clients = nil
	s.mu.Unlock()
	for _, c := range clients {
		err = errors.Join(err, c.close())
	}
	return err
}

// Leaving is closed once the server takes no more calls. From then on a handler can return [ErrDeclined].
func (s *Server) Leaving() <-chan struct{} { return s.leaving }

func (s *Server) isLeaving() bool {
	select {
	case <-s.leaving:
		return true
	default:
		return false
	}
}

// Done is closed once the server, or its session, has been closed.
func (s *Server) Done() <-chan struct{} { return s.done }

// stop takes no more calls, and cancels the handlers without waiting for them.
func (s *Server) stop() error {
	err := s.refuseCalls()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for _, c := range s.clients {
		for _, r := range c.running {
			r.cancel()
		}
	}
	return err
}
