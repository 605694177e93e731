package top

import (
	"fmt"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// The columns of newTable that can be narrowed to fit the screen.
const (
	nameColumn = 1
	keyColumn  = 3
)

// newTable returns a table of rows, whose last column comes from state.
func newTable(rows []*Row, state func(*Row) string) *render.Table {
	table := render.NewTable("", "NAME", ">PID", "KEY", ">MSG/S", ">B/S", ">FILL", ">LOST/S", ">POOL", "STATE")
	for _, r := range rows {
		mark := "!"
		if r.healthy() {
			mark = " "
		}
		table.Add(mark+r.Role, r.Name, r.PID, r.Key,
			formatRate(r.Rate), formatRate(r.Bandwidth), formatShare(r.Fill), formatRate(r.losses()), formatShare(r.PoolShare),
			state(r))
	}
	return table
}

func formatRate(rate *float64) string {
	if rate == nil {
		return render.Unknown
	}
	return render.Decimal(*rate)
}

func formatShare(share *float64) string {
	if share == nil {
		return render.Unknown
	}
	return fmt.Sprintf("%.0f%%", *share*100)
}
