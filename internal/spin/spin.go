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
	maxSlowWins = 2
	// maxSkips bounds the waits skipped after a loss. A waiter that always
	// loses then spins for a quarter of a microsecond per wait.
	maxSkips      = 255
	pollsPerClock = 32
)

// Policy remembers how one waiter's spins went. The zero value is ready, and
// it is safe for concurrent use.
type Policy struct {
	penalty  atomic.Int32 // waits to skip after the next loss
	skips    atomic.Int32 // waits still to skip
	slowWins atomic.Int32
}

// Until calls done until it reports true or the budget is spent, and returns
// its last answer. After recent losses it returns false at once.
func (p *Policy) Until(done func() bool) bool {
	if p.skips.Load() > 0 {
		p.skips.Add(-1)
		return false
	}
	var deadline, now int64
	for {
		for range pollsPerClock {
			if done() {
				p.recordWin(deadline != 0 && deadline-now < int64(budget-worthwhile))
				return true
			}
		}
		now = clock.Now()
		if deadline == 0 {
			deadline = now + int64(budget)
		} else if now > deadline {
			p.recordLoss()
			return false
		}
	}
}

// recordWin notes a spin that has succeeded, perhaps only after longer than was worthwhile.
func (p *Policy) recordWin(slowly bool) {
	if !slowly {
		if p.penalty.Load()|p.slowWins.Load() != 0 { // a store costs more than a load
			p.penalty.Store(0)
			p.slowWins.Store(0)
		}
		return
	}
	if wins := p.slowWins.Add(1); wins >= maxSlowWins {
		p.slowWins.Store(0)
		p.recordLoss()
	}
}

// recordLoss makes the next waits skip their spin, twice as many for each loss in a row.
func (p *Policy) recordLoss() {
	penalty := p.penalty.Load()
	p.skips.Store(penalty)
	p.penalty.Store(min(2*penalty+1, maxSkips))
}

// For burns d without touching shared memory.
func For(d time.Duration) {
	for deadline := clock.Now() + int64(d); clock.Now() < deadline; {
	}
}
