package mq

import (
	"cmp"
	"syscall"

	"github.com/samepage-ipc/samepage/ipc"
)

// Subscribe adds a pattern, which applies to every publish that begins after it
// returns. A message that matches several patterns arrives once. Subscribing to
// one pattern twice takes two calls of Unsubscribe to undo.
//
// It checks, in this order, for a nil client or empty pattern (EINVAL), the
// leading slash (EBADMSG), a closed client (EBADF), the size (ENOBUFS) and the
// rest of the pattern's form (EBADMSG).
func (c *Client) Subscribe(pattern string) error {
	if err := c.checkPattern(pattern); err != nil {
		return err
	}
	key, err := Key(pattern)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.inbox.Add(key); err != nil {
		return withErrno(err)
	}
	c.subscriptions[pattern]++
	return nil
}

// Unsubscribe undoes one Subscribe of exactly this pattern, and otherwise fails
// with ENOENT. Messages that are waiting stay.
func (c *Client) Unsubscribe(pattern string) error {
	if err := c.checkPattern(pattern); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.subscriptions[pattern] {
	case 0:
		return noSubscription(pattern)
	case 1:
		key, _ := Key(pattern) // Subscribe has checked it
		if err := c.inbox.Remove(key); err != nil {
			return withErrno(err)
		}
		delete(c.subscriptions, pattern)
	default:
		c.subscriptions[pattern]--
	}
	return nil
}

// noSubscription returns the error for a pattern that is not subscribed to. As in psmq, its errno
// is ENOENT even if the pattern is malformed.
func noSubscription(pattern string) error {
	kind := ipc.ErrInvalid
	if _, err := Key(pattern); err != nil {
		kind = ipc.ErrInvalidKey
	}
	return failf(syscall.ENOENT, "%w: there is no subscription to %q; give the pattern as it was subscribed to", kind, pattern)
}

// checkPattern makes the checks that Subscribe and Unsubscribe share, in psmq's order.
func (c *Client) checkPattern(pattern string) error {
	if c == nil {
		return errNilClient
	}
	return cmp.Or(checkStart(pattern), c.checkOpen(), c.checkSize(pattern, 0))
}
