package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
)

const defaultFIFO = 16384

type subOptions struct {
	keyExpr, group      string
	ring, fifo, count   int
	publishers          int
	timeout             time.Duration
	raw, json, untilEnd bool
}

func newSubCommand() *cobra.Command {
	var o subOptions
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
		Args: func(_ *cobra.Command, args []string) error { return o.check(args) },
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.IntVar(&o.ring, "ring", 0, "keep only the newest `N` unread messages, and never hold up a publisher")
	flags.IntVar(&o.fifo, "fifo", defaultFIFO, "lose nothing: a publisher waits once `N` of its messages are unread")
	flags.StringVar(&o.group, "group", "", "share the messages with the other members of the group `NAME`; the default queue is then a short FIFO")
	flags.IntVar(&o.count, "count", 0, "exit after `N` messages (default no limit)")
	flags.DurationVar(&o.timeout, "timeout", 0, "stop when no message has come for this long, such as 500ms or 5s")
	flags.BoolVar(&o.untilEnd, "until-end", false, "exit when the last publisher has gone; fail unless each marked its end")
	flags.IntVar(&o.publishers, "publishers", 0, "as --until-end, but not before `N` publishers have come and gone")
	flags.BoolVar(&o.raw, "raw", false, "write the payloads' bytes only (on a terminal, an escaped line each)")
	flags.BoolVar(&o.json, "json", false, "write an object a line; a payload that is not UTF-8 is in payload_base64")
	cmd.MarkFlagsMutuallyExclusive("ring", "fifo")
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	return cmd
}

func (o *subOptions) check(args []string) error {
	switch {
	case len(args) == 0:
		return usagef("no KEYEXPR given; '**' matches every key")
	case len(args) > 1:
		return usagef("too many arguments; put KEYEXPR in quotes, or the shell expands its *")
	case o.timeout < 0:
		return usagef("--timeout is %v, and must not be negative", o.timeout)
	}
	o.untilEnd = o.untilEnd || o.publishers > 0
	var err error
	o.keyExpr, err = subscribedKeyExpr(args[0])
	return cmp.Or(err,
		checkFlagRange("ring", o.ring, 0, ipc.MaxCapacity),
		checkFlagRange("fifo", o.fifo, 0, ipc.MaxCapacity),
		checkFlagRange("publishers", o.publishers, 0, math.MaxInt),
		checkFlagRange("count", o.count, 0, math.MaxInt),
	)
}

func (o *subOptions) run(cmd *cobra.Command, arg string) (err error) {
	signal.Ignore(syscall.SIGPIPE) // so that the session is closed, and losses reported
	session, err := openSession(cmd)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, session.Close()) }()
	config := ipc.SubscriberConfig{Group: o.group, ReportEnds: o.untilEnd, Publishers: o.publishers, Exclusive: true}
	config.QuietStranded = true // leave says so
	if cmd.Flags().Changed("ring") {
		config.Queue = ipc.Ring(o.ring)
	} else if cmd.Flags().Changed("fifo") || o.group == "" {
		config.Queue = ipc.FIFO(o.fifo)
	}
	subscriber, err := session.DeclareSubscriber(o.keyExpr, config)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, leave(subscriber)) }()
	defer reportLosses(cmd, subscriber)()

	out := newPrinter(cmd.Context(), cmd.OutOrStdout(), o.raw, o.json)
	out.topics = isTopic(arg)
	r := receiver{subOptions: o, subscriber: subscriber, out: out}
	err = r.run(cmd.Context())
	if err = cmp.Or(out.Flush(), err); errors.Is(err, syscall.EPIPE) {
		return nil // the reader has had enough, as head does
	}
	return err
}

// leave closes the subscriber, and fails if that loses jobs.
func leave(subscriber *ipc.Subscriber) error {
	err := subscriber.Close()
	if lost := subscriber.Stats().Stranded; lost > 0 {
		return fmt.Errorf("lost %s that no publisher is left to give to another member", messageCount(lost))
	}
	return err
}
