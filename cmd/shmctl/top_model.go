package main

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// topModel is the state of top's screen.
type topModel struct {
	looker   *looker
	interval time.Duration
	color    bool

	snapshot *inspect.Snapshot
	rows     []topRow
	shown    []*topRow // filtered and sorted
	err      error

	order         int // in topOrders
	reversed      bool
	filter        string
	typing        bool // keys go to the filter
	cursor        int  // in shown
	width, height int
}

// looked is the outcome of a look.
type looked struct {
	snapshot *inspect.Snapshot
	err      error
}

func (m *topModel) Init() tea.Cmd { return m.lookAfter(0) }

func (m *topModel) lookAfter(wait time.Duration) tea.Cmd {
	return tea.Tick(wait, func(time.Time) tea.Msg {
		snapshot, err := m.looker.look(m.looker.cmd.Context())
		return looked{snapshot, err}
	})
}

func (m *topModel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		return m, m.press(msg)
	case looked:
		if m.err = msg.err; m.err != nil {
			return m, tea.Quit
		}
		m.rows = newTopRows(cmp.Or(m.snapshot, new(inspect.Snapshot)), msg.snapshot)
		m.snapshot = msg.snapshot
		m.arrange()
		return m, m.lookAfter(m.interval - time.Since(m.snapshot.Time))
	}
	return m, nil
}

func (m *topModel) press(key tea.KeyPressMsg) tea.Cmd {
	switch name := key.String(); {
	case name == "ctrl+c", name == "q" && !m.typing:
		return tea.Quit
	case name == "ctrl+z":
		return tea.Suspend
	case name == "esc":
		m.filter, m.typing = "", false
	case m.typing && name == "backspace":
		_, size := utf8.DecodeLastRuneInString(m.filter)
		m.filter = m.filter[:len(m.filter)-size]
	case m.typing:
		m.filter, m.typing = m.filter+key.Text, name != "enter"
	case name == "/":
		m.typing = true
	case name == "s":
		m.order = (m.order + 1) % len(topOrders)
	case name == "r":
		m.reversed = !m.reversed
	default:
		page, all := m.pageRows(), len(m.shown)
		m.moveTo(m.cursor + map[string]int{"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -page, "pgdown": page, "home": -all, "end": all}[name])
		return nil
	}
	m.cursor = 0
	m.arrange()
	return nil
}

func (m *topModel) moveTo(row int) { m.cursor = max(min(row, len(m.shown)-1), 0) }

// arrange filters and sorts the rows. A cursor that has left the first row stays
// with its endpoint.
func (m *topModel) arrange() {
	var selected inspect.ID
	if m.cursor > 0 {
		selected = m.shown[m.cursor].ID
	}
	m.shown = make([]*topRow, 0, len(m.rows))
	filter := strings.ToLower(m.filter)
	for i := range m.rows {
		if r := &m.rows[i]; filter == "" || strings.Contains(strings.ToLower(r.title()), filter) {
			m.shown = append(m.shown, r)
		}
	}
	slices.SortStableFunc(m.shown, func(a, b *topRow) int {
		return cmp.Or(topOrders[m.order].compare(a, b), strings.Compare(a.Key, b.Key))
	})
	if m.reversed {
		slices.Reverse(m.shown)
	}
	if at := slices.IndexFunc(m.shown, func(r *topRow) bool { return r.ID == selected }); at >= 0 {
		m.cursor = at
	}
	m.moveTo(m.cursor)
}
