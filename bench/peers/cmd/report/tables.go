package main

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// tooFewSlices stands in for a figure that the run could not give in a band.
const tooFewSlices = "too few slices"

// table is a header and then rows.
type table [][]string

func (t table) empty() bool { return len(t) < 2 }

// markdown returns the table for the page.
func (t table) markdown() string {
	if t.empty() {
		return "This run has no such figures.\n"
	}
	var text strings.Builder
	for i, cells := range t {
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
		}
	}
	return text.String()
}

// aligned returns the table in padded columns, for a terminal.
func (t table) aligned() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, cells := range t {
		_, _ = fmt.Fprintln(columns, "\t"+strings.Join(cells, "\t")) // a Builder cannot fail
	}
	_ = columns.Flush()
	return text.String()
}

// section is a table of figures, with its marker on the page and its title in a terminal.
type section struct {
	marker, title string
	table         table
}

func (r run) sections() []section {
	return []section{
		{"polling", "Polling, one way", tableByBand(r.rows(results.Poll), duration)},
		{"throughput", "Lossless throughput", tableByBand(r.rows(results.Stream, results.Batch), rate)},
		{"mixed", "Mixed sizes and keys", tableByBand(r.rows(results.Mixed, results.Keyed), rate)},
		{"blocking", "Blocking, back to back", tableByBand(r.rows(results.Block), duration)},
		{"paced", "Blocking at 1 kHz", r.pacedTable(results.Paced)},
		{"paced20k", "Blocking at 20 kHz", r.pacedTable(results.Paced20k)},
		{"idle", "An idle pair", r.idleTable()},
		{"start", "Process start to first message", r.startTable()},
		{"fanout", "Each extra subscriber", r.fanoutTable()},
		{"frames", "1080p frames from Python, written whole", r.frameTable()},
		{"comparisons", "Side by side", r.comparisonTable()},
	}
}

// pageText returns the Markdown for each of the page's markers.
func (r run) pageText() map[string]string {
	text := map[string]string{
		"machine": fmt.Sprintf("Measured on %s with `make bench-peers`: %s, pinned to CPUs %d and %d. "+
			"The run took %d s, and the load average before it was %s.\n",
			r.Date, r.Machine, r.CPUs[0], r.CPUs[1], r.Seconds, r.Load),
		"subjects": r.subjectTable().markdown(),
	}
	for _, s := range r.sections() {
		text[s.marker] = s.table.markdown()
	}
	return text
}

// terminalText returns the tables that the run has figures for.
func (r run) terminalText() string {
	var text strings.Builder
	for _, s := range r.sections() {
		if !s.table.empty() {
			text.WriteString("\n" + s.title + "\n" + s.table.aligned())
		}
	}
	return text.String()
}

func (r run) subjectTable() table {
	t := table{{"subject", "version", "settings"}}
	for _, s := range r.Subjects {
		version := cmp.Or(s.Version, "not run")
		if s.Absent != "" {
			version = "absent: " + s.Absent
		}
		t = append(t, []string{s.Name, version, s.Settings})
	}
	return t
}

func (r run) pacedTable(work string) table {
	t := table{{"subject", "p50", "p99", "receiver's CPU"}}
	for _, row := range r.rows(work) {
		t = append(t, []string{row.Subject, duration(row.P50), duration(row.P99), digits(row.CPUPercent) + "%"})
	}
	return t
}

func (r run) idleTable() table {
	t := table{{"subject", "CPU", "shared memory"}}
	for _, row := range r.rows(results.Idle) {
		t = append(t, []string{row.Subject, percent(row.CPUPercent), mebibytes(row.SharedBytes)})
	}
	return t
}

func (r run) startTable() table {
	t := table{{"subject", "median", "starts"}}
	for _, row := range r.rows(results.Start) {
		t = append(t, []string{row.Subject, duration(row.P50), fmt.Sprint(row.Slices)})
	}
	return t
}

// tableByBand returns a table with a line for each row and a column for each band.
func tableByBand(rows []results.Row, format func(ns float64) string) table {
	bands, floors := medianFloors(rows)
	header := []string{"subject"}
	for _, band := range bands {
		header = append(header, "floor "+duration(floors[band]))
	}
	t := table{header}
	for _, row := range rows {
		cells := []string{label(row)}
		for _, band := range bands {
			cell := tooFewSlices
			if figure, found := row.Bands[band]; found {
				cell = figureCell(figure, floors[band], format)
			}
			cells = append(cells, cell)
		}
		t = append(t, cells)
	}
	return t
}

// figureCell formats a figure. It adds the range if there were several launches,
// and the figure's own floor if that is unlike its column's.
func figureCell(figure results.Figure, columnFloor float64, format func(ns float64) string) string {
	cell := format(figure.Time)
	if figure.Launches > 1 {
		cell += fmt.Sprintf(" (%d launches, %s to %s)", figure.Launches, format(figure.Slowest), format(figure.Fastest))
	}
	if !results.Alike(figure.Floor, columnFloor) {
		cell += " (floor " + duration(figure.Floor) + ")"
	}
	return cell
}

// fanoutTable has what each extra subscriber adds to a round trip, by payload size and band.
func (r run) fanoutTable() table {
	rows := r.rows(results.Fanout)
	if len(rows) == 0 {
		return nil
	}
	bands, floors := medianFloors(rows)
	header := []string{"payload", "subscribers"}
	for _, band := range bands {
		header = append(header, "each, floor "+duration(floors[band]))
	}
	t := table{header}
	for _, step := range []struct{ few, many int }{{1, 8}, {8, 32}} {
		for _, bytes := range []int{results.Small, results.Large} {
			cells := []string{size(bytes), fmt.Sprintf("from %d to %d", step.few, step.many)}
			for _, band := range bands {
				cell := tooFewSlices
				if cost, ok := r.costPerSubscriber(band, bytes, step.few, step.many); ok {
					cell = duration(cost)
				}
				cells = append(cells, cell)
			}
			t = append(t, cells)
		}
	}
	return t
}
