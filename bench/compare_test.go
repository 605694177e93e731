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
	for {
		if elapsed := w.nanosEach(n) * float64(n); elapsed >= float64(time.Millisecond) {
			return n
		}
		n *= 2
	}
}

// compare times subject and baseline in alternating slices. Each round of b.Loop
// is a pair of slices, so that is what the count of iterations means.
func compare(b *testing.B, subject, baseline work) {
	subjectOps := subject.perSlice()
	baselineOps := baseline.perSlice()
	var subjects, baselines, ratios []float64
	for b.Loop() {
		s := subject.nanosEach(subjectOps)
		base := baseline.nanosEach(baselineOps)
		subjects = append(subjects, s)
		baselines = append(baselines, base)
		ratios = append(ratios, s/base)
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
