// Package spin polls for a moment before a waiter sleeps, while that pays off.
package spin

import (
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
)

const (
	// budget outlasts a peer's wake-up, or two ends that had both fallen
	// asleep would never find their way back to spinning.
	budget = 60 * time.Microsecond
	// maxRest bounds the waits skipped after a loss. A waiter that always
	// loses then spins for a quarter of a microsecond per wait.
	maxRest       = 255
	pollsPerClock = 32
)

// Policy remembers how one waiter's spins went. The zero value is ready, and
// it is safe for concurrent use.
type Policy struct {
	penalty atomic.Int32 // waits to skip after the next loss
	rest    atomic.Int32 // waits still to skip
}

// Until calls done until it reports true or the budget is spent, and returns
// its last answer. After recent losses it returns false at once.
func (p *Policy) Until(done func() bool) bool {
	if p.rest.Load() > 0 {
		p.rest.Add(-1)
		return false
	}
	var deadline int64
	for {
		for range pollsPerClock {
			if done() {
				if p.penalty.Load() != 0 {
					p.penalty.Store(0)
				}
				return true
			}
		}
		if now := clock.Now(); deadline == 0 {
			deadline = now + int64(budget)
		} else if now > deadline {
			penalty := p.penalty.Load()
			p.rest.Store(penalty)
			p.penalty.Store(min(2*penalty+1, maxRest))
			return false
		}
	}
}

// For burns d without touching shared memory.
func For(d time.Duration) {
	for deadline := clock.Now() + int64(d); clock.Now() < deadline; {
	}
}
