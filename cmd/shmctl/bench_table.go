package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/internal/bench"
)

// benchTables gives each kind of row its columns.
var benchTables = []struct {
	kind   bench.Kind
	header []any
	cells  func(bench.Row, bench.Figures) []any
}{
	{bench.Latency, []any{"one way", "mean", "x floor", "p50", "p99", "p99.9"},
		func(row bench.Row, f bench.Figures) []any {
			return []any{row.Name, nanos(f.Mean), figure(f.Ratio), nanos(f.P50), nanos(f.P99), nanos(f.P999)}
		}},
	{bench.Throughput, []any{"lossless, 64 B", "each", "x floor", "M msg/s", "", ""},
		func(row bench.Row, f bench.Figures) []any {
			return []any{row.Name, nanos(f.Mean), figure(f.Ratio), figure(f.PerSecond / 1e6), "", ""}
		}},
	{bench.Paced, []any{"one way, 64 B", "mean", "recv CPU", "p50", "p99", "p99.9"},
		func(row bench.Row, f bench.Figures) []any {
			return []any{row.Name, nanos(f.Mean), figure(row.CPUPercent) + "%", nanos(f.P50), nanos(f.P99), nanos(f.P999)}
		}},
}

func formatBenchReport(report bench.Report) []byte {
	var out bytes.Buffer
	cpus := fmt.Sprintf("CPUs %d and %d", report.CPUs[0], report.CPUs[1])
	if report.CPUs[0] == report.CPUs[1] {
		cpus = fmt.Sprintf("CPU %d", report.CPUs[0])
	}
	fmt.Fprintf(&out, "Two processes on %s, %s, %.1f s\n", cpus, report.Go, report.Seconds)

	for _, band := range report.Bands {
		title := fmt.Sprintf("Floor %s (band: %s; 80%% of slices from %s to %s)",
			nanos(band.Floor), band.Name, nanos(band.FloorP10), nanos(band.FloorP90))
		writeBenchSection(&out, title, report.Rows, func(row bench.Row) (bench.Figures, bool) {
			figures, ok := row.Bands[band.Name]
			return figures, ok
		})
	}
	writeBenchSection(&out, "All slices of the rows that have too few with a steady floor", report.Rows,
		func(row bench.Row) (bench.Figures, bool) {
			return row.All, row.Kind != bench.Paced && len(row.Bands) == 0
		})
	writeBenchSection(&out, "Paced at 1 kHz, from the time each message was due", report.Rows,
		func(row bench.Row) (bench.Figures, bool) { return row.All, row.Kind == bench.Paced })

	out.WriteString("\n")
	for _, skipped := range report.Skipped {
		fmt.Fprintf(&out, "Left out: %s.\nReason: %s.\n\n", rowFamilies(skipped.Names), skipped.Reason)
	}
	out.WriteString(`Means come from slices timed only at their ends, and "x floor" is the median of
those slices' ratios. Percentiles come from slices that read the clock every
round trip; "-" means too few samples. "allocs" is per message, both sides.
`)
	return out.Bytes()
}

// writeBenchSection writes the rows that pick has figures for, if any, in a table for each kind.
func writeBenchSection(out *bytes.Buffer, title string, rows []bench.Row, pick func(bench.Row) (bench.Figures, bool)) {
	var section bytes.Buffer
	writeLine := func(cells []any, allocs, slices any) {
		fmt.Fprintf(&section, " %-24s %7s %8s %7s %7s %7s", cells...)
		fmt.Fprintf(&section, " %6v %6v\n", allocs, slices)
	}
	for _, table := range benchTables {
		headed := false
		for _, row := range rows {
			figures, ok := pick(row)
			if !ok || row.Kind != table.kind {
				continue
			}
			if !headed {
				section.WriteString("\n")
				writeLine(table.header, "allocs", "slices")
				headed = true
			}
			writeLine(table.cells(row, figures), allocsPerMessage(row.AllocsPerMessage), figures.Slices)
		}
	}
	if section.Len() > 0 {
		fmt.Fprintf(out, "\n%s\n%s", title, &section)
	}
}

// rowFamilies lists the first parts of names, such as "floor, poll".
func rowFamilies(names []string) string {
	var families []string
	for _, name := range names {
		family, _, _ := strings.Cut(name, "/")
		families = append(families, family)
	}
	return strings.Join(slices.Compact(families), ", ")
}

// figure gives three significant digits, or a dash for a figure that is absent.
func figure(x float64) string {
	switch {
	case x == 0:
		return "-"
	case x < 9.995:
		return fmt.Sprintf("%.2f", x)
	case x < 99.95:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.0f", x)
}

func nanos(ns float64) string {
	switch {
	case ns == 0:
		return figure(ns)
	case ns < 999.5:
		return figure(ns) + " ns"
	case ns < 999.5e3:
		return figure(ns/1e3) + " µs"
	}
	return figure(ns/1e6) + " ms"
}

// allocsPerMessage keeps "0" for none at all.
func allocsPerMessage(n float64) string {
	switch {
	case n == 0:
		return "0"
	case n < 0.001:
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", n)
}
