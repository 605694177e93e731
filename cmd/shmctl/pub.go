package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
)

type pubOptions struct {
	key, file, encoding   string
	requireGroup          string
	lines, end            bool
	count, wait, priority int
	rate                  float64
}

func newPubCommand() *cobra.Command {
	var o pubOptions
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
		Args: func(cmd *cobra.Command, args []string) error { return o.check(cmd, args) },
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.file, "file", "", "publish the file at `PATH` as one message; - is standard input")
	flags.BoolVar(&o.lines, "lines", false, "publish each line of standard input, without its LF or CRLF")
	flags.IntVar(&o.count, "count", 0, "publish `N` times, or the first N lines; 0 is no limit (default once, or every line)")
	flags.Float64Var(&o.rate, "rate", 0, "publish `N` messages a second (default as fast as possible)")
	flags.IntVar(&o.wait, "wait", 0, "first wait for `N` subscribers")
	flags.StringVar(&o.requireGroup, "require-group", "", "wait whenever the group `NAME` has no member, so that it gets every message")
	flags.IntVar(&o.priority, "priority", 0, fmt.Sprintf("pass unread messages of a priority below `N`, from 0 to %d", ipc.MaxPriority))
	flags.StringVar(&o.encoding, "encoding", "", "label the payload as `TYPE`, such as application/json")
	flags.BoolVar(&o.end, "end", false, "mark the end of the stream after the last message, for sub --until-end")
	return cmd
}

func (o *pubOptions) check(cmd *cobra.Command, args []string) error {
	inputs := len(args) - 1
	if cmd.Flags().Changed("file") {
		inputs++
	}
	if o.lines {
		inputs++
	}
	switch {
	case len(args) == 0:
		return usagef("no KEY given")
	case len(args) > 2:
		return usagef("too many arguments; put a MESSAGE with spaces in quotes")
	case inputs > 1:
		return usagef("give only one of MESSAGE, --file and --lines")
	case inputs == 0 && !o.end:
		return usagef("nothing to publish; give a MESSAGE, --file or --lines")
	case cmd.Flags().Changed("file") && o.file == "":
		return usagef("--file needs a path, or - for standard input")
	case o.rate != 0 && (math.IsNaN(o.rate) || o.rate < minRate || o.rate > maxRate):
		return usagef("--rate is %v, and must be from %v to %v", o.rate, minRate, maxRate)
	case len(o.encoding) > ipc.MaxEncoding:
		return usagef("--encoding is longer than %d bytes", ipc.MaxEncoding)
	}
	var err error
	o.key, err = publishedKey(args[0])
	return cmp.Or(err,
		checkFlagRange("count", o.count, 0, math.MaxInt),
		checkFlagRange("wait", o.wait, 0, math.MaxInt),
		checkFlagRange("priority", o.priority, 0, ipc.MaxPriority),
	)
}

func (o *pubOptions) run(cmd *cobra.Command, args []string) error {
	if !o.lines && !cmd.Flags().Changed("count") {
		o.count = 1
	}
	out := &outbox{pacer: pacer{rate: o.rate}, unheard: func(matched bool) {
		if matched {
			notef(cmd, "a message reached nobody: the subscribers to %q missed it ('shmctl doctor' tells why)", args[0])
		} else {
			notef(cmd, "a message reached nobody: no subscriber matches %q (--wait 1 waits for one)", args[0])
		}
	}}
	if o.priority != 0 {
		out.options = append(out.options, ipc.WithPriority(o.priority))
	}
	err := o.publish(cmd, args, out)
	switch {
	case !errors.Is(err, context.Canceled):
		return err
	case o.endless():
		return nil
	}
	return fmt.Errorf("interrupted after %s", messageCount(uint64(out.published)))
}

func (o *pubOptions) publish(cmd *cobra.Command, args []string, out *outbox) (err error) {
	ctx := cmd.Context()
	in, err := o.openInput(cmd, args[1:])
	if err != nil {
		return err
	}
	defer in.close()
	session, err := openSession(cmd)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, session.Close()) }()
	out.publisher, err = session.DeclarePublisher(o.key, ipc.PublisherConfig{
		PoolBytes: poolBytesFor(in.largest()), Encoding: o.encoding, RequireGroup: o.requireGroup, Exclusive: true,
	})
	if err != nil {
		return err
	}
	if err := out.publisher.WaitSubscribers(ctx, o.wait); err != nil {
		return err
	}
	for n := 0; err == nil && (o.count == 0 || n < o.count); n++ {
		err = in.sendNext(ctx, out)
	}
	if errors.Is(err, errInputEnded) {
		err = nil
	}
	// What came before a fault in the input still goes out.
	err = cmp.Or(err, out.flush(ctx))
	unfinished := awaitGroups(ctx, out.publisher)
	if err == nil && o.end {
		err = out.publisher.End()
	}
	err = cmp.Or(err, out.publisher.Close())
	unattended := out.publisher.Unattended()
	if dropped := out.publisher.Stats().Dropped + unattended; dropped > 0 {
		unfinished = fmt.Errorf("groups dropped %d of %s", dropped, messageCount(uint64(out.published)))
		if unattended > 0 {
			unfinished = fmt.Errorf("%w; --require-group waits while a group has no member", unfinished)
		}
	}
	if errors.Is(err, context.Canceled) && o.endless() {
		err = nil
	}
	if unfinished != nil && err != nil {
		notef(cmd, "%v", unfinished)
	}
	return cmp.Or(err, unfinished)
}

// endless reports whether a signal is the only way to stop.
func (o *pubOptions) endless() bool { return o.count == 0 && !o.lines && !o.end }

// awaitGroups waits until no job can need redelivery, or a little past a signal.
func awaitGroups(ctx context.Context, publisher *ipc.Publisher) error {
	err := publisher.FlushGroups(withGrace(ctx))
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted before groups had finished: what their members have is lost if they go")
	}
	return err
}

func (o *pubOptions) openInput(cmd *cobra.Command, message []string) (input, error) {
	switch {
	case o.lines:
		return &lineInput{source: cmd.InOrStdin(), limit: maxStreamed}, nil
	case o.file == "-":
		return readWhole(cmd.Context(), cmd.InOrStdin(), "standard input", maxStreamed)
	case o.file != "":
		return openFileInput(cmd.Context(), o.file)
	case len(message) > 0:
		return bytesInput(message[0]), nil
	}
	return noInput{}, nil
}

// poolBytesFor leaves room to fill one message while the last is being read.
// Only the memory that is touched is used.
func poolBytesFor(largest int) int {
	const headroom = 256 << 20
	return min(2*largest+headroom, ipc.MaxPoolBytes)
}

func messageCount(n uint64) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}
