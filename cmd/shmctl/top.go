package main

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/top"
)

const minTopInterval = 50 * time.Millisecond

func newTopCommand() *cobra.Command {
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
	orders := top.OrderNames()
	observer := addObserverFlags(cmd)
	output := addOutputFlags(cmd)
	interval := cmd.Flags().Duration("interval", time.Second, "the time between looks")
	order := cmd.Flags().String("sort", orders[0], "the `order`: "+strings.Join(orders, ", "))
	completeFlag(cmd, "sort", orders...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config := top.Config{
			Observer: observer.Observer,
			Interval: *interval,
			Order:    slices.Index(orders, *order),
			Color:    os.Getenv("NO_COLOR") == "",
		}
		switch {
		case config.Order < 0:
			return usagef("--sort is %q, and must be one of %s", *order, strings.Join(orders, ", "))
		case config.Interval < minTopInterval:
			return usagef("--interval is %v, and must be at least %v", config.Interval, minTopInterval)
		}
		if !output.json && term.IsTerminal(int(os.Stdout.Fd())) {
			return top.Run(cmd.Context(), config)
		}
		report, err := top.Measure(cmd.Context(), config)
		if err != nil {
			return err
		}
		return output.print(report, report.WriteText)
	}
	return cmd
}
