package wake

import (
	"structs"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// TicketCounter orders the samples that different publishers send to one subscriber. A publisher
// marks each run with its ticket, and draws a new ticket only if another publisher has drawn one
// since. So a publish that begins after another has returned never has a lower ticket, and a
// publisher that is alone pays a load and not an atomic add.
type TicketCounter struct {
	_    structs.HostLayout
	last atomic.Uint64 // writers: publishers, by atomic add; the owner, to set byClock
}

// byClock replaces counting once a session has several control blocks, whose counters cannot be
// compared. The machine's monotonic clock can, and with this bit it follows every count.
const byClock = 1 << 63

// Tickets returns the counter of a waiter, which shares it with few others. The first have a cache line each.
func (c *Control) Tickets(waiter uint16) *TicketCounter {
	const perLine, lines = 8, 8
	return &c.shared.tickets[waiter%lines*perLine+waiter/lines%perLine]
}

// Last returns the ticket that was drawn last. It pairs with the add in Next.
func (t *TicketCounter) Last() uint64 { return t.last.Load() }

// Next returns the ticket for a sample, given the one that its publisher holds, or zero.
func (t *TicketCounter) Next(held uint64) uint64 {
	last := t.last.Load()
	if last == held && held != 0 {
		return held
	}
	if last&byClock == 0 {
		last = t.last.Add(1)
	}
	if last&byClock != 0 {
		return byClock | uint64(clock.Machine())
	}
	return last
}

// orderByClock makes all later tickets of a control block come from the clock.
func (l *layout) orderByClock() {
	for i := range l.tickets {
		l.tickets[i].last.Store(byClock)
	}
}
