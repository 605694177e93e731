package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/internal/bench"
)

const maxBenchDuration = 24 * time.Hour

func newBenchCommand() *cobra.Command {
	var (
		options bench.Options
		only    string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure latency and throughput between two processes",
		Long: `Measure latency and throughput between two processes, each pinned to a CPU,
beside a Unix socket and the floor: the time a cache line takes to cross from
one CPU to the other. The first 64 B of every message are written, read and
checked. The run has a private domain, under --dir or else /dev/shm.

Rows:
  poll/HANDLES/SIZE          half a round trip, spinning on TryRecv
  block/HANDLES/SIZE         half a round trip, back to back, waiting in Recv
  socket/SIZE                the same with blocking reads and writes, which copy
  stream/HANDLES[/batch64]   lossless 64 B messages one way, through a FIFO
  stream/socket              the same through the socket
  paced/block, paced/futex   Recv at 1 kHz, and a bare futex wake
HANDLES is exclusive or default. SIZE is 64B, 4KiB, 64KiB or 4MiB.

On a virtual machine the floor can change tenfold within a second. So rows take
turns in slices of about 1.5 ms, with the floor timed between them. A slice is
kept if the floors around it are within 15% of each other, and is reported with
others in the same band of floors. Means and ratios come from slices timed only
at their ends. Percentiles come from other slices, which read the clock once per
round trip and include that cost.

With one CPU, the floor and the polling rows are left out.`,
		Example: `  shmctl bench
  shmctl bench --only '/64B$' --duration 3s
  taskset -c 2,4 shmctl bench --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Duration <= 0 || options.Duration > maxBenchDuration {
				return usagef("--duration is %v, and must be above zero and at most %v", options.Duration, maxBenchDuration)
			}
			if options.Only, err = regexp.Compile(only); err != nil {
				return usagef("--only: %w", err)
			}
			if len(bench.Names(options.Only)) == 0 {
				return usagef("--only %q matches none of %s", only, strings.Join(bench.Names(regexp.MustCompile("")), ", "))
			}
			return runBench(cmd, options, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&options.Duration, "duration", 10*time.Second, "how long to measure")
	flags.StringVar(&only, "only", "", "measure only the rows whose names match this `regexp`")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object, with times in nanoseconds")
	flags.StringVar(&options.CPUProfile, "cpuprofile", "", "write the two processes' profiles to `file` and file.echo")
	cobra.CheckErr(flags.MarkHidden("cpuprofile"))
	cmd.AddCommand(&cobra.Command{
		Use:    "worker JOB",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return bench.Work(args[0], cmd.OutOrStdout()) },
	})
	return cmd
}

func runBench(cmd *cobra.Command, options bench.Options, asJSON bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	options.Worker = []string{self, "bench", "worker"}
	options.Dir = cmp.Or(domainDir(cmd), "/dev/shm")

	endProgress := showBenchProgress(cmd, options.Duration)
	report, err := bench.Run(cmd.Context(), options)
	endProgress()
	switch {
	case err != nil && cmd.Context().Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	case asJSON:
		return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	}
	_, err = cmd.OutOrStdout().Write(formatBenchReport(report))
	return err
}
