package ipc

import (
	"time"

	"github.com/samepage-ipc/samepage/internal/spin"
)

// A subscriber that has caught up with a stream, and polls the slot that its
// publisher is filling, costs that publisher a cache miss for every sample. After
// a burst it therefore lets the next one build up, for longer each time while
// samples come faster than one in burstGap.
const (
	burstGap           = 200 * time.Nanosecond
	minPause, maxPause = 4 * burstGap, 32 * burstGap
	// calmWaits go without a pause after one in which nothing built up, as
	// between a request and its reply.
	calmWaits = 1024
)

// bursts is what a subscriber knows of its last wait.
type bursts struct {
	received uint64
	pause    time.Duration
	calm     int
}

// spinFor follows a receive that found nothing.
func (s *Subscriber) spinFor(done func() bool) bool {
	b := &s.bursts
	since := s.queue.Received() - b.received
	b.received += since
	if b.calm = max(b.calm-1, 0); b.calm > 0 || since < uint64(max(b.pause, minPause)/burstGap) {
		b.pause = 0
		return s.spinUntil(0, done)
	}
	pause := min(max(2*b.pause, minPause), maxPause)
	s.gate.Leave()
	spin.For(pause)
	s.gate.Enter()
	if b.pause = pause; !s.queue.Backlogged() {
		b.calm = calmWaits
	}
	return done() || s.spinUntil(0, done)
}
