package main

import (
	"errors"
	"log"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// phase is works whose rows are compared, and so run side by side.
type phase struct {
	works []string
	total time.Duration // for measuring, which its rows share
	slice time.Duration // how long a pair runs at a time, for works that have bands
}

var phases = []phase{
	{works: []string{results.Poll}, total: 24 * time.Second, slice: 2 * time.Millisecond},
	{works: []string{results.Stream, results.Mixed, results.Keyed, results.Batch}, total: 40 * time.Second, slice: 5 * time.Millisecond},
	{works: []string{results.Fanout}, total: 5 * time.Second, slice: 2 * time.Millisecond},
	{works: []string{results.Block}, total: 12 * time.Second, slice: 2 * time.Millisecond},
	{works: []string{results.Paced}, total: 18 * time.Second},
	{works: []string{results.Paced20k}, total: 10 * time.Second},
	{works: []string{results.Idle}, total: 4 * time.Second},
	{works: []string{results.Start}, total: 12 * time.Second},
}

// runPhase measures a phase's rows, and adds them to the results.
func (r *runner) runPhase(phase phase) error {
	pairs := r.pairsOf(phase)
	if len(pairs) == 0 {
		return nil
	}
	work := phase.works[0]
	log.Printf("%s: %d rows", work, len(pairs))
	defer stopDaemons(pairs)
	if err := r.launch(pairs, work); err != nil {
		return err
	}
	var err error
	switch work {
	case results.Paced, results.Paced20k:
		err = measurePaced(pairs, phase.total)
	case results.Idle:
		err = measureIdle(pairs, phase.total)
	case results.Start:
		err = r.measureStart(pairs, phase.total)
	default:
		err = r.measureBanded(pairs, phase)
	}
	if err != nil {
		return err
	}
	for _, p := range pairs {
		r.results.Rows = append(r.results.Rows, *p.row)
	}
	if work == results.Start {
		return nil // each of its pairs has stopped already
	}
	return stopPairs(pairs)
}

// pairsOf returns a pair, not yet started, for each of a phase's rows.
func (r *runner) pairsOf(phase phase) (pairs []*pair) {
	for _, work := range phase.works {
		for _, s := range r.built {
			if !s.runs(work, r.only) {
				continue
			}
			for _, row := range s.rows(work) {
				pairs = append(pairs, &pair{subject: s, row: &row})
			}
		}
	}
	return pairs
}

// launch starts the pairs of a phase whose first work is given, and one daemon for each
// subject that needs one. Pairs whose start is what is timed are left for later.
func (r *runner) launch(pairs []*pair, work string) error {
	daemons := map[*subject]*runningDaemon{}
	for _, p := range pairs {
		if daemons[p.subject] == nil {
			started, err := r.startDaemon(p.subject, work)
			if err != nil {
				return err
			}
			daemons[p.subject] = started
		}
		p.daemon = daemons[p.subject]
		if work != results.Start {
			p.daemon.resume()
			if err := r.startPair(p); err != nil {
				return err
			}
		}
		p.daemon.pause()
	}
	return nil
}

func stopPairs(pairs []*pair) (err error) {
	for _, p := range pairs {
		p.daemon.resume()
		err = errors.Join(err, p.stop())
	}
	return err
}

func stopDaemons(pairs []*pair) {
	for _, p := range pairs {
		p.daemon.stop()
	}
}
