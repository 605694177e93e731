package rpc

import (
	"context"
	"errors"

	"github.com/samepage-ipc/samepage/ipc"
)

// A notice is a reply that a client sends to itself, on behalf of a server that cannot answer.
// Since it travels as any other reply does, it comes after all that the server did send.

// noticePoolBytes has room for as many notices as can be queued or in calls' inboxes.
const noticePoolBytes = 4 << 20

// onDrop sends a notice to the call whose request the servers' group has lost.
func (c *Client) onDrop(drop ipc.Drop) {
	if drop.Group != serverGroup { // another group that only watches the calls
		return
	}
	var kind replyKind
	switch drop.Cause {
	case ipc.DropNoMember:
		kind = kindNoServer
	case ipc.DropPoisoned:
		kind = kindDied
	default: // the call has failed already
		return
	}
	id, _ := parseRequestHeader(drop.Attachment)
	if err := c.sendNotice(id, kind); err != nil && !errors.Is(err, ipc.ErrClosed) {
		c.session.Logger().Warn("rpc: cannot tell a call that its server has gone", "key", c.key, "cause", err)
	}
}

func (c *Client) sendNotice(id uint64, kind replyKind) error {
	notices, err := c.noticePublisher()
	if err != nil {
		return err
	}
	h := replyHeader(id, kind)
	_, err = notices.Put(context.Background(), nil, ipc.WithAttachment(h[:]))
	return err
}

// noticePublisher returns the publisher of notices, which it declares on first use. That has a pool
// of its own, since the user may have filled the session's.
func (c *Client) noticePublisher() (_ *ipc.Publisher, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, c.closedError()
	}
	if c.notices == nil {
		c.notices, err = c.session.DeclarePublisher(replyKey(c.requests.Source()), ipc.PublisherConfig{PoolBytes: noticePoolBytes})
	}
	return c.notices, err
}
