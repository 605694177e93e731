package main

import (
	"cmp"
	"math"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/keyarg"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/printer"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/sub"
	"github.com/samepage-ipc/samepage/ipc"
)

const defaultFIFOCapacity = 16384

type subOptions struct {
	config     sub.Config
	ring, fifo int
	raw, json  bool
}

func newSubCommand() *cobra.Command {
	o := new(subOptions)
	cmd := &cobra.Command{
		Use:   "sub KEYEXPR",
		Short: "Print the messages whose keys match an expression",
		Long: `Print each message whose key matches KEYEXPR, as "key: payload" on one line.
In KEYEXPR, * is one chunk of a key and ** is any number of them. One that starts
with / is an mq pattern, where + is one level and a final * is one or more.

The default queue loses nothing, so publishers wait if the output is slow. To
watch without holding them up, use --ring; its losses go to standard error.

A signal or --timeout stops sub, which first prints what it has queued. That is
a failure only if --count or --until-end has not been met.`,
		Example: `  shmctl sub 'robot/**'
  shmctl sub 'logs/*' --json --until-end | jq -r .payload
  shmctl sub jobs/resize --group workers
  shmctl sub camera/left --ring 1 --count 1 --timeout 5s --raw > frame.raw`,
		Args:              o.parseArgs,
		ValidArgsFunction: completeKeys,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	flags.IntVar(&o.ring, "ring", 0, "keep only the newest `N` unread messages, and never hold up a publisher")
	flags.IntVar(&o.fifo, "fifo", defaultFIFOCapacity, "lose nothing: a publisher waits once `N` of its messages are unread")
	flags.StringVar(&o.config.Group, "group", "", "share the messages with the other members of the group `NAME`; the default queue is then a short FIFO")
	flags.IntVar(&o.config.Count, "count", 0, "exit after `N` messages (default no limit)")
	flags.DurationVar(&o.config.Timeout, "timeout", 0, "stop when no message has come for this long, such as 500ms or 5s")
	flags.BoolVar(&o.config.UntilEnd, "until-end", false, "exit when the last publisher has gone; fail unless each marked its end")
	flags.IntVar(&o.config.Publishers, "publishers", 0, "as --until-end, but not before `N` publishers have come and gone")
	flags.BoolVar(&o.raw, "raw", false, "write the payloads' bytes only (on a terminal, an escaped line each)")
	flags.BoolVar(&o.json, "json", false, "write an object a line; a payload that is not UTF-8 is in payload_base64")
	cmd.MarkFlagsMutuallyExclusive("ring", "fifo")
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	return cmd
}

func (o *subOptions) parseArgs(_ *cobra.Command, args []string) (err error) {
	switch {
	case len(args) == 0:
		return usagef("no KEYEXPR given; '**' matches every key")
	case len(args) > 1:
		return errUnquotedKeyExpr
	}
	o.config.KeyExpr, err = keyarg.KeyExpr(args[0])
	return cmp.Or(
		checkTimeout(o.config.Timeout),
		err,
		checkRange("ring", o.ring, 0, ipc.MaxCapacity),
		checkRange("fifo", o.fifo, 0, ipc.MaxCapacity),
		checkRange("publishers", o.config.Publishers, 0, math.MaxInt),
		checkRange("count", o.config.Count, 0, math.MaxInt),
	)
}

func (o *subOptions) run(cmd *cobra.Command, args []string) error {
	signal.Ignore(syscall.SIGPIPE) // so that a broken pipe still closes the session, and reports losses
	config := o.config
	config.Session = sessionConfig(cmd)
	config.Notes = notes(cmd)
	config.Printer = printer.Config{Output: cmd.OutOrStdout(), Format: o.format(), Topics: keyarg.IsTopic(args[0])}
	if config.Publishers > 0 {
		config.UntilEnd = true
	}
	// A group's member that is given neither flag keeps the short default queue of package ipc.
	switch {
	case cmd.Flags().Changed("ring"):
		config.Queue = ipc.Ring(o.ring)
	case cmd.Flags().Changed("fifo") || config.Group == "":
		config.Queue = ipc.FIFO(o.fifo)
	}
	return sub.Run(cmd.Context(), config)
}

func (o *subOptions) format() printer.Format {
	switch {
	case o.json:
		return printer.JSON
	case o.raw:
		return printer.Raw
	}
	return printer.Text
}
