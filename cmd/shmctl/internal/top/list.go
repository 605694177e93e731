package top

import (
	"cmp"
	"slices"
	"strings"
)

// A list filters and sorts rows, and keeps a cursor on one of them.
type list struct {
	order    int // an index into orders
	reversed bool
	filter   string // text that a row's title must contain, in any case

	all    []*Row
	shown  []*Row // filtered and sorted
	cursor int    // an index into shown, or 0 if that is empty
}

// setRows replaces the rows. A cursor on the first row stays there, and one on any other
// row follows its endpoint.
func (l *list) setRows(rows []*Row) {
	cursor, previous := l.cursor, l.shown
	l.all = rows
	l.rearrange()
	if cursor == 0 {
		return
	}
	selected := previous[cursor].ID
	if found := slices.IndexFunc(l.shown, func(r *Row) bool { return r.ID == selected }); found >= 0 {
		cursor = found
	}
	l.moveCursor(cursor)
}

// rearrange applies the filter and the order, and puts the cursor on the first row.
func (l *list) rearrange() {
	l.cursor = 0
	l.shown = make([]*Row, 0, len(l.all))
	filter := strings.ToLower(l.filter)
	for _, row := range l.all {
		if filter == "" || strings.Contains(strings.ToLower(row.title()), filter) {
			l.shown = append(l.shown, row)
		}
	}
	slices.SortStableFunc(l.shown, func(a, b *Row) int {
		return cmp.Or(orders[l.order].compare(a, b), strings.Compare(a.Key, b.Key))
	})
	if l.reversed {
		slices.Reverse(l.shown)
	}
}

// moveCursor moves the cursor down by a number of rows, or up if that is negative. It
// stops at the ends.
func (l *list) moveCursor(rows int) {
	l.cursor = max(min(l.cursor+rows, len(l.shown)-1), 0)
}
