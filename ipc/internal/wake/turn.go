package wake

import (
	"structs"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// Turns orders the samples that different publishers send to one subscriber. A publisher
// stamps each sample with its turn, and takes a new turn only if another has taken one
// since. So a publish that begins after another has returned has no lower a stamp.
type Turns struct {
	_    structs.HostLayout
	last atomic.Uint64
}

// byClock replaces counting once a session has several boards, whose counters cannot be
// compared. The machine's monotonic clock can, and with this bit it follows every count.
const byClock = 1 << 63

// Turns returns the counter of an endpoint, which shares it with few others. The first have a cache line each.
func (b *Board) Turns(slot uint16) *Turns {
	const perLine, lines = 8, 8
	return &b.shared.turns[slot%lines*perLine+slot/lines%perLine]
}

// Last returns the turn that was taken last. It pairs with the add in Next.
func (t *Turns) Last() uint64 { return t.last.Load() }

// Next returns the stamp for a sample, given the publisher's last one or zero.
func (t *Turns) Next(turn uint64) uint64 {
	last := t.last.Load()
	if last == turn && turn != 0 {
		return turn
	}
	if last&byClock == 0 {
		last = t.last.Add(1)
	}
	if last&byClock != 0 {
		return byClock | uint64(clock.Machine())
	}
	return last
}

func (b *board) orderByClock() {
	for i := range b.turns {
		b.turns[i].last.Store(byClock)
	}
}
