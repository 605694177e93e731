package main

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

const (
	floorLength = 300 * time.Microsecond
	// minSlices is how many a row needs in a band to be reported there.
	minSlices = 5

	warmUp    = 100 * time.Millisecond
	jitWarmUp = 2 * time.Second
)

// timedSlice is a subject's time, with the floor just before and just after.
type timedSlice struct{ before, time, after float64 }

// sliced runs the pairs in turn, each slice between two timings of the floor.
func (c *conductor) sliced(pairs []*pair, total, length time.Duration) error {
	floor := &pair{subject: floorSubject, row: &results.Row{Work: results.Poll, Bytes: results.Small}}
	if err := c.start(floor); err != nil {
		return err
	}
	if err := floor.warmUp(0, floorLength); err != nil {
		return err
	}
	for _, p := range pairs {
		duration := warmUp
		if p.subject.name == results.Aeron {
			duration = jitWarmUp
		}
		p.daemon.resume()
		if err := p.warmUp(duration, length); err != nil {
			return err
		}
		p.daemon.pause()
	}

	timed := make([][]timedSlice, len(pairs))
	last, err := floor.time(floorLength)
	if err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < total; {
		// A fixed order would let a subject that sleeps always decide the next one's floor.
		for _, i := range rand.Perm(len(pairs)) {
			p, s := pairs[i], timedSlice{before: last}
			p.daemon.resume()
			if s.time, err = p.time(length); err != nil {
				return err
			}
			p.daemon.pause()
			if s.after, err = floor.time(floorLength); err != nil {
				return err
			}
			timed[i], last = append(timed[i], s), s.after
		}
	}
	for i, p := range pairs {
		p.row.Slices, p.row.Bands = len(timed[i]), bands(timed[i])
	}
	return floor.stop()
}

// bands sums up the slices whose two floors agree.
func bands(timed []timedSlice) map[string]results.Figure {
	floors, times := map[string][]float64{}, map[string][]float64{}
	for _, s := range timed {
		if results.Alike(s.before, s.after) {
			floor := (s.before + s.after) / 2
			band := results.Band(floor)
			floors[band], times[band] = append(floors[band], floor), append(times[band], s.time)
		}
	}
	figures := map[string]results.Figure{}
	for band := range floors {
		if n := len(floors[band]); n >= minSlices {
			figures[band] = results.Figure{Slices: n, Floor: median(floors[band]), Time: median(times[band])}
		}
	}
	return figures
}

func median(values []float64) float64 { return rounded(results.Quantile(values, 0.5)) }

// rounded keeps the file readable.
func rounded(value float64) float64 { return math.Round(value*1e4) / 1e4 }
