package main

import (
	"cmp"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
)

// comparison names one of samepage's rows, and the subjects to set it beside.
type comparison struct {
	title      string
	work, ours string
	theirWork  string // if it differs from work
	others     []string
}

var comparisons = []comparison{
	{title: "64 B one way, polling", work: results.Poll, ours: results.Exclusive,
		others: []string{results.Aeron, results.Iceoryx2, results.Iceoryx}},
	{title: "64 B one way, blocking, back to back", work: results.Block, ours: results.Exclusive,
		others: []string{results.Aeron, results.Iceoryx2, results.Socket}},
	{title: "64 B stream, single calls", work: results.Stream, ours: results.Exclusive,
		others: []string{results.Aeron, results.Iceoryx2, results.Zenoh}},
	// Aeron has no batches and no keys, so its plain streams stand in for them.
	{title: "64 B stream, batches of 64 against single calls", work: results.Batch, ours: results.Exclusive,
		theirWork: results.Stream, others: []string{results.Aeron}},
	{title: "Stream of mixed sizes", work: results.Mixed, ours: results.Exclusive,
		others: []string{results.Aeron, results.Iceoryx2}},
	{title: "Stream of mixed sizes, 5,000 keys against none", work: results.Keyed, ours: results.Exclusive,
		theirWork: results.Mixed, others: []string{results.Aeron}},
	{title: "From C, 64 B one way, polling", work: results.Poll, ours: results.C,
		others: []string{results.Iceoryx2, results.Iceoryx}},
	{title: "From Python, 64 B one way, polling", work: results.Poll, ours: results.Python,
		others: []string{results.Iceoryx2Python}},
}

// comparisonTable has a line for each comparison that the run has figures for,
// taken in the first of the preferred bands that allows it.
func (r run) comparisonTable() table {
	t := table{{"work", "samepage", "other", "its figure", "samepage is", "floor"}}
	for _, c := range comparisons {
		for _, other := range c.others {
			if line := r.compare(c, other); line != nil {
				t = append(t, line)
			}
		}
	}
	return t
}

// compare returns one line of the comparison table, or nil if no band has both figures.
func (r run) compare(c comparison, other string) []string {
	bytes := results.Small
	if c.work == results.Mixed || c.work == results.Keyed {
		bytes = traffic.MaxBytes
	}
	format := rate
	if c.work == results.Poll || c.work == results.Block {
		format = duration
	}
	ourRow := r.row(c.work, c.ours, bytes, 0)
	theirRow := r.row(cmp.Or(c.theirWork, c.work), other, bytes, 0)
	for _, band := range preferredBands {
		if ours, theirs, ok := alikeFigures(band, ourRow, theirRow); ok {
			return []string{
				c.title, format(ours.Time), other, format(theirs.Time), relativeSpeed(ours.Time, theirs.Time), duration(ours.Floor),
			}
		}
	}
	return nil
}

// frameTable has the time to write a 1080p frame and hand it over, for each
// Python subject. That time is thousands of floors, so bands are ignored.
func (r run) frameTable() table {
	t := table{{"subject", "one way", "samepage is"}}
	ours, haveOurs := bestSampledTime(r.row(results.Block, results.Python, results.Frame, 0))
	for _, subject := range []string{results.Python, results.Iceoryx2Python, results.Queue} {
		time, ok := bestSampledTime(r.row(results.Block, subject, results.Frame, 0))
		switch {
		case !ok:
			continue
		case haveOurs && subject != results.Python:
			t = append(t, []string{subject, duration(time), relativeSpeed(ours, time)})
		default:
			t = append(t, []string{subject, duration(time), ""})
		}
	}
	return t
}

// bestSampledTime returns a row's time in the band that has the most slices.
func bestSampledTime(row results.Row) (ns float64, ok bool) {
	var best results.Figure
	for _, band := range preferredBands {
		if figure := row.Bands[band]; figure.Slices > best.Slices {
			best = figure
		}
	}
	return best.Time, best.Slices > 0
}

// relativeSpeed says how much faster or slower our time is than theirs.
func relativeSpeed(ours, theirs float64) string {
	if ours > theirs {
		return factor(ours/theirs) + " slower"
	}
	return factor(theirs/ours) + " faster"
}
