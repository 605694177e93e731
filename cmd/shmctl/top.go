package main

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const minTopInterval = 50 * time.Millisecond

func newTopCommand() *cobra.Command {
	m := &topModel{}
	var order string
	cmd := &cobra.Command{
		Use:   "top [KEYEXPR]",
		Short: "Watch rates, queues, losses and pools live",
		Long: `Watch the publishers and subscribers, or those whose keys meet KEYEXPR. Any that
is blocked, slow, hoarding or not responding is marked with ! and comes first.

  MSG/S   samples published or received each second
  B/S     bytes of payload published each second
  FILL    how full the subscriber's queue is
  LOST/S  samples that it misses each second
  POOL    how much of a pool the publisher uses, or the subscriber pins

Keys: up and down select a row, s changes the order, r reverses it, / filters by
text, and q quits. NO_COLOR turns colour off.

With --json, or if standard output is not a terminal, top measures for one
interval, prints one snapshot and exits.`,
		Example: `  shmctl top
  shmctl top 'camera/**' --sort bandwidth --interval 250ms
  shmctl top --sort lost | head`,
	}
	m.looker = newLooker(cmd).withJSON()
	var orders []string
	for _, o := range topOrders {
		orders = append(orders, o.name)
	}
	cmd.Flags().DurationVar(&m.interval, "interval", time.Second, "the time between looks")
	cmd.Flags().StringVar(&order, "sort", topOrders[0].name, "the `order`: "+strings.Join(orders, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(orders, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m.order = slices.Index(orders, order)
		switch {
		case m.order < 0:
			return usagef("--sort is %q, and must be one of %s", order, strings.Join(orders, ", "))
		case m.interval < minTopInterval:
			return usagef("--interval is %v, and must be at least %v", m.interval, minTopInterval)
		case m.looker.json || !term.IsTerminal(int(os.Stdout.Fd())):
			return m.printOnce()
		}
		m.color = os.Getenv("NO_COLOR") == ""
		_, err := tea.NewProgram(m, tea.WithContext(cmd.Context()), tea.WithoutSignalHandler(), tea.WithFPS(topFPS)).Run()
		if cmd.Context().Err() != nil {
			return nil
		}
		return errors.Join(err, m.err)
	}
	return cmd
}

// topFPS is low because the renderer wakes for every frame, on a machine whose
// latency may matter.
const topFPS = 20

func (m *topModel) printOnce() error {
	before, after, err := lookTwice(m.looker.cmd.Context(), m.interval, m.looker.look)
	if err != nil {
		return err
	}
	m.snapshot, m.rows = after, newTopRows(before, after)
	m.arrange()
	return m.looker.print(map[string]any{"dir": after.Dir, "time": after.Time, "rows": m.shown}, func(out *bytes.Buffer) {
		writeLinef(out, "%s", m.summary())
		newTopTable(m.shown, func(r *topRow) string { return r.State }).write(out, "")
		for _, r := range m.shown {
			if r.Holder != "" {
				writeLinef(out, "%s %s", r.title(), r.detail)
			}
		}
	})
}
