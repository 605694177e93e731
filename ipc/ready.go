package ipc

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
)

// Ready returns a channel, for use in a select, that can be received from for as
// long as TryRecv has a sample or an error to return. It may also be ready when
// TryRecv then finds nothing. It is the same channel each time, and is closed
// once the subscriber is drained, closed or disconnected.
func (s *Subscriber) Ready() <-chan struct{} {
	s.readyOnce.Do(s.beginReady)
	s.gate.Enter()
	defer s.gate.Leave()
	// So that a select which follows sees the present state, and not the one
	// that the goroutine last saw.
	switch status, _ := s.poll(s.gate.AsUser(), s.queue.Pending); {
	case s.readyClosed:
	case status == fanin.Empty:
		for len(s.ready) > 0 {
			select {
			case <-s.ready:
			default:
			}
		}
	default:
		select {
		case s.ready <- struct{}{}:
		default:
		}
	}
	return s.ready
}

// beginReady ends any bias of the gate, which is shared with a goroutine from now on. So
// Ready may overlap other calls even on an Exclusive subscriber, as C's descriptors need.
func (s *Subscriber) beginReady() {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.gate.Share()
	s.ready = make(chan struct{}, 1)
	go s.keepReady()
}

func (s *Subscriber) keepReady() {
	defer s.waiter.Update(func() {
		close(s.ready)
		s.readyClosed = true
	})
	for {
		s.gate.Lock()
		_ = s.waiter.SleepUntil(context.Background(), &s.gate, s.queue.Arm, func() (bool, time.Time) {
			status, _ := s.poll(&s.gate, s.queue.Pending)
			return status != fanin.Empty, s.queue.LookAgain()
		})
		s.gate.Unlock()
		select {
		case s.ready <- struct{}{}:
		case <-s.subscription.Stopped():
			return
		}
	}
}
