package sub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/periodic"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/printer"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
)

// Config says what to subscribe to, when to stop and how to print.
type Config struct {
	Session ipc.Config
	KeyExpr string
	Queue   ipc.Queue
	Group   string

	Count      int           // stop after this many samples; 0 is no limit
	Timeout    time.Duration // stop when no sample has come for this long; 0 is no limit
	UntilEnd   bool          // stop when the last publisher has gone
	Publishers int           // with UntilEnd, how many must have come and gone first

	Printer printer.Config
	Notes   render.Notes
}

// Run prints samples until the config says to stop, ctx is cancelled, or the reader of
// the output has gone. The last of those needs the caller to ignore SIGPIPE.
func Run(ctx context.Context, config Config) (err error) {
	session, err := ipc.Open(config.Session)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, session.Close()) }()
	subscriber, err := session.DeclareSubscriber(config.KeyExpr, ipc.SubscriberConfig{
		Queue:         config.Queue,
		Group:         config.Group,
		ReportEnds:    config.UntilEnd,
		Publishers:    config.Publishers,
		Exclusive:     true,
		QuietStranded: true, // closeSubscriber reports them
	})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, closeSubscriber(subscriber)) }()
	stopReporting := reportLosses(subscriber, config.Notes)
	defer stopReporting()

	out := printer.New(ctx, config.Printer)
	r := receiver{config: config, subscriber: subscriber, out: out}
	receiveErr := r.printAll(ctx)
	err = cmp.Or(out.Flush(), receiveErr)
	if errors.Is(err, syscall.EPIPE) {
		return nil // the reader has had enough, as head does
	}
	return err
}

// closeSubscriber closes the subscriber, and fails if that loses jobs.
func closeSubscriber(subscriber *ipc.Subscriber) error {
	err := subscriber.Close()
	if lost := subscriber.Stats().Stranded; lost > 0 {
		return fmt.Errorf("lost %s that no publisher is left to give to another member", render.Count(lost, "message"))
	}
	return err
}

// reportLosses writes a note about new losses once a second, and a last time on stop.
// It asks the subscriber rather than its samples, so it also sees the losses that no
// sample follows, and it works while the output is blocked.
func reportLosses(subscriber *ipc.Subscriber, notes render.Notes) (stop func()) {
	var reported uint64
	report := func() {
		if missed := subscriber.Stats().Missed; missed > reported {
			notes.Printf("missed %s (%d in all)", render.Count(missed-reported, "message"), missed)
			reported = missed
		}
	}
	stopRepeating := periodic.Start(time.Second, report)
	return func() {
		stopRepeating()
		report()
	}
}
