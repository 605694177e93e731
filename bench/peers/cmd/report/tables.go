package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// table is a header and then rows.
type table [][]string

func (t table) String() string {
	var text strings.Builder
	for i, cells := range t {
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
		}
	}
	return text.String()
}

// sections returns the text for each marker.
func (d data) sections() map[string]string {
	subjects := table{{"subject", "version", "settings"}}
	for _, s := range d.Subjects {
		version := cmp.Or(s.Version, "not run")
		if s.Absent != "" {
			version = "absent: " + s.Absent
		}
		subjects = append(subjects, []string{s.Name, version, s.Settings})
	}
	return map[string]string{
		"machine": fmt.Sprintf("Measured on %s with `make bench-peers`: %s, pinned to CPUs %d and %d. The run took %d s, and the load average before it was %s.\n",
			d.Date, d.Machine, d.CPUs[0], d.CPUs[1], d.Seconds, d.Load),
		"targets":    targetTable(d.targets()).String(),
		"polling":    byBand(d.rows(results.Poll), duration).String(),
		"throughput": byBand(d.rows(results.Stream, results.Batch), rate).String(),
		"mixed":      byBand(d.rows(results.Mixed, results.Keyed), rate).String(),
		"blocking":   byBand(d.rows(results.Block), duration).String(),
		"paced":      d.paced(results.Paced).String(),
		"paced20k":   d.paced(results.Paced20k).String(),
		"idle":       d.idle().String(),
		"start":      d.start().String(),
		"fanout":     d.fanout().String(),
		"bindings":   d.bindings(),
		"subjects":   subjects.String(),
	}
}

func targetTable(targets []target) table {
	t := table{{"work", "target", "measured", "result", "at other floors"}}
	for _, target := range targets {
		t = append(t, append([]string{target.work, target.text}, target.cells()...))
	}
	return t
}

func (d data) paced(work string) table {
	t := table{{"subject", "p50", "p99", "receiver's CPU"}}
	for _, r := range d.rows(work) {
		t = append(t, []string{r.Subject, duration(r.P50), duration(r.P99), digits(r.CPUPercent) + "%"})
	}
	return t
}

func (d data) idle() table {
	t := table{{"subject", "CPU", "shared memory"}}
	for _, r := range d.rows(results.Idle) {
		t = append(t, []string{r.Subject, percent(r.CPUPercent), mebibytes(r.SharedBytes)})
	}
	return t
}

func (d data) start() table {
	t := table{{"subject", "median", "starts"}}
	for _, r := range d.rows(results.Start) {
		t = append(t, []string{r.Subject, duration(r.P50), fmt.Sprint(r.Slices)})
	}
	return t
}

// label tells a row from the others in its table or chart.
func label(r results.Row) string {
	switch {
	case r.Work == results.Mixed, r.Work == results.Keyed:
		return r.Subject + ", " + r.Work
	case r.Bytes != results.Small:
		return r.Subject + ", " + size(r.Bytes)
	case r.Work == results.Batch && r.Subject != results.BatchRing:
		return r.Subject + ", batches of 64"
	}
	return r.Subject
}

// floors returns the bands that any of the rows has, and the median floor of each.
func floors(rows []results.Row) (bands []string, floor map[string]float64) {
	floor = map[string]float64{}
	for _, band := range results.Bands {
		var all []float64
		for _, r := range rows {
			if figure, found := r.Bands[band]; found {
				all = append(all, figure.Floor)
			}
		}
		if len(all) > 0 {
			bands, floor[band] = append(bands, band), results.Quantile(all, 0.5)
		}
	}
	return bands, floor
}

// byBand has a column for each band. A figure whose floor is unlike its column's says so.
func byBand(rows []results.Row, format func(float64) string) table {
	bands, floor := floors(rows)
	t := table{{"subject"}}
	for _, band := range bands {
		t[0] = append(t[0], "floor "+duration(floor[band]))
	}
	for _, r := range rows {
		cells := []string{label(r)}
		for _, band := range bands {
			cell := "too few slices"
			if figure, found := r.Bands[band]; found {
				cell = format(figure.Time)
				if figure.Launches > 1 {
					cell += fmt.Sprintf(" (%d launches, %s to %s)", figure.Launches, format(figure.Slowest), format(figure.Fastest))
				}
				if !results.Alike(figure.Floor, floor[band]) {
					cell += " (floor " + duration(figure.Floor) + ")"
				}
			}
			cells = append(cells, cell)
		}
		t = append(t, cells)
	}
	return t
}

func (d data) fanout() table {
	bands, floor := floors(d.rows(results.Fanout))
	t := table{{"payload", "subscribers"}}
	for _, band := range bands {
		t[0] = append(t[0], "each, floor "+duration(floor[band]))
	}
	for _, step := range [][2]int{{1, 8}, {8, 32}} {
		for _, bytes := range []int{results.Small, results.Large} {
			cells := []string{size(bytes), fmt.Sprintf("from %d to %d", step[0], step[1])}
			for _, band := range bands {
				cell := "too few slices"
				if cost, ok := d.perSubscriber(band, bytes, step[0], step[1]); ok {
					cell = duration(cost)
				}
				cells = append(cells, cell)
			}
			t = append(t, cells)
		}
	}
	return t
}
