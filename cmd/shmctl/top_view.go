package main

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// Above the rows are the summary and the heading. Below them are a rule, the
// selected row's title and detail, and the keys.
const topHeaderLines, topDetailLines, topFooterLines = 2, 2, 3 + topDetailLines

func (m *topModel) pageRows() int { return max(m.height-topHeaderLines-topFooterLines, 1) }

func (m *topModel) View() tea.View {
	var lines []string
	if m.snapshot != nil && m.width > 0 {
		lines = append([]string{textEscaper.escape(m.summary())}, m.tableLines()...)
		lines = append(lines, m.footer()...)
	}
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "…")
	}
	view := tea.NewView(strings.Join(lines[:min(len(lines), m.height)], "\n"))
	view.AltScreen = true
	return view
}

func (m *topModel) summary() string {
	summary := census(m.snapshot)
	states := map[inspect.State]int{}
	for _, s := range m.snapshot.Sessions {
		states[s.State]++
	}
	for _, state := range []inspect.State{inspect.NotResponding, inspect.Incompatible, inspect.Unreadable} {
		if states[state] > 0 {
			summary += fmt.Sprintf("; %d %s", states[state], state)
		}
	}
	return summary + " in " + m.snapshot.Dir
}

// tableLines returns the heading and the page that the cursor is on.
func (m *topModel) tableLines() []string {
	size := m.pageRows()
	first := m.cursor / size * size
	page := m.shown[first:min(first+size, len(m.shown))]
	t := newTopTable(page, (*topRow).briefState)
	// Figures get the room of their largest, so that columns stay put as they change.
	for i, right := range t.right {
		if right {
			t.widths[i] = max(t.widths[i], len("99.9k"))
		}
	}
	t.shrink(m.width, 1, topNameColumn, topKeyColumn)

	lines := make([]string, 1+size)
	lines[0] = ansi.Style{}.Bold().Styled(t.line(0, 1))
	for i, r := range page {
		line, style := t.line(1+i, 1), ansi.Style{}
		if m.color && r.State != stateOK {
			style = style.ForegroundColor(ansi.Red)
		}
		if first+i == m.cursor {
			line, style = line+strings.Repeat(" ", max(m.width-ansi.StringWidth(line), 0)), style.Reverse(true)
		}
		lines[1+i] = style.Styled(line)
	}
	return lines
}

func (m *topModel) footer() []string {
	position, about := "", make([]string, 1+topDetailLines)
	if len(m.shown) > 0 {
		r := m.shown[m.cursor]
		position, about[0] = fmt.Sprintf(" %d of %d ", m.cursor+1, len(m.shown)), textEscaper.escape(r.title())
		copy(about[1:], strings.Split(ansi.Wrap(textEscaper.escape(r.detail), m.width, ""), "\n"))
	} else {
		about[0] = "No publisher or subscriber to show."
	}
	order := topOrders[m.order].name
	if m.reversed {
		order += ", reversed"
	}
	keys := fmt.Sprintf("q quit  ↑↓ select  s sort (%s)  r reverse  / filter", order)
	if filter := textEscaper.escape(m.filter); m.typing {
		keys = "enter keep  esc clear  filter: " + filter + "_"
	} else if filter != "" {
		keys += " (" + filter + ")"
	}
	rule := "──" + position + strings.Repeat("─", max(m.width-2-len(position), 0))
	return append(append([]string{rule}, about...), keys)
}

// title is also the text that the filter searches.
func (r *topRow) title() string {
	return fmt.Sprintf("%s: %s %s in %s (pid %d)", r.State, r.Role, r.Key, r.Name, r.PID)
}

// briefState is the gravest condition, in at most eight columns.
func (r *topRow) briefState() string {
	state, _, _ := strings.Cut(r.State, ",")
	if state == string(inspect.NotResponding) {
		return "no reply"
	}
	return state
}
