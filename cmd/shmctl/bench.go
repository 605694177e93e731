package main

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/latency"
)

const maxBenchDuration = 24 * time.Hour

type benchOptions struct {
	config latency.Config
	only   string
	output outputFlags
}

func newBenchCommand() *cobra.Command {
	o := new(benchOptions)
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
		Args: cobra.MatchAll(cobra.NoArgs, o.parseFlags),
		RunE: o.run,
	}
	o.output.cmd = cmd
	flags := cmd.Flags()
	flags.DurationVar(&o.config.Duration, "duration", 10*time.Second, "how long to measure")
	flags.StringVar(&o.only, "only", "", "measure only the rows whose names match this `regexp`")
	flags.BoolVar(&o.output.json, "json", false, "print one JSON object, with times in nanoseconds")
	flags.StringVar(&o.config.CPUProfile, "cpuprofile", "", "write the two processes' profiles to `file` and file.echo")
	cobra.CheckErr(flags.MarkHidden("cpuprofile"))
	cmd.AddCommand(newBenchWorkerCommand())
	return cmd
}

// newBenchWorkerCommand returns the hidden command that each of the two measured processes runs.
func newBenchWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "worker JOB",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return latency.RunWorker(args[0], cmd.OutOrStdout())
		},
	}
}

func (o *benchOptions) parseFlags(*cobra.Command, []string) (err error) {
	if o.config.Duration <= 0 || o.config.Duration > maxBenchDuration {
		return usagef("--duration is %v, and must be above zero and at most %v", o.config.Duration, maxBenchDuration)
	}
	o.config.Only, err = regexp.Compile(o.only)
	if err != nil {
		return usagef("--only: %w", err)
	}
	if names := latency.RowNames(); !slices.ContainsFunc(names, o.config.Only.MatchString) {
		return usagef("--only %q matches none of %s", o.only, strings.Join(names, ", "))
	}
	return nil
}

func (o *benchOptions) run(cmd *cobra.Command, _ []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config := o.config
	config.WorkerCommand = []string{self, "bench", "worker"}
	config.Dir = cmp.Or(domainDir(cmd), "/dev/shm")

	stopProgress := latency.ShowProgress(config.Duration, notes(cmd))
	report, err := latency.Run(cmd.Context(), config)
	stopProgress()
	switch {
	case err != nil && cmd.Context().Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	}
	return o.output.print(report, report.WriteText)
}
