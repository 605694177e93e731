package wait

import (
	"structs"
	"sync/atomic"
	"time"
)

// admission is how publishers tell whether a session can take another link for a Ring. None
// of its words orders anything: a stale one admits a link too many, or puts one off.
type admission struct {
	_        structs.HostLayout
	sent     atomic.Uint64 // writers: publishers, by atomic add, after connecting
	accepted atomic.Uint64 // writer: the owner
	allowed  atomic.Uint64 // writer: the owner; the most that sent should reach
	pulse    atomic.Uint32 // writer: the owner, whenever it catches up
	stalled  atomic.Uint32 // writers: publishers; one more than a pulse that they have waited on in vain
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
func (b *Board) Beat() { b.shared.admission.pulse.Add(1) }

// Pulse returns a number that changes with each Beat.
func (b *Board) Pulse() uint32 { return b.shared.admission.pulse.Load() }

// stalledAfter is far longer than a session that runs takes to wake.
const stalledAfter = 50 * time.Millisecond

// Stalled wakes the session, and reports whether its pulse then stays as it is. Only the first to ask waits.
func (b *Board) Stalled(pulse uint32, wake func()) bool {
	a := &b.shared.admission
	if a.stalled.Load() != pulse+1 {
		wake()
		for range stalledAfter / time.Millisecond {
			if b.Pulse() != pulse {
				return false
			}
			time.Sleep(time.Millisecond)
		}
		a.stalled.Store(pulse + 1)
	}
	return b.Pulse() == pulse
}
