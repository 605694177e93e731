package mq

import (
	"context"
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/internal/lazyctx"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
)

// Publish sends a copy of payload, which may be nil, to every client with a
// matching subscription, and returns how many got it. Reaching none is no error.
// Priorities run from 0 to [ipc.MaxPriority], and a session can use 64 different ones.
//
// It checks, in this order, for a nil client or empty topic (EINVAL), the size
// (ENOBUFS), the topic's form (EBADMSG), a closed client (EBADF) and a nil context
// or bad priority (EINVAL). The context matters only while it waits for a full subscriber
// or for memory, and then as in [ipc.Publisher.Publish].
func (c *Client) Publish(ctx context.Context, topic string, payload []byte, prio int) (reached int, err error) {
	switch {
	case c == nil:
		return 0, errNilClient
	case topic == "":
		return 0, errEmptyTopic
	}
	if err := c.checkSize(topic, len(payload)); err != nil {
		return 0, err
	}
	key, wildcard, err := translate(topic)
	if err != nil {
		return 0, err
	}
	if wildcard {
		return 0, badTopic(topic, "has a wildcard level, which only a subscription may")
	}
	if err := c.checkOpen(); err != nil {
		return 0, err
	}
	switch {
	case ctx == nil:
		err = argument.ErrNilContext
	case ctx.Done() == nil: // only Close can end the wait
		reached, err = c.session.Put(c.lifetime, key, payload, ipc.WithPriority(prio))
	default:
		either := lazyctx.New(lazyctx.Options{Parent: ctx, Also: c.lifetime})
		reached, err = c.session.Put(either, key, payload, ipc.WithPriority(prio))
		either.Release()
	}
	switch {
	case err == nil:
		return reached, nil
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return reached, fmt.Errorf("%w: %w", errClosed, err)
	}
	return reached, withErrno(err)
}
