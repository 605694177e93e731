package wake

import (
	"structs"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// admission is how publishers tell whether a session can take another link for a Ring. None
// of its words orders anything: a stale one admits a link too many, or puts one off.
type admission struct {
	_        structs.HostLayout
	sent     atomic.Uint64 // writers: publishers, by atomic add, after connecting
	accepted atomic.Uint64 // writer: the owner
	allowed  atomic.Uint64 // writer: the owner; the most that sent should reach
	pulse    atomic.Uint32 // writer: the owner, whenever it catches up
	_        uint32
	// asked is the Unix time in milliseconds at which a beat first became due, tagged like a tally
	// with the pulse of that time. Writers: publishers; the owner clears it.
	asked atomic.Uint64
}

// Crowded reports whether the session's process wants no more links.
func (b *Board) Crowded() bool { return b.shared.crowded.Load() != 0 }

// SetCrowded is for the owner.
func (b *Board) SetCrowded(crowded bool) {
	var word uint32
	if crowded {
		word = 1
	}
	b.shared.crowded.Store(word)
}

// RingLinks returns how many links for Rings wait to be accepted, and how many more are allowed.
func (b *Board) RingLinks() (waiting, allowed int) {
	a := &b.shared.admission
	sent := a.sent.Load()
	return int(sent - a.accepted.Load()), int(a.allowed.Load() - sent)
}

// SentRingLink is for a publisher.
func (b *Board) SentRingLink() { b.shared.admission.sent.Add(1) }

// AcceptedRingLink is for the owner.
func (b *Board) AcceptedRingLink() { b.shared.admission.accepted.Add(1) }

// AllowRingLinks is for an owner that has room for so many beyond those that it has accepted.
func (b *Board) AllowRingLinks(n int) {
	a := &b.shared.admission
	a.allowed.Store(a.accepted.Load() + uint64(n))
}

// Beat is for the owner, and shows that it runs.
func (b *Board) Beat() { b.shared.admission.beat() }

func (a *admission) beat() {
	a.asked.Store(0) // or its tag would fit again once the pulse has gone round
	a.pulse.Add(1)
}

// Beat is [Board.Beat] for an endpoint's session.
func (p *Point) Beat() {
	if !p.detached {
		p.hub.board.admission.beat()
	}
	for _, b := range p.later() {
		b.admission.beat()
	}
}

// Pulse returns a number that changes with each Beat.
func (b *Board) Pulse() uint32 { return b.shared.admission.pulse.Load() }

// StalledAfter is far longer than a session that runs takes to wake.
const StalledAfter = 50 * time.Millisecond

// milliseconds is the wall clock, which all namespaces share. A step only makes one verdict early or late.
func milliseconds() int { return int(time.Now().UnixMilli()) & maxCount }

// Ask precedes something that makes the session beat, if it runs.
func (b *Board) Ask(pulse uint32) {
	if asked := &b.shared.admission.asked; countAt(asked.Load(), pulse) == 0 {
		asked.Store(uint64(pulse)<<tagShift | uint64(milliseconds()))
	}
}

// Stalled reports whether the session has long been asked in vain.
func (b *Board) Stalled() bool {
	asked := countAt(b.shared.admission.asked.Load(), b.Pulse())
	return asked != 0 && time.Duration(milliseconds()-asked)*time.Millisecond >= StalledAfter
}

// Await waits for something that the session does if it runs, for no longer than it takes to find it stalled.
func (b *Board) Await(done func() bool) bool {
	const pause = 200 * time.Microsecond
	for deadline := clock.Now() + int64(StalledAfter); !done(); time.Sleep(pause) {
		if b.Stalled() || clock.Now() > deadline {
			return false
		}
	}
	return true
}
