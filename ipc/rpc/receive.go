package rpc

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc"
)

// One goroutine at a time is a server's receiver. It runs each request itself, since waking
// another goroutine costs more than the rest of a call. So that a slow handler does not hold up
// other calls, a new goroutine then takes over as the receiver, and the old one ends with its handler.
const (
	// handoffDelay is the longest that a handler keeps the receiver from receiving.
	handoffDelay = time.Millisecond
	// After a handler has taken longer than slowHandler, the next is handed off before it starts.
	slowHandler = 20 * time.Microsecond

	// shortagePause is how long a loop waits before it receives again after an [ipc.ErrShortage].
	shortagePause = 100 * time.Millisecond
)

// handoff is the state that decides when a server needs a new receiver.
type handoff struct {
	// running is the request whose handler occupies the receiver. Whoever swaps it for nil decides
	// who receives next: the receiver itself as the handler returns, or replaceReceiver before that.
	running     atomic.Pointer[Request]
	lastWasSlow atomic.Bool
	timerArmed  atomic.Bool
	timer       *time.Timer // calls replaceReceiver
}

// startReceiver starts a goroutine as the server's receiver.
func (s *Server) startReceiver() {
	s.workers.Add(1)
	go s.receiveRequests()
}

// receiveRequests receives and runs requests, until the server closes or another goroutine takes over.
func (s *Server) receiveRequests() {
	defer s.workers.Done()
	for {
		s.handlerSlots.acquire()
		sample, err := s.requests.Recv(context.Background())
		if err != nil {
			s.handlerSlots.release()
			if end, ok := errors.AsType[*ipc.EndError](err); ok {
				s.removeClient(end.Source)
			} else if retry := s.pauseToRetry(err); !retry {
				return
			}
			continue
		}
		r := s.startRequest(sample)
		if r == nil {
			s.handlerSlots.release()
			continue
		}
		if stillReceiver := s.runAsReceiver(r); !stillReceiver {
			return
		}
	}
}

// runAsReceiver runs a request, and reports whether its goroutine is still the receiver afterwards.
func (s *Server) runAsReceiver(r *Request) (stillReceiver bool) {
	h := &s.handoff
	h.running.Store(r)
	if h.lastWasSlow.Load() {
		s.replaceReceiver()
	} else if !h.timerArmed.Load() {
		h.timerArmed.Store(true)
		h.timer.Reset(handoffDelay)
	}
	began := clock.Now()
	r.run()
	if slow := clock.Now()-began > int64(slowHandler); slow != h.lastWasSlow.Load() {
		h.lastWasSlow.Store(slow)
	}
	return h.running.CompareAndSwap(r, nil)
}

// replaceReceiver starts another receiver if a handler occupies the present one.
//
// A request needs the lock to be removed. While the lock is held, the goroutine of a request that
// has not been removed therefore still counts in workers, so Close cannot miss the new one.
func (s *Server) replaceReceiver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := &s.handoff
	h.timerArmed.Store(false)
	r := h.running.Load()
	if r == nil || r.removed {
		return
	}
	if won := h.running.CompareAndSwap(r, nil); won {
		s.startReceiver()
	}
}

// receiveCancellations applies clients' cancellations, and removes the clients that go, until the
// server or its session is closed.
func (s *Server) receiveCancellations() {
	defer close(s.done)
	for {
		sample, err := s.cancellations.Recv(context.Background())
		if err == nil {
			s.applyCancellation(clientOfCancelKey(sample.Key()), parseCancellation(sample.Payload()))
			sample.Release()
			continue
		}
		if end, ok := errors.AsType[*ipc.EndError](err); ok {
			s.removeClient(clientOfCancelKey(end.Key))
		} else if retry := s.pauseToRetry(err); !retry {
			_ = s.stop() // the session has closed, or else Close reports the same error
			return
		}
	}
}

// pauseToRetry reports whether receiving can go on after an error. After a shortage it logs and
// sleeps first. At the holding limit, the receive itself has waited already.
func (s *Server) pauseToRetry(err error) (retry bool) {
	if errors.Is(err, ipc.ErrShortage) {
		s.session.Logger().Warn("rpc: cannot receive, and will keep trying", "key", s.key, "cause", err)
		time.Sleep(shortagePause)
		return true
	}
	return errors.Is(err, ipc.ErrHeldLimit)
}

// semaphore limits how many handlers run at once. A nil one has no limit.
type semaphore chan struct{}

func (s semaphore) acquire() {
	if s != nil {
		s <- struct{}{}
	}
}

func (s semaphore) release() {
	if s != nil {
		<-s
	}
}
