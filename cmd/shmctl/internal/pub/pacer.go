package pub

import "time"

// The bounds of [Config.Rate], in messages a second.
const (
	MinRate = 1e-6
	MaxRate = 1e9
)

// maxCatchUp is the most lateness that a pacer makes up for. After a longer stall the
// schedule starts again, so that the backlog does not go out in one burst.
const maxCatchUp = 100 * time.Millisecond

// A pacer schedules messages at a steady rate. It times each from the start of the
// schedule, so that late wake-ups do not add up.
type pacer struct {
	rate      float64   // messages a second; 0 is no limit
	start     time.Time // zero at first, which counts as a stall and so starts the schedule
	scheduled int       // messages since start
}

// next schedules a message, and returns how long it is until that is due. It reads the
// clock only if there is a rate to keep.
func (p *pacer) next(clock func() time.Time) time.Duration {
	if p.rate == 0 {
		return 0
	}
	now := clock()
	offset := time.Duration(float64(p.scheduled) / p.rate * float64(time.Second))
	delay := p.start.Add(offset).Sub(now)
	if delay < -maxCatchUp {
		p.start = now
		p.scheduled = 0
		delay = 0
	}
	p.scheduled++
	return delay
}
