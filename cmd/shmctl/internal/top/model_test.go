package top

import (
	"regexp"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

const publishers = 40

// snapshotAt returns a domain as it is after some seconds. Publisher i sends i samples of
// 1 MB each second, and has a key and a name that grow with i. Publisher 7 is blocked.
func snapshotAt(seconds int) *inspect.Snapshot {
	snapshot := new(inspect.Snapshot)
	for i := range publishers {
		p := inspect.Publisher{Key: strings.Repeat("界\x1b/", i) + "end"}
		p.ID = inspect.ID(i + 1)
		p.Name = strings.Repeat("n", i) + "!"
		p.PID = 4194304
		p.Reported = time.Unix(int64(seconds), 0)
		p.Published = uint64(i * seconds)
		p.PublishedBytes = 1e6 * p.Published
		snapshot.Publishers = append(snapshot.Publishers, p)
	}
	snapshot.Publishers[7].AwaitingMemory = 1
	return snapshot
}

// newBusyModel returns a model that has seen two snapshots, and so has rates.
func newBusyModel(t *testing.T) *model {
	m := newModel(t.Context(), Config{})
	m.Update(snapshotMsg{snapshot: snapshotAt(0)})
	m.Update(snapshotMsg{snapshot: snapshotAt(2)})
	m.Update(tea.WindowSizeMsg{Width: 80, Height: 24})
	return m
}

func typeKeys(m *model, keys string) {
	for _, key := range keys {
		m.Update(tea.KeyPressMsg{Code: key, Text: string(key)})
	}
}

func TestKeysSortAndFilter(t *testing.T) {
	m := newBusyModel(t)
	for _, step := range []struct {
		keys, firstRow string
		rows           int
	}{
		{"", `^!pub .* 7 +7M .* blocked`, publishers},
		{"sss", `^ pub .*end +39 +39M .* ok`, publishers},
		{"r", `^ pub +! +4194304 end +0 +0 `, publishers},
		{"/BLOCK", `^!pub`, 1},
		{"q", `^$`, 0}, // text for the filter, and not a command
	} {
		typeKeys(m, step.keys)
		firstRow := strings.Split(ansi.Strip(m.View().Content), "\n")[headerLines]
		if !regexp.MustCompile(step.firstRow).MatchString(firstRow) || len(m.list.shown) != step.rows {
			t.Fatalf("after %q there are %d rows, from %q", step.keys, len(m.list.shown), firstRow)
		}
	}
}

func TestCursorFollowsItsEndpointUnlessItIsOnTheFirstRow(t *testing.T) {
	// When publisher 30 blocks too, it moves up to the second row.
	later := snapshotAt(4)
	later.Publishers[30].AwaitingMemory = 1
	m := newBusyModel(t)
	typeKeys(m, "jj")
	selected := m.list.shown[2].ID
	m.Update(snapshotMsg{snapshot: later})
	testkit.Equal(t, "cursor", m.list.cursor, 3)
	testkit.Equal(t, "selected endpoint", m.list.shown[3].ID, selected)

	// When publisher 7 is no longer blocked, it leaves the first row.
	latest := snapshotAt(6)
	latest.Publishers[7].AwaitingMemory = 0
	m.Update(tea.KeyPressMsg{Code: tea.KeyHome})
	m.Update(snapshotMsg{snapshot: latest})
	testkit.Equal(t, "cursor", m.list.cursor, 0)
}

func TestViewFitsItsTerminal(t *testing.T) {
	m := newBusyModel(t)
	for _, size := range []tea.WindowSizeMsg{
		{Width: 80, Height: 24},
		{Width: 200, Height: 60},
		{Width: 30, Height: 8},
		{Width: 1, Height: 1},
	} {
		m.Update(size)
		for _, key := range []rune{tea.KeyHome, tea.KeyPgDown, tea.KeyEnd} {
			m.Update(tea.KeyPressMsg{Code: key})
			lines := strings.Split(m.View().Content, "\n")
			testkit.Equal(t, "lines", len(lines), size.Height)
			for _, line := range lines {
				if ansi.StringWidth(line) > size.Width {
					t.Fatalf("wider than %d: %q", size.Width, line)
				}
			}
		}
		testkit.Equal(t, "cursor", m.list.cursor, publishers-1)
	}
}
