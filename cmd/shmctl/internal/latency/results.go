package latency

import (
	"math"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	// maxFloorRatio is the most that the floors around a slice may differ, as a factor,
	// for the slice to count towards a band.
	maxFloorRatio = 1.15
	// minBandSlices is how many slices a row needs in a band to be reported there.
	minBandSlices = 5
	// maxRecordedTime is where the histograms end. A longer time is counted as this one.
	maxRecordedTime = int64(10 * time.Second)
)

// bands are the ranges of floors whose slices are reported together.
var bands = [...]struct {
	name  string
	below float64 // in ns
}{
	{"under 50 ns", 50},
	{"50 to 100 ns", 100},
	{"over 100 ns", math.Inf(1)},
}

// results sorts slices by subject and by band, and sums them up.
type results struct{ rows []rowResults }

// rowResults are the results of one subject.
type rowResults struct {
	subject
	all    totals
	byBand [len(bands)]totals

	// These cover every slice, however it was timed.
	messages uint64 // with the lead-ins
	allocs   uint64
	cpu      time.Duration
}

// totals sum up some of the slices of one subject. A slice that timed each message goes
// only into the histogram, unless it is paced, since its clock reads would raise the mean.
type totals struct {
	slices    int
	messages  int
	elapsed   time.Duration
	floors    []float64 // of each slice
	ratios    []float64 // of each slice's mean to its floor
	histogram *hdrhistogram.Histogram
}

// newResults makes all the histograms at once, so that no garbage collection starts while
// slices are being timed.
func newResults(subjects []subject) *results {
	r := new(results)
	for _, s := range subjects {
		if s.isFloor() {
			continue
		}
		row := rowResults{subject: s, all: newTotals()}
		for i := range row.byBand {
			row.byBand[i] = newTotals()
		}
		r.rows = append(r.rows, row)
	}
	return r
}

func newTotals() totals {
	const significantDigits = 3
	return totals{histogram: hdrhistogram.New(1, maxRecordedTime, significantDigits)}
}

// add records a slice of the subject with this index.
func (r *results) add(index int, s slice) {
	row := &r.rows[index]
	row.messages += uint64((s.count + leadIn(s.count)) * row.kind.messagesPerIteration())
	row.allocs += s.allocs
	row.cpu += s.cpu
	row.all.add(row.kind, s, 0)

	low, high := min(s.floorBefore, s.floorAfter), max(s.floorBefore, s.floorAfter)
	if row.kind == Paced || low == 0 || high > maxFloorRatio*low {
		return
	}
	floor := (low + high) / 2
	for i, band := range bands {
		if floor < band.below {
			row.byBand[i].add(row.kind, s, floor)
			return
		}
	}
}

// add records a slice. floor is 0 if the totals are not those of a band.
func (t *totals) add(kind Kind, s slice, floor float64) {
	for _, ns := range s.times {
		_ = t.histogram.RecordValue(min(ns, maxRecordedTime)) // in range, so it cannot fail
	}
	if s.times != nil && kind != Paced {
		return
	}
	messages := s.count * kind.messagesPerIteration()
	t.slices++
	t.messages += messages
	t.elapsed += s.elapsed
	if floor > 0 {
		t.floors = append(t.floors, floor)
		t.ratios = append(t.ratios, float64(s.elapsed)/float64(messages)/floor)
	}
}

// report returns the rows and the bands. [Run] fills in the rest.
func (r *results) report() Report {
	report := Report{Bands: []Band{}, Rows: []Row{}} // so that JSON has [] and not null
	var floorsByBand [len(bands)][]float64
	for _, measured := range r.rows {
		row := Row{
			Name:             measured.name,
			Kind:             measured.kind,
			Bytes:            measured.bytes,
			AllocsPerMessage: float64(measured.allocs) / float64(measured.messages),
			CPUPercent:       100 * float64(measured.cpu) / float64(measured.all.elapsed),
			All:              measured.all.figures(measured.kind),
			Bands:            map[string]Figures{},
		}
		for i, inBand := range measured.byBand {
			if inBand.slices >= minBandSlices {
				row.Bands[bands[i].name] = inBand.figures(measured.kind)
				floorsByBand[i] = append(floorsByBand[i], inBand.floors...)
			}
		}
		report.Rows = append(report.Rows, row)
	}
	for i, floors := range floorsByBand {
		if len(floors) > 0 {
			report.Bands = append(report.Bands, Band{
				Name:     bands[i].name,
				Slices:   len(floors),
				Floor:    quantile(floors, 0.5),
				FloorP10: quantile(floors, 0.1),
				FloorP90: quantile(floors, 0.9),
			})
		}
	}
	return report
}

func (t *totals) figures(kind Kind) Figures {
	// With too few samples, a high percentile would only be their maximum.
	percentile := func(p float64, minSamples int64) float64 {
		if t.histogram.TotalCount() < minSamples {
			return 0
		}
		return float64(t.histogram.ValueAtPercentile(p)) / float64(kind.messagesPerIteration())
	}
	f := Figures{
		Slices:   t.slices,
		Messages: t.messages,
		Mean:     float64(t.elapsed) / float64(t.messages),
		Floor:    quantile(t.floors, 0.5),
		Ratio:    quantile(t.ratios, 0.5),
		Samples:  t.histogram.TotalCount(),
		P50:      percentile(50, 1),
		P99:      percentile(99, 100),
		P999:     percentile(99.9, 1000),
	}
	switch kind {
	case Throughput:
		f.PerSecond = 1e9 / f.Mean
	case Paced: // the elapsed time is mostly the pauses between messages
		f.Mean = t.histogram.Mean()
	}
	return f
}

// quantile returns the q-quantile of values, or 0 if there are none. It sorts them in place.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}
