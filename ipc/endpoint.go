package ipc

import (
	"context"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/spin"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// endpoint is what publishers and subscribers have in common: a gate, and the
// ways to wait outside it. The waits begin and end within the gate.
type endpoint struct {
	gate    gate.Gate
	point   *wake.Point
	session *Session
	spin    spin.Policy
	// turn is held by the one goroutine that waits on behalf of all that want
	// the same thing, so that a sample does not wake a crowd.
	turn chan struct{}
}

// init needs the session's lock. It completes the declaration.
func (e *endpoint) init(s *Session, declaration *domain.Endpoint, exclusive bool) (err error) {
	if s.closed {
		return s.closedError()
	}
	id, err := domain.NewID()
	if err != nil {
		return err
	}
	if e.point, err = s.hub.NewPoint(); err != nil {
		return err
	}
	e.session, e.turn = s, make(chan struct{}, 1)
	if exclusive {
		e.gate.MakeExclusive()
	}
	declaration.ID, declaration.Slot = id|1<<63, e.point.Slot()
	return nil
}

// change runs f within the gate, from any goroutine, and has waiters look again.
func (e *endpoint) change(f func()) {
	e.gate.Lock()
	defer e.gate.Unlock()
	f()
	e.point.Notify()
}

// catchUp has the session act on its news, and returns the count that covers.
func (e *endpoint) catchUp(lock sync.Locker) (uint64, backlog) {
	news := e.point.News()
	lock.Unlock()
	defer lock.Lock()
	return news, e.session.catchUp(false)
}

// spinUntil polls try, if that has been paying off, leaving the gate for pause
// between polls.
func (e *endpoint) spinUntil(pause time.Duration, try func() bool) bool {
	return e.spin.Until(func() bool {
		e.gate.Leave()
		if pause > 0 {
			spin.For(pause)
		}
		e.gate.Enter()
		return try()
	})
}

// takeTurn waits for the turn, and reports false if the context ends or done
// gets a token first.
func (e *endpoint) takeTurn(ctx context.Context, done <-chan struct{}) bool {
	select {
	case e.turn <- struct{}{}:
		return true
	default:
	}
	e.gate.Leave()
	defer e.gate.Enter()
	select {
	case e.turn <- struct{}{}:
		return true
	case <-done:
	case <-ctx.Done():
	}
	return false
}

func (e *endpoint) endTurn() { <-e.turn }

// sleepUntil sleeps until try reports true or the context ends. Arm asks peers
// for a flag. Try may also name a time at which to call it again.
func (e *endpoint) sleepUntil(ctx context.Context, lock sync.Locker, arm func(), try func() (bool, time.Time)) error {
	for {
		ticket := e.point.Ticket()
		arm()
		if fault.Enabled {
			fault.At("wait/armed")
		}
		done, deadline := try()
		if done {
			return nil
		}
		lock.Unlock()
		e.point.Sleep(ctx, ticket, deadline)
		lock.Lock()
		if err := ctx.Err(); err != nil {
			return err
		}
		if done, _ := try(); done { // before arming, which would cost the peer a flag
			return nil
		}
	}
}
