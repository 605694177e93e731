package render

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// A Table lays out text in columns, by its width on a terminal. It escapes every cell.
type Table struct {
	columns []column
	rows    [][]cell // the first is the heading
}

type column struct {
	width   int
	numeric bool // aligned to the right
}

// NewTable returns a table with these headings. A heading that starts with > marks a
// column of numbers, which is aligned to the right.
func NewTable(headings ...string) *Table {
	t := &Table{columns: make([]column, len(headings))}
	titles := make([]any, len(headings))
	for i, heading := range headings {
		titles[i], t.columns[i].numeric = strings.CutPrefix(heading, ">")
	}
	t.Add(titles...)
	return t
}

// Add appends a row with the printed form of each value.
func (t *Table) Add(values ...any) {
	row := make([]cell, len(values))
	for i, value := range values {
		row[i] = newCell(fmt.Sprint(value))
		t.columns[i].width = max(t.columns[i].width, row[i].width)
	}
	t.rows = append(t.rows, row)
}

// Line returns a row with gap spaces between its cells. Row 0 is the heading.
func (t *Table) Line(row, gap int) string {
	var line strings.Builder
	for i, c := range t.rows[row] {
		c = c.shorten(t.columns[i].width)
		padding := strings.Repeat(" ", t.columns[i].width-c.width)
		if t.columns[i].numeric {
			line.WriteString(padding + c.text)
		} else {
			line.WriteString(c.text + padding)
		}
		line.WriteString(strings.Repeat(" ", gap))
	}
	return strings.TrimRight(line.String(), " ")
}

// WidenNumbers makes every column of numbers at least this wide.
func (t *Table) WidenNumbers(width int) {
	for i, c := range t.columns {
		if c.numeric {
			t.columns[i].width = max(c.width, width)
		}
	}
}

// Shrink narrows the flexible columns, the widest first, until a line with this gap
// fits the width or they would be too narrow to read.
func (t *Table) Shrink(width, gap int, flexible ...int) {
	const narrowest = 5
	lineWidth := gap * (len(t.columns) - 1)
	for _, c := range t.columns {
		lineWidth += c.width
	}
	for range lineWidth - width {
		widest := &t.columns[flexible[0]]
		for _, i := range flexible {
			if t.columns[i].width > widest.width {
				widest = &t.columns[i]
			}
		}
		if widest.width <= narrowest {
			return
		}
		widest.width--
	}
}

// A cell is escaped text, with its width on a terminal.
type cell struct {
	text  string
	width int
}

func newCell(text string) cell {
	if isPrintableASCII(text) { // as nearly every cell is
		return cell{text, len(text)}
	}
	text = Escape(text)
	return cell{text, ansi.StringWidth(text)}
}

func isPrintableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// shorten fits a cell into a width. It takes out the middle, because keys and names
// tend to differ at their ends.
func (c cell) shorten(width int) cell {
	if c.width <= width {
		return c
	}
	headWidth := (width - 1) / 2
	tailWidth := width - 1 - headWidth
	text := ansi.Truncate(c.text, headWidth, "") + "…" + ansi.TruncateLeft(c.text, c.width-tailWidth, "")
	return newCell(ansi.Truncate(text, width, "")) // a wide character may have straddled the cut
}
