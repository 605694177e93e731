package main

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

const (
	floorLength = 300 * time.Microsecond
	// minSlices is how many a row needs in a band to be reported there.
	minSlices = 5

	warmUp = 100 * time.Millisecond
)

// timedSlice is a subject's time, with the floor just before and just after.
type timedSlice struct {
	before, time, after float64
	launch              int
}

// sliced runs the pairs in turn, each slice between two timings of the floor.
// Subjects with a JIT are launched afresh for each equal part of the phase.
func (c *conductor) sliced(pairs []*pair, phase phase) error {
	floor := &pair{subject: floorSubject, row: &results.Row{Work: results.Poll, Bytes: results.Small}}
	if err := c.start(floor); err != nil {
		return err
	}
	if err := floor.warmUp(0, floorLength); err != nil {
		return err
	}
	if err := c.warmUp(pairs, phase.slice); err != nil {
		return err
	}
	jitted := slices.DeleteFunc(slices.Clone(pairs), func(p *pair) bool { return !p.subject.jit })
	for part := range c.launches {
		if part > 0 {
			if err := c.relaunch(jitted, phase); err != nil {
				return err
			}
		}
		if err := alternate(pairs, floor, phase.total/time.Duration(c.launches), phase.slice); err != nil {
			return err
		}
	}
	for _, p := range pairs {
		p.row.Slices, p.row.Bands = len(p.timed), bands(p.timed)
	}
	return floor.stop()
}

func (c *conductor) warmUp(pairs []*pair, length time.Duration) error {
	for _, p := range pairs {
		duration := warmUp
		if p.subject.jit {
			duration = c.jitWarmUp
		}
		p.daemon.resume()
		if err := p.warmUp(duration, length); err != nil {
			return err
		}
		p.daemon.pause()
	}
	return nil
}

// relaunch replaces the pairs' processes and daemons with new ones, warmed up.
func (c *conductor) relaunch(pairs []*pair, phase phase) error {
	if err := stopPairs(pairs); err != nil {
		return err
	}
	stopDaemons(pairs)
	for _, p := range pairs {
		p.launch++
		// An embedded media driver leaves its terms there.
		if err := os.RemoveAll(p.dir); err != nil {
			return err
		}
	}
	if err := c.launch(pairs, phase.works[0]); err != nil {
		return err
	}
	return c.warmUp(pairs, phase.slice)
}

// alternate adds to each pair's timed slices.
func alternate(pairs []*pair, floor *pair, total, length time.Duration) error {
	last, err := floor.time(floorLength)
	if err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < total; {
		// A fixed order would let a subject that sleeps always decide the next one's floor.
		for _, i := range rand.Perm(len(pairs)) {
			p := pairs[i]
			s := timedSlice{before: last, launch: p.launch}
			p.daemon.resume()
			if s.time, err = p.time(length); err != nil {
				return err
			}
			p.daemon.pause()
			if s.after, err = floor.time(floorLength); err != nil {
				return err
			}
			p.timed, last = append(p.timed, s), s.after
		}
	}
	return nil
}

// bands sums up the slices whose two floors agree.
func bands(timed []timedSlice) map[string]results.Figure {
	steady := map[string][]timedSlice{}
	for _, s := range timed {
		if results.Alike(s.before, s.after) {
			band := results.Band(s.floor())
			steady[band] = append(steady[band], s)
		}
	}
	figures := map[string]results.Figure{}
	for band, inBand := range steady {
		if len(inBand) >= minSlices {
			figures[band] = summary(inBand)
		}
	}
	return figures
}

func (s timedSlice) floor() float64 { return (s.before + s.after) / 2 }

// summary gives each launch the same weight, however many slices it has.
func summary(timed []timedSlice) results.Figure {
	var floors, medians []float64
	launches := map[int][]float64{}
	for _, s := range timed {
		floors = append(floors, s.floor())
		launches[s.launch] = append(launches[s.launch], s.time)
	}
	for _, times := range launches {
		medians = append(medians, median(times))
	}
	figure := results.Figure{Slices: len(timed), Floor: median(floors), Time: median(medians)}
	if len(medians) > 1 {
		figure.Launches, figure.Fastest, figure.Slowest = len(medians), slices.Min(medians), slices.Max(medians)
	}
	return figure
}

func median(values []float64) float64 { return rounded(results.Quantile(values, 0.5)) }

// rounded keeps the file readable.
func rounded(value float64) float64 { return math.Round(value*1e4) / 1e4 }
