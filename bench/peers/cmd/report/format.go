package main

import (
	"fmt"
	"math"
	"strconv"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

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
	if bytes >= 1<<20 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d B", bytes)
}

// label returns the name that tells a row from the others in its table or chart.
func label(row results.Row) string {
	switch {
	case row.Work == results.Mixed, row.Work == results.Keyed:
		return row.Subject + ", " + row.Work
	case row.Bytes != results.Small:
		return row.Subject + ", " + size(row.Bytes)
	case row.Work == results.Batch && row.Subject != results.BatchRing:
		return row.Subject + ", batches of 64"
	}
	return row.Subject
}
