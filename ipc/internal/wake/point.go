package wake

import (
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/shm"
)

// Point is one endpoint's place on its session's board. Its methods need the
// endpoint's gate, except for Sleep, which must not hold it, and Notify.
type Point struct {
	// These point into the board until Detach, which also holds hub.mu.
	news  *atomic.Uint64
	flags *atomic.Uint32

	hub      *Hub
	slot     uint16
	detached bool
	pulse    atomic.Uint64 // counts calls to Notify
	asleep   atomic.Int32
	sleepers []*sleeper  // under hub.mu
	kernel   shm.Sleeper // for the hub's leader
}

// Slot returns the number under which peers flag this endpoint.
func (p *Point) Slot() uint16 { return p.slot }

// later returns the boards of a session that has had to enter its domain again.
func (p *Point) later() []*board {
	if p.detached {
		return nil
	}
	return p.hub.later()
}

// News returns a number that changes whenever the session has news.
func (p *Point) News() uint64 { return p.news.Load() + laterNews(p.later()) }

// Quiet is a quick and cautious opposite of Behind: true is always right.
func (p *Point) Quiet(seen uint64) bool { return p.Doubt(seen) == 0 }

// Doubt is zero if the point is Quiet. Hot paths combine such words, and so branch only once.
func (p *Point) Doubt(seen uint64) uint64 { return (p.news.Load() ^ seen) | uint64(p.flags.Load()) }

// Behind reports whether there is news beyond seen, or a flag is up.
func (p *Point) Behind(seen uint64) bool { return p.News() != seen || p.flagged() }

func (p *Point) flagged() bool {
	flags := p.flags.Load()
	for _, b := range p.later() {
		flags |= b.flagsOf(p.slot).Load()
	}
	return flags != 0
}

// TakeFlags lowers the flags and returns those that were up.
func (p *Point) TakeFlags() uint32 {
	if !p.flagged() {
		return 0
	}
	flags := p.flags.Swap(0)
	for _, b := range p.later() {
		flags |= b.flagsOf(p.slot).Swap(0)
	}
	if fault.Enabled {
		fault.At("flag/lowered")
	}
	p.Notify() // a sleeper may have been counting on them
	return flags
}

// Ticket is the state of a point before a waiter's last look.
type Ticket struct{ pulse, news uint64 }

// Ticket returns what to give to Sleep, if the next look finds nothing.
func (p *Point) Ticket() Ticket { return Ticket{p.pulse.Load(), p.News()} }

// Notify ends every Sleep whose ticket was taken before it.
func (p *Point) Notify() {
	// Pairs with Sleep, which counts itself in and then loads the pulse.
	p.pulse.Add(1)
	if p.asleep.Load() != 0 {
		p.hub.notify(p)
	}
}

// Nudge raises a flag with no ring, so that the endpoint's next call leaves its quick path. It needs no gate.
func (p *Point) Nudge() {
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	p.flags.Or(1)
}

// Detach gives up the slot, so that the point can outlive the board. From then
// on only Notify wakes it.
func (p *Point) Detach() {
	if p.detached {
		return
	}
	h := p.hub
	h.mu.Lock()
	news := new(atomic.Uint64)
	news.Store(p.news.Load())
	p.news, p.flags, p.detached = news, new(atomic.Uint32), true
	h.freeSlots = append(h.freeSlots, p.slot)
	if h.leader == nil || h.leader.point != p { // else the leader forgets as it leaves
		p.kernel.Forget()
	}
	h.mu.Unlock()
	p.Notify()
}
