package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// table lays out text in columns, by its width on a terminal. It escapes every cell.
type table struct {
	rows   [][]string // the first is the heading
	right  []bool
	widths []int
}

// newTable takes the headings. One that starts with > is of a column of numbers.
func newTable(headings ...string) *table {
	t := &table{right: make([]bool, len(headings)), widths: make([]int, len(headings))}
	cells := make([]any, len(headings))
	for i, heading := range headings {
		cells[i], t.right[i] = strings.CutPrefix(heading, ">")
	}
	t.add(cells...)
	return t
}

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = textEscaper.escape(fmt.Sprint(cell))
		t.widths[i] = max(t.widths[i], ansi.StringWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

// line returns a row with gap spaces between its cells. A cell that is wider than
// its column loses its middle, since keys and names tend to differ at their ends.
func (t *table) line(row, gap int) string {
	var line strings.Builder
	for i, cell := range t.rows[row] {
		if width, room := ansi.StringWidth(cell), t.widths[i]; width > room {
			head := (room - 1) / 2
			cell = ansi.Truncate(cell, head, "") + "…" + ansi.TruncateLeft(cell, width-(room-1-head), "")
			cell = ansi.Truncate(cell, room, "") // a wide character may have straddled the cut
		}
		padding := strings.Repeat(" ", t.widths[i]-ansi.StringWidth(cell))
		if t.right[i] {
			cell, padding = padding, cell
		}
		line.WriteString(cell + padding + strings.Repeat(" ", gap))
	}
	return strings.TrimRight(line.String(), " ")
}

// shrink narrows some columns, the widest first, until lines fit a width.
func (t *table) shrink(width, gap int, columns ...int) {
	const narrowest = 5
	excess := gap*(len(t.widths)-1) - width
	for _, w := range t.widths {
		excess += w
	}
	for ; excess > 0; excess-- {
		widest := columns[0]
		for _, i := range columns {
			if t.widths[i] > t.widths[widest] {
				widest = i
			}
		}
		if t.widths[widest] <= narrowest {
			return
		}
		t.widths[widest]--
	}
}

// write writes nothing if there is only the heading.
func (t *table) write(out *bytes.Buffer, indent string) {
	if len(t.rows) == 1 {
		return
	}
	startParagraph(out)
	for row := range t.rows {
		out.WriteString(indent + t.line(row, 2) + "\n")
	}
}

func startParagraph(out *bytes.Buffer) {
	if out.Len() > 0 {
		out.WriteString("\n")
	}
}

// writeLinef writes one line, with control characters escaped.
func writeLinef(out *bytes.Buffer, format string, args ...any) {
	out.WriteString(textEscaper.escape(fmt.Sprintf(format, args...)) + "\n")
}
