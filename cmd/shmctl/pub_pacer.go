package main

import "time"

// The bounds of --rate, in messages a second.
const (
	minRate = 1e-6
	maxRate = 1e9
)

// maxCatchUp is the most lateness that is made up for. After a longer stall the
// schedule starts again, so that the backlog does not go out in one burst.
const maxCatchUp = 100 * time.Millisecond

// pacer times each message from the first, so that late wake-ups do not add up.
type pacer struct {
	rate  float64 // 0 is no limit
	start time.Time
	sent  int
}

// next returns how long until the next message is due.
func (p *pacer) next(clock func() time.Time) time.Duration {
	if p.rate == 0 {
		return 0
	}
	now := clock()
	delay := p.start.Add(time.Duration(float64(p.sent) / p.rate * float64(time.Second))).Sub(now)
	if delay < -maxCatchUp {
		p.start, p.sent, delay = now, 0, 0
	}
	p.sent++
	return delay
}
