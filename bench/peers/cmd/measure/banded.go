package main

import (
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

const (
	floorLength = 300 * time.Microsecond // of a slice of the floor
	warmUpTime  = 100 * time.Millisecond // for a subject without a JIT
)

// measureBanded runs the pairs one at a time, each slice between two timings of the floor.
// Subjects with a JIT are launched afresh for each equal part of the phase.
func (r *runner) measureBanded(pairs []*pair, phase phase) error {
	floor := &pair{subject: floorSubject, row: &results.Row{Work: results.Poll, Bytes: results.Small}}
	if err := r.startPair(floor); err != nil {
		return err
	}
	if err := floor.warmUp(0, floorLength); err != nil {
		return err
	}
	if err := r.warmUp(pairs, phase.slice); err != nil {
		return err
	}
	jitted := slices.DeleteFunc(slices.Clone(pairs), func(p *pair) bool { return !p.subject.jit })
	for part := range r.launches {
		if part > 0 {
			if err := r.relaunch(jitted, phase); err != nil {
				return err
			}
		}
		if err := alternate(pairs, floor, phase.total/time.Duration(r.launches), phase.slice); err != nil {
			return err
		}
	}
	for _, p := range pairs {
		p.row.Slices = len(p.timed)
		p.row.Bands = bands(p.timed)
	}
	return floor.stop()
}

func (r *runner) warmUp(pairs []*pair, length time.Duration) error {
	for _, p := range pairs {
		duration := warmUpTime
		if p.subject.jit {
			duration = r.jitWarmUp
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
func (r *runner) relaunch(pairs []*pair, phase phase) error {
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
	if err := r.launch(pairs, phase.works[0]); err != nil {
		return err
	}
	return r.warmUp(pairs, phase.slice)
}

// alternate times slices of the pairs for the total time, with the floor between them.
func alternate(pairs []*pair, floor *pair, total, length time.Duration) error {
	lastFloor, err := floor.timeSlice(floorLength)
	if err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < total; {
		// A fixed order would let a subject that sleeps always decide the next one's floor.
		for _, i := range rand.Perm(len(pairs)) {
			p := pairs[i]
			s := timedSlice{before: lastFloor, launch: p.launch}
			p.daemon.resume()
			s.time, err = p.timeSlice(length)
			if err != nil {
				return err
			}
			p.daemon.pause()
			s.after, err = floor.timeSlice(floorLength)
			if err != nil {
				return err
			}
			p.timed = append(p.timed, s)
			lastFloor = s.after
		}
	}
	return nil
}
