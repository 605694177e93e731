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
	var c comparison
	for b.Loop() {
		c.add(subject.nanosEach(subjectOps), baseline.nanosEach(baselineOps))
	}
	c.report(b)
	b.ReportMetric(testing.AllocsPerRun(1, func() { subject(subjectOps) })/float64(subjectOps), "allocs")
}

// comparison collects the times of a subject and its baseline, a pair of slices at a time.
type comparison struct{ subjects, baselines, ratios []float64 }

func (c *comparison) add(subject, baseline float64) {
	c.subjects = append(c.subjects, subject)
	c.baselines = append(c.baselines, baseline)
	c.ratios = append(c.ratios, subject/baseline)
}

func (c *comparison) report(b *testing.B) {
	b.ReportMetric(median(c.subjects), "ns/op")
	b.ReportMetric(median(c.baselines), "base-ns/op")
	b.ReportMetric(median(c.ratios), "ratio")
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
