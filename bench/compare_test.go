package bench

import (
	"slices"
	"testing"
	"time"
)

// work does n operations.
type work func(n int)

func (w work) nanosEach(n int) float64 {
	began := time.Now()
	w(n)
	return float64(time.Since(began)) / float64(n)
}

// perSlice warms w up, and returns how many operations take about a millisecond.
func (w work) perSlice() int {
	w(2) // the first message makes the link
	n := 1
	for w.nanosEach(n)*float64(n) < float64(time.Millisecond) {
		n *= 2
	}
	return n
}

// compare times subject and baseline in alternating slices. Each turn of b.Loop
// is a pair of slices, so that is what the count of iterations means.
func compare(b *testing.B, subject, baseline work) {
	subjectOps, baselineOps := subject.perSlice(), baseline.perSlice()
	var subjects, baselines, ratios []float64
	for b.Loop() {
		s, base := subject.nanosEach(subjectOps), baseline.nanosEach(baselineOps)
		subjects, baselines, ratios = append(subjects, s), append(baselines, base), append(ratios, s/base)
	}
	b.ReportMetric(median(subjects), "ns/op")
	b.ReportMetric(median(baselines), "base-ns/op")
	b.ReportMetric(median(ratios), "ratio")
	b.ReportMetric(testing.AllocsPerRun(1, func() { subject(subjectOps) })/float64(subjectOps), "allocs")
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
