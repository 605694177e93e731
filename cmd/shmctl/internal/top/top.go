package top

import (
	"context"
	"errors"
	"fmt"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/observe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// framesPerSecond is low because the renderer wakes for every frame, on a machine whose
// latency may matter.
const framesPerSecond = 20

// Config says what to watch, and how to show it.
type Config struct {
	Observer observe.Observer
	Interval time.Duration // between snapshots
	Order    int           // an index into [OrderNames]
	Color    bool
}

// Run takes over the terminal, and shows the domain until the user quits or ctx ends.
func Run(ctx context.Context, config Config) error {
	m := newModel(ctx, config)
	program := tea.NewProgram(m, tea.WithContext(ctx), tea.WithoutSignalHandler(), tea.WithFPS(framesPerSecond))
	_, err := program.Run()
	if ctx.Err() != nil {
		return nil
	}
	return errors.Join(err, m.err)
}

// A Report is the rows of one interval.
type Report struct {
	Dir  string    `json:"dir"`
	Rows []*Row    `json:"rows"`
	Time time.Time `json:"time"`

	summary string
}

// Measure watches the domain for one interval, and returns its rows in order.
func Measure(ctx context.Context, config Config) (*Report, error) {
	before, after, err := config.Observer.SnapshotTwice(ctx, config.Interval)
	if err != nil {
		return nil, err
	}
	rows := list{order: config.Order}
	rows.setRows(newRows(before, after))
	return &Report{Dir: after.Dir, Rows: rows.shown, Time: after.Time, summary: summarize(after)}, nil
}

// WriteText writes the rows as a table, and then says who has the pool of each starved publisher.
func (r *Report) WriteText(page *render.Page) {
	page.Linef("%s", r.summary)
	page.AddTable(newTable(r.Rows, (*Row).fullState), "")
	for _, row := range r.Rows {
		if row.Holder != "" {
			page.Linef("%s %s", row.title(), row.detail)
		}
	}
}

// summarize returns the line above the table, which counts what the snapshot has and
// the sessions that it could not ask.
func summarize(snapshot *inspect.Snapshot) string {
	sessionsIn := map[inspect.State]int{}
	for _, session := range snapshot.Sessions {
		sessionsIn[session.State]++
	}
	summary := describe.Totals(snapshot)
	for _, state := range []inspect.State{inspect.NotResponding, inspect.Incompatible, inspect.Unreadable} {
		if sessionsIn[state] > 0 {
			summary += fmt.Sprintf("; %d %s", sessionsIn[state], state)
		}
	}
	return summary + " in " + snapshot.Dir
}
