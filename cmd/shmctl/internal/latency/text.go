package latency

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

const legend = `Means come from slices timed only at their ends, and "x floor" is the median of
those slices' ratios. Percentiles come from slices that read the clock every
round trip; "-" means too few samples. "allocs" is per message, both sides.
`

// WriteText writes the report as tables that fit 80 columns. There is a section for each
// band of floors, one for the rows that are in no band, and one for the paced rows.
func (r Report) WriteText(page *render.Page) {
	cpus := fmt.Sprintf("CPUs %d and %d", r.CPUs[0], r.CPUs[1])
	if r.CPUs[0] == r.CPUs[1] {
		cpus = fmt.Sprintf("CPU %d", r.CPUs[0])
	}
	page.Linef("Two processes on %s, %s, %.1f s", cpus, r.Go, r.Seconds)

	byBand := map[string][]tableRow{}
	var unbanded, paced []tableRow
	for _, row := range r.Rows {
		for band, figures := range row.Bands {
			byBand[band] = append(byBand[band], tableRow{row, figures})
		}
		switch {
		case row.Kind == Paced:
			paced = append(paced, tableRow{row, row.All})
		case len(row.Bands) == 0:
			unbanded = append(unbanded, tableRow{row, row.All})
		}
	}
	for _, band := range r.Bands {
		title := fmt.Sprintf("Floor %s (band: %s; 80%% of slices from %s to %s)",
			formatTime(band.Floor), band.Name, formatTime(band.FloorP10), formatTime(band.FloorP90))
		writeSection(page, title, byBand[band.Name])
	}
	writeSection(page, "All slices of the rows that have too few with a steady floor", unbanded)
	writeSection(page, "Paced at 1 kHz, from the time each message was due", paced)

	for _, skipped := range r.Skipped {
		page.StartParagraph()
		page.Linef("Left out: %s.", listFamilies(skipped.Names))
		page.Linef("Reason: %s.", skipped.Reason)
	}
	page.StartParagraph()
	page.WriteString(legend)
}

// A tableRow is a row, with the figures that one section shows for it.
type tableRow struct {
	Row
	Figures
}

// writeSection writes a title, and then a table for each kind of row. It writes nothing
// if there are no rows.
func writeSection(page *render.Page, title string, rows []tableRow) {
	const lineFormat = " %-24s %7s %8s %7s %7s %7s %6v %6v"
	if len(rows) == 0 {
		return
	}
	page.StartParagraph()
	page.Linef("%s", title)
	for _, kind := range []Kind{Latency, Throughput, Paced} {
		ofKind := slices.DeleteFunc(slices.Clone(rows), func(row tableRow) bool { return row.Kind != kind })
		if len(ofKind) == 0 {
			continue
		}
		page.StartParagraph()
		page.Linef(lineFormat, headings[kind]...)
		for _, row := range ofKind {
			page.Linef(lineFormat, row.cells()...)
		}
	}
}

// headings gives the columns of each kind of row, in the order of tableRow.cells.
var headings = map[Kind][]any{
	Latency:    {"one way", "mean", "x floor", "p50", "p99", "p99.9", "allocs", "slices"},
	Throughput: {"lossless, 64 B", "each", "x floor", "M msg/s", "", "", "allocs", "slices"},
	Paced:      {"one way, 64 B", "mean", "recv CPU", "p50", "p99", "p99.9", "allocs", "slices"},
}

func (r tableRow) cells() []any {
	cells := []any{r.Name, formatTime(r.Mean)}
	switch r.Kind {
	case Latency:
		cells = append(cells, formatFigure(r.Ratio), formatTime(r.P50), formatTime(r.P99), formatTime(r.P999))
	case Throughput:
		cells = append(cells, formatFigure(r.Ratio), formatFigure(r.PerSecond/1e6), "", "")
	case Paced:
		cells = append(cells, formatFigure(r.CPUPercent)+"%", formatTime(r.P50), formatTime(r.P99), formatTime(r.P999))
	}
	return append(cells, formatAllocs(r.AllocsPerMessage), r.Slices)
}

// listFamilies lists the first parts of some rows' names, such as "floor, poll".
func listFamilies(names []string) string {
	var families []string
	for _, name := range names {
		family, _, _ := strings.Cut(name, "/")
		families = append(families, family)
	}
	return strings.Join(slices.Compact(families), ", ")
}

// formatFigure gives three significant digits, or a dash for a figure that is absent.
func formatFigure(x float64) string {
	switch {
	case x == 0:
		return render.Unknown
	case x < 9.995:
		return fmt.Sprintf("%.2f", x)
	case x < 99.95:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.0f", x)
}

// formatTime is formatFigure with a unit of time.
func formatTime(ns float64) string {
	switch {
	case ns == 0:
		return render.Unknown
	case ns < 999.5:
		return formatFigure(ns) + " ns"
	case ns < 999.5e3:
		return formatFigure(ns/1e3) + " µs"
	}
	return formatFigure(ns/1e6) + " ms"
}

// formatAllocs gives allocations per message. It gives "0" only if there were none at all.
func formatAllocs(n float64) string {
	switch {
	case n == 0:
		return "0"
	case n < 0.001:
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", n)
}
