package ipc

import (
	"time"

	"github.com/samepage-ipc/samepage/internal/spin"
)

// Two ends that work on the same cache lines cost each other a miss for every sample. That happens
// when a subscriber is just behind its publisher, and when a queue is nearly full. In a fast stream,
// whichever end has caught up therefore pauses. This file has the subscriber's pause.

const (
	// A burst is samples that come faster than one in burstGap.
	burstGap = 200 * time.Nanosecond
	// A subscriber's pause doubles from minPause to maxPause for as long as a burst lasts.
	minPause, maxPause = 4 * burstGap, 32 * burstGap
	// pausePerSlot keeps a pause well short of what could fill the queue, or empty it.
	pausePerSlot = 3 * time.Nanosecond
	// pauseBackoff is how many waits go without a pause after one in which no samples built up,
	// as happens between a request and its reply. Every eight samples received count as one more wait.
	pauseBackoff = 1024
)

// longestPause returns how long either end of a queue may pause.
func longestPause(capacity int) time.Duration {
	return min(time.Duration(capacity)*pausePerSlot, maxPause)
}

// burstState is what pauseInBurst keeps from one call to the next.
type burstState struct {
	received uint64        // the queue's count at the last call
	pause    time.Duration // the last one, or zero outside a burst
	backoff  int           // what is left of pauseBackoff
}

// pauseInBurst lets samples build up, if the subscriber has caught up with a burst. A receive that
// may wait calls it when it leaves the fast path. It needs the gate, and leaves that during the pause.
func (s *Subscriber) pauseInBurst() {
	b, lag := &s.burst, &s.queue.Lag
	newSamples := s.queue.Received() - b.received
	b.received += newSamples
	b.backoff = max(b.backoff-1-int(newSamples/8), 0)
	if b.backoff > 0 || newSamples < uint64(minPause/burstGap) {
		b.pause = 0
		return
	}
	if !lag.Small() {
		return
	}
	pause := max(min(2*b.pause, longestPause(s.declaration.Capacity)), minPause)
	b.pause = pause
	expected := lag.Count() + int(pause/burstGap)
	s.gate.Leave()
	spin.For(pause)
	s.gate.Enter()
	if !lag.AtLeast(expected) {
		b.pause = 0
		b.backoff = pauseBackoff
	}
}
