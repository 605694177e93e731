package main

import (
	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/metrics"
)

func newMetricsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metrics [KEYEXPR]",
		Short: "Print or serve Prometheus metrics",
		Long: `Print the domain's metrics in Prometheus's text format, or with --listen serve
them at /metrics until a signal. Each scrape is a new look at the domain.

An address without a host is on loopback. To serve other machines name one, such
as 0.0.0.0. There is no authentication, and the labels show keys and names.`,
		Example: `  shmctl metrics | grep missed
  shmctl metrics --listen :9464`,
	}
	observer := addObserverFlags(cmd)
	listen := cmd.Flags().String("listen", "", "serve at this `[host:]port`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("listen") {
			return metrics.Write(cmd.Context(), observer.Observer, cmd.OutOrStdout())
		}
		address, ok := metrics.ParseAddress(*listen)
		if !ok {
			return usagef("--listen is %q, and must be a port or host:port", *listen)
		}
		return metrics.Serve(cmd.Context(), observer.Observer, address, notes(cmd))
	}
	return cmd
}
