package latency

import "github.com/samepage-ipc/samepage/internal/clock"

// A stopwatch times consecutive round trips, with one clock read for each. If it has
// nowhere to store the times, it reads no clock.
type stopwatch struct {
	times []int64
	last  int64 // when the latest round trip ended
}

func startStopwatch(times []int64) stopwatch {
	if times == nil {
		return stopwatch{}
	}
	return stopwatch{times: times, last: clock.Now()}
}

// lap marks the end of round trip i.
func (s *stopwatch) lap(i int) {
	if s.times == nil {
		return
	}
	now := clock.Now()
	s.times[i] = now - s.last
	s.last = now
}
