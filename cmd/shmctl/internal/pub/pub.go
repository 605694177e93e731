package pub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/input"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/interrupt"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
)

// Config says what to publish, and how.
type Config struct {
	Session  ipc.Config
	Key      string
	TypedKey string // Key as the user gave it, perhaps as an mq topic, for the notes

	// At most one of these three is set. With none, no message is published.
	Message *string
	File    string // a path, or "-" for Stdin
	Lines   bool   // each line of Stdin is a message

	Count           int     // how many messages to publish; 0 is no limit
	Rate            float64 // messages a second, from MinRate to MaxRate; 0 is no limit
	WaitSubscribers int     // how many to wait for before the first message
	Priority        int
	Encoding        string
	RequireGroup    string
	End             bool // mark the end of the stream after the last message

	Stdin io.Reader
	Notes render.Notes
}

// endless reports whether a signal is the only way to stop, and so is no failure.
func (c *Config) endless() bool { return c.Count == 0 && !c.Lines && !c.End }

// Run publishes until the count is reached, the input ends or ctx is cancelled.
func Run(ctx context.Context, config Config) error {
	published, err := publish(ctx, &config)
	switch {
	case !errors.Is(err, context.Canceled):
		return err
	case config.endless():
		return nil
	}
	return fmt.Errorf("interrupted after %s", render.Count(published, "message"))
}

// publish opens the source and the session, sends the messages, and closes both. The
// source comes first, since the size of the pool depends on it.
func publish(ctx context.Context, config *Config) (published int, err error) {
	messages, err := openSource(ctx, config)
	if err != nil {
		return 0, err
	}
	defer messages.close()
	session, err := ipc.Open(config.Session)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(err, session.Close()) }()
	publisher, err := session.DeclarePublisher(config.Key, ipc.PublisherConfig{
		PoolBytes:    poolBytes(messages.maxBytes()),
		Encoding:     config.Encoding,
		RequireGroup: config.RequireGroup,
		Exclusive:    true,
	})
	if err != nil {
		return 0, err
	}
	if err := publisher.WaitSubscribers(ctx, config.WaitSubscribers); err != nil {
		return 0, err
	}
	out := newOutbox(publisher, config)
	sendErr := sendAll(ctx, messages, out, config.Count)
	return out.published, finish(ctx, config, out, sendErr)
}

// poolBytes returns a pool size that leaves room to fill one message while the one
// before it is being read. Only the part that is touched takes memory.
func poolBytes(maxMessageBytes int) int {
	const headroom = 256 << 20
	return min(2*maxMessageBytes+headroom, ipc.MaxPoolBytes)
}

// sendAll publishes count messages, or as many as there are if count is 0.
func sendAll(ctx context.Context, messages source, out *outbox, count int) error {
	var err error
	for sent := 0; err == nil && (count == 0 || sent < count); sent++ {
		err = messages.sendNext(ctx, out)
	}
	if errors.Is(err, input.ErrEnded) {
		err = nil
	}
	// The messages that came before a fault in the input still go out.
	return cmp.Or(err, out.flush(ctx))
}

// finish waits for groups, marks the end of the stream if it is complete, and closes
// the publisher. err is the error from sending. If groups have failed as well, finish
// returns err and writes their failure as a note.
func finish(ctx context.Context, config *Config, out *outbox, err error) error {
	flushErr := flushGroups(ctx, out.publisher)
	if err == nil && config.End {
		err = out.publisher.End()
	}
	err = cmp.Or(err, out.publisher.Close())
	if errors.Is(err, context.Canceled) && config.endless() {
		err = nil
	}
	groupErr := cmp.Or(checkDropped(out.publisher, out.published), flushErr)
	if err != nil && groupErr != nil {
		config.Notes.Printf("%v", groupErr)
	}
	return cmp.Or(err, groupErr)
}

// flushGroups waits until no job can need redelivery, or for the grace period after a signal.
func flushGroups(ctx context.Context, publisher *ipc.Publisher) error {
	err := publisher.FlushGroups(interrupt.WithGrace(ctx))
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted before groups had finished: what their members have is lost if they go")
	}
	return err
}

// checkDropped returns an error if a group dropped a message, or had no member left to take one.
func checkDropped(publisher *ipc.Publisher, published int) error {
	unattended := publisher.Unattended()
	dropped := publisher.Stats().Dropped + unattended
	if dropped == 0 {
		return nil
	}
	remedy := ""
	if unattended > 0 {
		remedy = "; --require-group waits while a group has no member"
	}
	return fmt.Errorf("groups dropped %d of %s%s", dropped, render.Count(published, "message"), remedy)
}
