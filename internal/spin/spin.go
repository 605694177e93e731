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
	// worthwhile is about what a sleep costs in CPU time and delay. Spins that keep taking
	// longer, as on a paced stream, count as a loss. One or two may only be a peer's wake-up.
	worthwhile  = 15 * time.Microsecond
	maxDearWins = 2
	// maxRest bounds the waits skipped after a loss. A waiter that always
	// loses then spins for a quarter of a microsecond per wait.
	maxRest       = 255
	pollsPerClock = 32
)

// Policy remembers how one waiter's spins went. The zero value is ready, and
// it is safe for concurrent use.
type Policy struct {
	penalty  atomic.Int32 // waits to skip after the next loss
	rest     atomic.Int32 // waits still to skip
	dearWins atomic.Int32
}

// Until calls done until it reports true or the budget is spent, and returns
// its last answer. After recent losses it returns false at once.
func (p *Policy) Until(done func() bool) bool {
	if p.rest.Load() > 0 {
		p.rest.Add(-1)
		return false
	}
	var deadline, now int64
	for {
		for range pollsPerClock {
			if done() {
				p.won(deadline != 0 && deadline-now < int64(budget-worthwhile))
				return true
			}
		}
		if now = clock.Now(); deadline == 0 {
			deadline = now + int64(budget)
		} else if now > deadline {
			p.lose()
			return false
		}
	}
}

// won follows a spin that has succeeded, perhaps only after longer than was worthwhile.
func (p *Policy) won(dearly bool) {
	switch {
	case !dearly:
		if p.penalty.Load()|p.dearWins.Load() != 0 {
			p.penalty.Store(0)
			p.dearWins.Store(0)
		}
	case p.dearWins.Add(1) >= maxDearWins:
		p.dearWins.Store(0)
		p.lose()
	}
}

func (p *Policy) lose() {
	penalty := p.penalty.Load()
	p.rest.Store(penalty)
	p.penalty.Store(min(2*penalty+1, maxRest))
}

// For burns d without touching shared memory.
func For(d time.Duration) {
	for deadline := clock.Now() + int64(d); clock.Now() < deadline; {
	}
}
