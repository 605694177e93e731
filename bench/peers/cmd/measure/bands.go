package main

import (
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// minSlices is how many slices a row needs in a band to be reported there.
const minSlices = 5

// timedSlice is a subject's time, with the floor just before and just after.
type timedSlice struct {
	before, time, after float64
	launch              int // the pair's, at the time
}

// bands returns a figure for each band, from the slices whose two floors agree.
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
			figures[band] = summarize(inBand)
		}
	}
	return figures
}

func (s timedSlice) floor() float64 { return (s.before + s.after) / 2 }

// summarize returns the medians of one band's slices. It gives each launch the same
// weight, however many slices it has.
func summarize(timed []timedSlice) results.Figure {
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
		figure.Launches = len(medians)
		figure.Fastest = slices.Min(medians)
		figure.Slowest = slices.Max(medians)
	}
	return figure
}

func median(values []float64) float64 { return rounded(results.Quantile(values, 0.5)) }

// rounded keeps four decimals, so that the file stays readable.
func rounded(value float64) float64 { return math.Round(value*1e4) / 1e4 }
