package mq

import (
	"context"
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// Publish sends a copy of payload, which may be nil, to every client with a
// matching subscription, and returns how many got it. Reaching none is no error.
// Priorities run from 0 to [ipc.MaxPriority], and a session can use 64 different ones.
//
// It checks, in this order, for a nil client or empty topic (EINVAL), the size
// (ENOBUFS), the topic's form (EBADMSG), a closed client (EBADF) and the priority
// (EINVAL). The context matters only while it waits for a full subscriber or for
// memory, and then as in [ipc.Publisher.Publish].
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
	if ctx.Done() == nil {
		reached, err = c.session.Put(c.life, key, payload, ipc.WithPriority(prio))
	} else {
		either := joinContexts(ctx, c.life)
		reached, err = c.session.Put(either, key, payload, ipc.WithPriority(prio))
		either.release()
	}
	switch {
	case err == nil:
		return reached, nil
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return reached, fmt.Errorf("%w: %w", errClosed, err)
	}
	return reached, withErrno(err)
}
