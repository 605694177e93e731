package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

const (
	defaultConcurrency = 256
	requestDepth       = 256 // of one client's requests, at one server
	rollDepth          = 4096
	retryAfter         = 100 * time.Millisecond

	// The goroutine that receives a request also runs it, since waking another
	// costs more than the rest of a call. It is relieved of receiving once that has
	// taken reliefAfter, or beforehand if the last handler took longer than brief.
	brief       = 20 * time.Microsecond
	reliefAfter = time.Millisecond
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

// Server runs a handler for the calls to a key expression.
type Server struct {
	session     *ipc.Session
	key         string
	handler     Handler
	config      ServerConfig
	requests    *ipc.Subscriber
	rolls       *ipc.Subscriber
	places      places
	workers     sync.WaitGroup
	leaving     chan struct{}
	refuseCalls func() error // closes requests, and then leaving
	done        chan struct{}

	inline atomic.Pointer[Request] // whose handler keeps the receiver from receiving
	slow   atomic.Bool
	timed  atomic.Bool // relief is due
	relief *time.Timer

	mu      sync.Mutex
	callers map[ipc.Source]*caller
	stopped bool
}

// Serve starts to answer the calls whose keys match an expression, in goroutines
// of its own. A call that begins after Serve returns finds the server.
func Serve(s *ipc.Session, keyExpr string, handler Handler, cfg ServerConfig) (*Server, error) {
	key, err := keyexpr.Canonize(keyExpr)
	switch {
	case err != nil:
		return nil, err
	case handler == nil:
		return nil, fmt.Errorf("%w: the handler of %q is nil", ipc.ErrInvalid, key)
	case cfg.Concurrency < 0 || cfg.Concurrency > ipc.MaxCapacity:
		return nil, fmt.Errorf("%w: Concurrency is %d, and must be between 0 and %d", ipc.ErrInvalid, cfg.Concurrency, ipc.MaxCapacity)
	case cfg.MaxKept < 0 || cfg.MaxKept > ipc.MaxCapacity:
		return nil, fmt.Errorf("%w: MaxKept is %d, and must be between 0 and %d", ipc.ErrInvalid, cfg.MaxKept, ipc.MaxCapacity)
	case cfg.PoolBytes < 0 || cfg.PoolBytes > ipc.MaxPoolBytes:
		return nil, fmt.Errorf("%w: PoolBytes is %d, and must be between 0 and %d", ipc.ErrInvalid, cfg.PoolBytes, ipc.MaxPoolBytes)
	}
	v := &Server{session: s, key: key, handler: handler, config: cfg, callers: map[ipc.Source]*caller{}, done: make(chan struct{})}
	v.rolls, err = s.DeclareSubscriber(cancelPrefix+"*/"+key, ipc.SubscriberConfig{Queue: ipc.Ring(rollDepth), ReportEnds: true})
	if err != nil {
		return nil, err
	}
	concurrency := cmp.Or(cfg.Concurrency, defaultConcurrency)
	if cfg.MaxKept > 0 {
		v.places = make(places, concurrency)
	}
	// A request is held until it is answered, so that a death in between shows.
	v.requests, err = s.DeclareSubscriber(callPrefix+key, ipc.SubscriberConfig{
		Queue: ipc.FIFO(requestDepth), Group: group, ReportEnds: true, MaxHeld: min(concurrency+cfg.MaxKept, ipc.MaxCapacity),
		QuietStranded: true, // nobody waits for the calls of a client that has gone
	})
	if err != nil {
		return nil, errors.Join(err, v.rolls.Close())
	}
	v.leaving = make(chan struct{})
	v.refuseCalls = sync.OnceValue(func() error {
		defer close(v.leaving)
		return v.requests.Close()
	})
	v.relief = time.AfterFunc(reliefAfter, v.relieve)
	go v.watch()
	v.workers.Add(1)
	go v.receive()
	return v, nil
}

// Shutdown takes no more calls, waits for the handlers that are running, and
// closes the server. Calls that it had not started go to other servers. If the
// context ends first, Shutdown cancels the handlers and returns without them.
func (v *Server) Shutdown(ctx context.Context) error {
	err, closed := v.refuseCalls(), make(chan error, 1)
	go func() {
		v.workers.Wait()
		closed <- v.Close()
	}()
	select {
	case errClose := <-closed:
		return errors.Join(err, errClose)
	case <-ctx.Done():
		return errors.Join(err, v.stop(), fmt.Errorf("rpc: handlers of %q are still running: %w", v.key, ctx.Err()))
	}
}

// Close cancels the handlers that are running and waits for them, so a handler
// must not call it. The callers of those that fail get [ErrServerDied].
func (v *Server) Close() error {
	err := errors.Join(v.stop(), v.rolls.Close())
	v.workers.Wait()
	<-v.done
	v.relief.Stop()
	v.mu.Lock()
	callers := v.callers
	v.callers = nil
	v.mu.Unlock()
	for _, c := range callers {
		err = errors.Join(err, c.close())
	}
	return err
}

// Leaving is closed once the server takes no more calls. From then on a handler can return [ErrDeclined].
func (v *Server) Leaving() <-chan struct{} { return v.leaving }

func (v *Server) isLeaving() bool {
	select {
	case <-v.leaving:
		return true
	default:
		return false
	}
}

// Done is closed once the server, or its session, has been closed.
func (v *Server) Done() <-chan struct{} { return v.done }

func (v *Server) stop() error {
	err := v.refuseCalls()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.stopped = true
	for _, c := range v.callers {
		c.cancelAll()
	}
	return err
}

// receive takes and runs requests until it is relieved.
func (v *Server) receive() {
	defer v.workers.Done()
	for {
		v.places.take()
		sample, err := v.requests.Recv(context.Background())
		if err != nil {
			v.places.free()
			if end, ok := errors.AsType[*ipc.EndError](err); ok {
				v.forget(end.Source)
			} else if !v.recovers(err) {
				return
			}
			continue
		}
		if r := v.admit(sample); r == nil {
			v.places.free()
		} else if !v.run(r) {
			return
		}
	}
}

// recovers reports whether receiving can go on after an error.
func (v *Server) recovers(err error) bool {
	if errors.Is(err, ipc.ErrShortage) {
		v.session.Logger().Warn("rpc: cannot receive, and will keep trying", "key", v.key, "cause", err)
		time.Sleep(retryAfter)
		return true
	}
	return errors.Is(err, ipc.ErrHeldLimit)
}

// run reports whether its goroutine is still the receiver.
func (v *Server) run(r *Request) (receiver bool) {
	v.inline.Store(r)
	if v.slow.Load() {
		v.relieve()
	} else if !v.timed.Load() {
		v.timed.Store(true)
		v.relief.Reset(reliefAfter)
	}
	began := clock.Now()
	r.answer()
	if slow := clock.Now()-began > int64(brief); slow != v.slow.Load() {
		v.slow.Store(slow)
	}
	return v.inline.CompareAndSwap(r, nil)
}

// relieve starts another receiver if a handler has the present one.
func (v *Server) relieve() {
	v.mu.Lock() // which a receiver needs to finish, so it is still counted
	defer v.mu.Unlock()
	v.timed.Store(false)
	if r := v.inline.Load(); r != nil && !r.over && v.inline.CompareAndSwap(r, nil) {
		v.workers.Add(1)
		go v.receive()
	}
}

// watch follows cancellations, and clients that go.
func (v *Server) watch() {
	defer close(v.done)
	for {
		sample, err := v.rolls.Recv(context.Background())
		if end, ok := errors.AsType[*ipc.EndError](err); ok {
			v.forget(clientOf(end.Key))
		} else if err == nil {
			v.callRoll(clientOf(sample.Key()), parseRoll(sample.Payload()))
			sample.Release()
		} else if !v.recovers(err) {
			_ = v.stop() // its session has closed, or Close reports this
			return
		}
	}
}
