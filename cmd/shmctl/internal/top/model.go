package top

import (
	"cmp"
	"context"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// A model is the state of the screen. It is a tea.Model.
type model struct {
	ctx    context.Context
	config Config

	snapshot *inspect.Snapshot // the latest, or nil before the first
	err      error             // from the snapshot that ended the program

	list          list
	editingFilter bool // key presses are text for the filter
	width, height int
}

func newModel(ctx context.Context, config Config) *model {
	return &model{ctx: ctx, config: config, list: list{order: config.Order}}
}

// A snapshotMsg brings the model a new snapshot, or the failure to take one.
type snapshotMsg struct {
	snapshot *inspect.Snapshot
	err      error
}

// Init asks for the first snapshot.
func (m *model) Init() tea.Cmd { return m.snapshotAfter(0) }

func (m *model) snapshotAfter(delay time.Duration) tea.Cmd {
	return tea.Tick(delay, func(time.Time) tea.Msg {
		snapshot, err := m.config.Observer.Snapshot(m.ctx)
		return snapshotMsg{snapshot, err}
	})
}

// Update takes in a change of size, a key press or a snapshot.
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		return m, m.handleKey(msg)
	case snapshotMsg:
		return m, m.handleSnapshot(msg)
	}
	return m, nil
}

// handleSnapshot makes new rows, and asks for the next snapshot.
func (m *model) handleSnapshot(msg snapshotMsg) tea.Cmd {
	if msg.err != nil {
		m.err = msg.err
		return tea.Quit
	}
	before := cmp.Or(m.snapshot, new(inspect.Snapshot))
	m.snapshot = msg.snapshot
	m.list.setRows(newRows(before, m.snapshot))
	return m.snapshotAfter(m.config.Interval - time.Since(m.snapshot.Time))
}

func (m *model) handleKey(key tea.KeyPressMsg) tea.Cmd {
	switch name := key.String(); {
	case name == "ctrl+c":
		return tea.Quit
	case name == "ctrl+z":
		return tea.Suspend
	case name == "esc":
		m.editingFilter = false
		m.list.filter = ""
	case m.editingFilter:
		m.editFilter(key)
	case name == "q":
		return tea.Quit
	case name == "/":
		m.editingFilter = true
	case name == "s":
		m.list.order = (m.list.order + 1) % len(orders)
	case name == "r":
		m.list.reversed = !m.list.reversed
	default:
		m.list.moveCursor(m.cursorStep(name))
		return nil
	}
	m.list.rearrange()
	return nil
}

func (m *model) editFilter(key tea.KeyPressMsg) {
	switch key.String() {
	case "enter":
		m.editingFilter = false
	case "backspace":
		_, size := utf8.DecodeLastRuneInString(m.list.filter)
		m.list.filter = m.list.filter[:len(m.list.filter)-size]
	default:
		m.list.filter += key.Text
	}
}

// cursorStep returns how many rows down a key moves the cursor.
func (m *model) cursorStep(key string) int {
	switch key {
	case "up", "k":
		return -1
	case "down", "j":
		return 1
	case "pgup":
		return -m.rowsPerPage()
	case "pgdown":
		return m.rowsPerPage()
	case "home":
		return -len(m.list.shown)
	case "end":
		return len(m.list.shown)
	}
	return 0
}
