package top

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// The heights of the parts of the screen that lie around the rows.
const (
	headerLines = 2               // the summary and the table's heading
	detailLines = 2               // the selected row's detail
	footerLines = 3 + detailLines // a rule, the selected row's title, its detail, and the keys
)

func (m *model) rowsPerPage() int { return max(m.height-headerLines-footerLines, 1) }

// View draws the screen. It is empty until the first snapshot and the size have come.
func (m *model) View() tea.View {
	var lines []string
	if m.snapshot != nil && m.width > 0 {
		lines = append(lines, render.Escape(summarize(m.snapshot)))
		lines = append(lines, m.viewTable()...)
		lines = append(lines, m.viewRule())
		lines = append(lines, m.viewSelection()...)
		lines = append(lines, m.viewKeys())
	}
	lines = lines[:min(len(lines), m.height)]
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "…")
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	return view
}

// viewTable returns the heading and the page of rows that has the cursor. Empty lines
// fill up a short page.
func (m *model) viewTable() []string {
	const gap = 1
	pageSize := m.rowsPerPage()
	first := m.list.cursor / pageSize * pageSize
	rows := m.list.shown[first:min(first+pageSize, len(m.list.shown))]
	table := newTable(rows, (*Row).briefState)
	table.WidenNumbers(len("99.9k")) // the widest figure, so that columns stay put as figures change
	table.Shrink(m.width, gap, nameColumn, keyColumn)

	lines := make([]string, 1+pageSize)
	lines[0] = ansi.Style{}.Bold().Styled(table.Line(0, gap))
	for i, row := range rows {
		line := table.Line(1+i, gap)
		var style ansi.Style
		if m.config.Color && !row.healthy() {
			style = style.ForegroundColor(ansi.Red)
		}
		if first+i == m.list.cursor {
			line += strings.Repeat(" ", max(m.width-ansi.StringWidth(line), 0))
			style = style.Reverse(true)
		}
		lines[1+i] = style.Styled(line)
	}
	return lines
}

// viewRule returns the line below the table, which has the cursor's position in it.
func (m *model) viewRule() string {
	position := ""
	if len(m.list.shown) > 0 {
		position = fmt.Sprintf(" %d of %d ", m.list.cursor+1, len(m.list.shown))
	}
	return "──" + position + strings.Repeat("─", max(m.width-2-len(position), 0))
}

// viewSelection returns the title and the detail of the selected row.
func (m *model) viewSelection() []string {
	lines := make([]string, 1+detailLines)
	if len(m.list.shown) == 0 {
		lines[0] = "No publisher or subscriber to show."
		return lines
	}
	row := m.list.shown[m.list.cursor]
	lines[0] = render.Escape(row.title())
	detail := ansi.Wrap(render.Escape(row.detail), m.width, "")
	copy(lines[1:], strings.Split(detail, "\n"))
	return lines
}

// viewKeys returns the last line, which says what the keys do.
func (m *model) viewKeys() string {
	filter := render.Escape(m.list.filter)
	if m.editingFilter {
		return "enter keep  esc clear  filter: " + filter + "_"
	}
	order := orders[m.list.order].name
	if m.list.reversed {
		order += ", reversed"
	}
	keys := fmt.Sprintf("q quit  ↑↓ select  s sort (%s)  r reverse  / filter", order)
	if filter != "" {
		keys += " (" + filter + ")"
	}
	return keys
}
