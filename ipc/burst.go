package ipc

import (
	"time"

	"github.com/samepage-ipc/samepage/internal/spin"
)

// Two ends that work on the same cache lines cost each other a miss for every sample. That
// happens when a subscriber is on its publisher's heels, and when a queue is nearly full.
// In a fast stream, whichever end has caught up therefore pauses.

const (
	// A subscriber pauses for longer each time while samples come faster than one in burstGap.
	burstGap           = 200 * time.Nanosecond
	minPause, maxPause = 4 * burstGap, 32 * burstGap
	// pausePerSlot keeps a pause well short of what could fill the queue, or empty it.
	pausePerSlot = 3 * time.Nanosecond
	// calmWaits go without a pause after one in which nothing built up, as
	// between a request and its reply.
	calmWaits = 1024
)

func longestPause(capacity int) time.Duration {
	return min(time.Duration(capacity)*pausePerSlot, maxPause)
}

// bursts is what a subscriber knows of the last time that it caught up.
type bursts struct {
	received uint64
	pause    time.Duration
	calm     int
}

// letBuildUp precedes a receive that may wait, and has left the quick path. It may leave the gate.
func (s *Subscriber) letBuildUp() {
	b := &s.bursts
	since := s.queue.Received() - b.received
	b.received += since
	b.calm = max(b.calm-1-int(since/8), 0)
	if b.calm > 0 || since < uint64(minPause/burstGap) {
		b.pause = 0
		return
	}
	if s.queue.FarBehind() {
		return
	}
	b.pause = max(min(2*b.pause, longestPause(s.declaration.Capacity)), minPause)
	expected := s.queue.InSight() + int(b.pause/burstGap)
	s.gate.Leave()
	spin.For(b.pause)
	s.gate.Enter()
	if !s.queue.Backlogged(expected) {
		b.pause, b.calm = 0, calmWaits
	}
}
