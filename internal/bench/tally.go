package bench

import (
	"math"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	// alike is the most that the floors around a slice may differ, as a factor.
	alike = 1.15
	// minSlices is how many a row needs in a band to be reported there.
	minSlices = 5
	// longest is where the histograms end. Longer times are counted as that.
	longest = int64(10 * time.Second)
)

var bands = [...]struct {
	name  string
	below float64
}{{"under 50 ns", 50}, {"50 to 100 ns", 100}, {"over 100 ns", math.Inf(1)}}

// tally sorts slices by subject and band, and sums them up.
type tally struct{ rows []rowTally }

type rowTally struct {
	subject
	all              group
	bands            [len(bands)]group
	messages, allocs uint64
	cpu              time.Duration
}

// group is slices of one subject. Those that time each message go only into
// the histogram, unless they are paced.
type group struct {
	slices         int
	messages       int
	elapsed        time.Duration
	floors, ratios []float64
	histogram      *hdrhistogram.Histogram
}

// newTally makes the histograms now, so that no collection starts during a run.
func newTally(subjects []subject) *tally {
	t := &tally{}
	for _, subject := range subjects {
		if subject.name == floorSubject.name {
			continue
		}
		row := rowTally{subject: subject}
		row.all.histogram = hdrhistogram.New(1, longest, 3)
		for i := range row.bands {
			row.bands[i].histogram = hdrhistogram.New(1, longest, 3)
		}
		t.rows = append(t.rows, row)
	}
	return t
}

// legs returns how many messages one turn of a loop moves.
func (k Kind) legs() int {
	if k == Latency {
		return 2
	}
	return 1
}

func (t *tally) add(index int, s slice) {
	row := &t.rows[index]
	row.messages += uint64((s.count + leadIn(s.count)) * row.kind.legs())
	row.allocs += s.allocs
	row.cpu += s.cpu
	row.all.add(row.kind, s, 0)

	low, high := min(s.floorBefore, s.floorAfter), max(s.floorBefore, s.floorAfter)
	if row.kind == Paced || low == 0 || high > alike*low {
		return
	}
	floor := (low + high) / 2
	for i, band := range bands {
		if floor < band.below {
			row.bands[i].add(row.kind, s, floor)
			return
		}
	}
}

func (g *group) add(kind Kind, s slice, floor float64) {
	for _, ns := range s.times {
		_ = g.histogram.RecordValue(min(ns, longest)) // in range, so it cannot fail
	}
	if s.times != nil && kind != Paced {
		return
	}
	messages := s.count * kind.legs()
	g.slices++
	g.messages += messages
	g.elapsed += s.elapsed
	if floor > 0 {
		g.floors = append(g.floors, floor)
		g.ratios = append(g.ratios, float64(s.elapsed)/float64(messages)/floor)
	}
}

func (t *tally) report() Report {
	report := Report{Bands: []Band{}, Rows: []Row{}}
	var floors [len(bands)][]float64
	for _, tallied := range t.rows {
		row := Row{
			Name: tallied.name, Kind: tallied.kind, Bytes: tallied.bytes,
			AllocsPerMessage: float64(tallied.allocs) / float64(tallied.messages),
			All:              tallied.all.figures(tallied.kind),
			Bands:            map[string]Figures{},
		}
		row.CPUPercent = 100 * float64(tallied.cpu) / float64(tallied.all.elapsed)
		for i, group := range tallied.bands {
			if group.slices >= minSlices {
				row.Bands[bands[i].name] = group.figures(tallied.kind)
				floors[i] = append(floors[i], group.floors...)
			}
		}
		report.Rows = append(report.Rows, row)
	}
	for i, floors := range floors {
		if len(floors) > 0 {
			report.Bands = append(report.Bands, Band{
				Name: bands[i].name, Slices: len(floors),
				Floor: quantile(floors, 0.5), FloorP10: quantile(floors, 0.1), FloorP90: quantile(floors, 0.9),
			})
		}
	}
	return report
}

func (g *group) figures(kind Kind) Figures {
	// Too few samples would pass off their maximum as a percentile.
	percentile := func(p float64, needs int64) float64 {
		if g.histogram.TotalCount() < needs {
			return 0
		}
		return float64(g.histogram.ValueAtPercentile(p)) / float64(kind.legs())
	}
	f := Figures{
		Slices: g.slices, Messages: g.messages, Samples: g.histogram.TotalCount(),
		Mean:  float64(g.elapsed) / float64(g.messages),
		Floor: quantile(g.floors, 0.5), Ratio: quantile(g.ratios, 0.5),
		P50: percentile(50, 1), P99: percentile(99, 100), P999: percentile(99.9, 1000),
	}
	switch kind {
	case Throughput:
		f.PerSecond = 1e9 / f.Mean
	case Paced:
		f.Mean = g.histogram.Mean()
	}
	return f
}

// quantile sorts values. It returns 0 if there are none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}
