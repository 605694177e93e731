package main

import (
	"cmp"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/keyarg"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/pub"
	"github.com/samepage-ipc/samepage/ipc"
)

type pubOptions struct{ config pub.Config }

func newPubCommand() *cobra.Command {
	o := new(pubOptions)
	cmd := &cobra.Command{
		Use:   "pub KEY [MESSAGE]",
		Short: "Publish a message, a file or lines of standard input",
		Long: `Publish MESSAGE, a --file or the --lines of standard input under KEY. A KEY that
starts with / is an mq topic.

Messages go to the subscribers that are there at the time, and outlive pub. If
one reaches nobody, pub says so on standard error; --wait lets it start first.
While a subscriber's FIFO is full, pub waits.

A message for a group can need redelivery, so pub stays until groups have finished
with every one. It fails if any was dropped, or came after a group's last member
had gone.`,
		Example: `  shmctl pub robot/status ready
  shmctl pub camera/left --file frame.raw --count 300 --rate 30
  journalctl | shmctl pub logs/system --lines --wait 1 --end
  ls *.png | shmctl pub jobs/resize --lines --require-group workers`,
		Args:              o.parseArgs,
		ValidArgsFunction: completeKeys,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.config.File, "file", "", "publish the file at `PATH` as one message; - is standard input")
	flags.BoolVar(&o.config.Lines, "lines", false, "publish each line of standard input, without its LF or CRLF")
	flags.IntVar(&o.config.Count, "count", 0, "publish `N` times, or the first N lines; 0 is no limit (default once, or every line)")
	flags.Float64Var(&o.config.Rate, "rate", 0, "publish `N` messages a second (default as fast as possible)")
	flags.IntVar(&o.config.WaitSubscribers, "wait", 0, "first wait for `N` subscribers")
	flags.StringVar(&o.config.RequireGroup, "require-group", "", "wait whenever the group `NAME` has no member, so that it gets every message")
	flags.IntVar(&o.config.Priority, "priority", 0, fmt.Sprintf("pass unread messages of a priority below `N`, from 0 to %d", ipc.MaxPriority))
	flags.StringVar(&o.config.Encoding, "encoding", "", "label the payload as `TYPE`, such as application/json")
	flags.BoolVar(&o.config.End, "end", false, "mark the end of the stream after the last message, for sub --until-end")
	return cmd
}

func (o *pubOptions) parseArgs(cmd *cobra.Command, args []string) (err error) {
	config := &o.config
	hasFile := cmd.Flags().Changed("file")
	sources := 0
	for _, given := range []bool{len(args) == 2, hasFile, config.Lines} {
		if given {
			sources++
		}
	}
	validRate := config.Rate == 0 || config.Rate >= pub.MinRate && config.Rate <= pub.MaxRate // false for NaN
	switch {
	case len(args) == 0:
		return usagef("no KEY given")
	case len(args) > 2:
		return usagef("too many arguments; put a MESSAGE with spaces in quotes")
	case sources > 1:
		return usagef("give only one of MESSAGE, --file and --lines")
	case sources == 0 && !config.End:
		return usagef("nothing to publish; give a MESSAGE, --file or --lines")
	case hasFile && config.File == "":
		return usagef("--file needs a path, or - for standard input")
	case !validRate:
		return usagef("--rate is %v, and must be from %v to %v", config.Rate, pub.MinRate, pub.MaxRate)
	case len(config.Encoding) > ipc.MaxEncoding:
		return usagef("--encoding is longer than %d bytes", ipc.MaxEncoding)
	}
	config.Key, err = keyarg.Key(args[0])
	return cmp.Or(err,
		checkRange("count", config.Count, 0, math.MaxInt),
		checkRange("wait", config.WaitSubscribers, 0, math.MaxInt),
		checkRange("priority", config.Priority, 0, ipc.MaxPriority),
	)
}

func (o *pubOptions) run(cmd *cobra.Command, args []string) error {
	config := o.config
	config.Session = sessionConfig(cmd)
	config.TypedKey = args[0]
	config.Stdin = cmd.InOrStdin()
	config.Notes = notes(cmd)
	if len(args) == 2 {
		config.Message = &args[1]
	}
	if !config.Lines && !cmd.Flags().Changed("count") {
		config.Count = 1
	}
	return pub.Run(cmd.Context(), config)
}
