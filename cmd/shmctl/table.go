package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// table lays out text in columns, by its width on a terminal. It escapes every cell.
type table struct {
	rows   [][]cell // the first is the heading
	right  []bool
	widths []int
}

type cell struct {
	text  string
	width int
}

func newCell(text string) cell {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) { // nearly every cell
		return cell{text, len(text)}
	}
	text = textEscaper.escape(text)
	return cell{text, ansi.StringWidth(text)}
}

// fit takes out the middle of a cell that is too wide, since keys and names tend
// to differ at their ends.
func (c cell) fit(room int) cell {
	if c.width <= room {
		return c
	}
	head := (room - 1) / 2
	text := ansi.Truncate(c.text, head, "") + "…" + ansi.TruncateLeft(c.text, c.width-(room-1-head), "")
	return newCell(ansi.Truncate(text, room, "")) // a wide character may have straddled the cut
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

func (t *table) add(values ...any) {
	row := make([]cell, len(values))
	for i, value := range values {
		row[i] = newCell(fmt.Sprint(value))
		t.widths[i] = max(t.widths[i], row[i].width)
	}
	t.rows = append(t.rows, row)
}

// line returns a row with gap spaces between its cells.
func (t *table) line(row, gap int) string {
	var line strings.Builder
	for i, c := range t.rows[row] {
		c = c.fit(t.widths[i])
		before, after := 0, t.widths[i]-c.width
		if t.right[i] {
			before, after = after, before
		}
		line.WriteString(strings.Repeat(" ", before))
		line.WriteString(c.text)
		line.WriteString(strings.Repeat(" ", after+gap))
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
