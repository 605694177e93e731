package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
)

// data is a run, with ways to look things up in it.
type data struct{ results.Results }

// preferred is the order in which bands are tried, where only one can be used.
var preferred = []string{results.Bands[1], results.Bands[0], results.Bands[2]}

// row returns the zero Row if there is none.
func (d data) row(work, subject string, bytes, subscribers int) results.Row {
	for _, r := range d.Rows {
		if r.Work == work && r.Subject == subject && r.Bytes == bytes && r.Subscribers == subscribers {
			return r
		}
	}
	return results.Row{}
}

func (d data) small(work, subject string) results.Row { return d.row(work, subject, results.Small, 0) }

// varied returns a mixed or keyed row.
func (d data) varied(work, subject string) results.Row {
	return d.row(work, subject, traffic.MaxBytes, 0)
}

func (d data) rows(works ...string) []results.Row {
	return slices.DeleteFunc(slices.Clone(d.Rows), func(r results.Row) bool { return !slices.Contains(works, r.Work) })
}

// timesIn returns the rows' times in a band, if all have one and their floors are alike.
func timesIn(band string, rows ...results.Row) (times []float64, ok bool) {
	var floors []float64
	for _, r := range rows {
		figure, found := r.Bands[band]
		if !found {
			return nil, false
		}
		times, floors = append(times, figure.Time), append(floors, figure.Floor)
	}
	return times, results.Alike(slices.Min(floors), slices.Max(floors))
}

// perSubscriber returns the slope of a round trip's time between two numbers of subscribers.
func (d data) perSubscriber(band string, bytes, few, many int) (float64, bool) {
	times, ok := timesIn(band, d.row(results.Fanout, results.Default, bytes, few), d.row(results.Fanout, results.Default, bytes, many))
	if !ok {
		return 0, false
	}
	return (times[1] - times[0]) / float64(many-few), true
}

// digits formats a value to three significant digits, with no exponent.
func digits(value float64) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))), 64)
}

func duration(ns float64) string {
	switch {
	case ns >= 1e6:
		return digits(ns/1e6) + " ms"
	case ns >= 1e3:
		return digits(ns/1e3) + " µs"
	}
	return digits(ns) + " ns"
}

func rate(nsPerMessage float64) string { return digits(1e3/nsPerMessage) + " M/s" }
func percent(value float64) string     { return fmt.Sprintf("%.3f%%", value) }
func factor(value float64) string      { return digits(value) + "×" }
func mebibytes(bytes float64) string   { return fmt.Sprintf("%.2f MiB", bytes/(1<<20)) }

func size(bytes int) string {
	if bytes == results.Frame {
		return "1080p RGB"
	}
	if bytes >= 1<<20 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d B", bytes)
}
