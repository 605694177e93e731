package bridge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	retryPause     = 100 * time.Millisecond
	warningSeconds = 10
)

// openStream returns the prefix's stream. One that exists is used as it is. A new one
// keeps a message until every importer has it, and refuses more when it is full.
func (b *Bridge) openStream(ctx context.Context) (jetstream.Stream, error) {
	name := strings.ReplaceAll(b.config.Prefix, ".", "~")
	stream, err := b.jetStream.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = b.jetStream.CreateStream(ctx, jetstream.StreamConfig{
			Name:      name,
			Subjects:  []string{b.config.Prefix + ".>", b.config.Prefix + marksSuffix + ".>"},
			Storage:   jetstream.FileStorage,
			Retention: jetstream.InterestPolicy,
			Discard:   jetstream.DiscardNew,
			MaxBytes:  int64(b.config.StreamBytes),
		})
	}
	if err != nil {
		return nil, fmt.Errorf("opening the stream %q, for which the server needs JetStream (nats-server -js): %w", name, err)
	}
	limit := stream.CachedInfo().Config.MaxBytes
	if limit <= 0 {
		limit = DefaultStreamBytes
	}
	b.streamBytes.Store(limit)
	return stream, nil
}

// whileConnected cuts try short if the connection breaks, since no answer will come.
func (b *Bridge) whileConnected(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.attempts.Store(&cancel, nil)
	defer b.attempts.Delete(&cancel)
	return try(ctx)
}

func (b *Bridge) cancelAttempts() {
	for cancel := range b.attempts.Range {
		(*cancel.(*context.CancelFunc))()
	}
}

// retry calls try until it succeeds or ctx ends, and logs the first failure unless another was logged lately.
func (b *Bridge) retry(ctx context.Context, what string, try func(context.Context) error) error {
	for logged := false; ctx.Err() == nil; logged = true {
		err := b.whileConnected(ctx, try)
		if err == nil {
			return nil
		}
		if now, last := time.Now().Unix(), b.lastWarning.Load(); !logged && ctx.Err() == nil && now-last >= warningSeconds {
			b.lastWarning.Store(now)
			b.log.Warn("trying again: "+what, "cause", plainly(err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
	return fmt.Errorf("the bridge stopped while %s: %w", what, ctx.Err())
}
