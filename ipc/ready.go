package ipc

import (
	"context"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
)

// readyChannel is the channel that [Subscriber.Ready] returns.
type readyChannel struct {
	start  sync.Once
	c      chan struct{} // has room for one value
	closed bool          // within the gate
}

// set makes the channel ready or not, unless it is closed. It needs the gate.
func (r *readyChannel) set(ready bool) {
	switch {
	case r.closed:
	case ready:
		select {
		case r.c <- struct{}{}:
		default:
		}
	default:
		for len(r.c) > 0 { // taking one value lets in that of a sender which was blocked
			select {
			case <-r.c:
			default:
			}
		}
	}
}

// close closes the channel. It needs the gate.
func (r *readyChannel) close() {
	close(r.c)
	r.closed = true
}

// Ready returns a channel, for use in a select, that can be received from for as
// long as TryRecv has a sample or an error to return. It may also be ready when
// TryRecv then finds nothing. It is the same channel each time, and is closed
// once the subscriber is drained, closed or disconnected.
func (s *Subscriber) Ready() <-chan struct{} {
	s.ready.start.Do(s.startReady)
	s.gate.Enter()
	defer s.gate.Leave()
	// A select that follows should see the present state, and not the one that feedReady last saw.
	s.ready.set(s.isReady(s.gate.AsUser()))
	return s.ready.c
}

// startReady makes the channel and starts its goroutine. That shares the gate, so any bias ends
// here, and Ready may overlap other calls even on an Exclusive subscriber, as C's descriptors need.
func (s *Subscriber) startReady() {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.gate.Share()
	s.ready.c = make(chan struct{}, 1)
	go s.feedReady()
}

// feedReady sends on the channel whenever the subscriber is ready, and closes it once that has stopped.
func (s *Subscriber) feedReady() {
	defer s.waiter.Update(s.ready.close)
	look := func() (bool, time.Time) { return s.isReady(&s.gate), s.queue.RecheckTime() }
	for {
		s.gate.Lock()
		_ = s.waiter.SleepUntil(context.Background(), &s.gate, s.queue.Arm, look) // that context never ends
		s.gate.Unlock()
		select {
		case s.ready.c <- struct{}{}:
		case <-s.subscription.Stopped():
			return
		}
	}
}

// isReady catches up, and reports whether TryRecv has a sample or an error to return. The caller
// holds the gate through lock, which isReady may leave meanwhile.
func (s *Subscriber) isReady(lock sync.Locker) bool {
	for {
		if status := s.queue.Peek(); status != fanin.Behind {
			return status != fanin.Empty
		}
		if err := s.subscription.CatchUp(lock); err != nil {
			return true
		}
	}
}
