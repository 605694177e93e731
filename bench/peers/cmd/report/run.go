package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// run is the results of one run of the benchmarks, with ways to look them up.
type run struct{ results.Results }

// preferredBands is the order in which bands are tried where only one can be
// shown: the middle floors, then the low ones, then the high ones.
var preferredBands = []string{results.Bands[1], results.Bands[0], results.Bands[2]}

func load(path string) (run, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return run{}, err
	}
	var r run
	if err := json.Unmarshal(text, &r.Results); err != nil {
		return run{}, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// row returns a subject's row for a kind of work and a payload size, or the zero
// Row if the run has none. Only fan-out rows have a number of subscribers.
func (r run) row(work, subject string, bytes, subscribers int) results.Row {
	for _, row := range r.Rows {
		if row.Work == work && row.Subject == subject && row.Bytes == bytes && row.Subscribers == subscribers {
			return row
		}
	}
	return results.Row{}
}

// rows returns the rows of some kinds of work. It leaves out those of 1080p
// frames, which are written whole and so cannot stand beside the others.
func (r run) rows(works ...string) []results.Row {
	return filter(r.Rows, func(row results.Row) bool {
		return slices.Contains(works, row.Work) && row.Bytes != results.Frame
	})
}

func filter(rows []results.Row, keep func(results.Row) bool) []results.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row results.Row) bool { return !keep(row) })
}

// alikeFigures returns two rows' figures in a band, if both have one and their
// floors are close enough for them to be compared.
func alikeFigures(band string, a, b results.Row) (ofA, ofB results.Figure, ok bool) {
	ofA, hasA := a.Bands[band]
	ofB, hasB := b.Bands[band]
	return ofA, ofB, hasA && hasB && results.Alike(ofA.Floor, ofB.Floor)
}

// costPerSubscriber returns what each subscriber between few and many adds to a round trip.
func (r run) costPerSubscriber(band string, bytes, few, many int) (ns float64, ok bool) {
	withFew, withMany, ok := alikeFigures(band,
		r.row(results.Fanout, results.Default, bytes, few),
		r.row(results.Fanout, results.Default, bytes, many))
	return (withMany.Time - withFew.Time) / float64(many-few), ok
}

// medianFloors returns the bands that any of the rows has, and the median floor of each.
func medianFloors(rows []results.Row) (bands []string, floors map[string]float64) {
	floors = map[string]float64{}
	for _, band := range results.Bands {
		var inBand []float64
		for _, row := range rows {
			if figure, found := row.Bands[band]; found {
				inBand = append(inBand, figure.Floor)
			}
		}
		if len(inBand) > 0 {
			bands = append(bands, band)
			floors[band] = results.Quantile(inBand, 0.5)
		}
	}
	return bands, floors
}
