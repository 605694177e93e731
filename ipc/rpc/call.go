package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/leader"
	"github.com/samepage-ipc/samepage/ipc"
)

// One of a client's waiting calls receives, and sets aside what is for the others.
// A call that is alone thus gets its reply with no other goroutine involved.

// call is a request that awaits replies. It is guarded by its client's lock.
type call struct {
	id     uint64
	aside  []ipc.Sample
	caller leader.Follower
}

func (c *call) discard() {
	ipc.ReleaseAll(c.aside)
	c.aside = nil
}

func (c *Client) start(ctx context.Context, request ipc.Loan) (*call, error) {
	if ctx.Err() != nil {
		request.Discard()
		return nil, c.gaveUp(ctx)
	}
	var deadline uint64
	if at, ok := ctx.Deadline(); ok {
		const century = 100 * 365 * 24 * time.Hour // keeps the sum in range
		deadline = uint64(clock.Machine() + int64(min(time.Until(at), century)))
	}
	call := c.newCall()
	h := newHeader(call.id, deadline)
	reached, err := c.requests.Publish(ctx, request, ipc.WithAttachment(h[:]))
	if err == nil && reached == 0 {
		err = noServer(c.key)
	}
	if err != nil {
		c.finish(call, reached > 0)
		return nil, err
	}
	return call, nil
}

func (c *Client) newCall() (next *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.spare) - 1; last >= 0 {
		next, c.spare = c.spare[last], c.spare[:last]
	} else {
		next = new(call)
	}
	c.newest++
	next.id, c.open = c.newest, append(c.open, next)
	return next
}

func (c *Client) find(id uint64) (at int, found bool) {
	return slices.BinarySearchFunc(c.open, id, func(c *call, id uint64) int { return cmp.Compare(c.id, id) })
}

// finish forgets a call. If it is to be cancelled, the servers are told.
func (c *Client) finish(call *call, cancel bool) {
	c.mu.Lock()
	at, _ := c.find(call.id)
	c.open, c.spare = slices.Delete(c.open, at, at+1), append(c.spare, call)
	call.discard()
	c.mu.Unlock()
	if cancel {
		c.sendRoll()
	}
}

func (c *Client) sendRoll() {
	c.rolling.Lock()
	defer c.rolling.Unlock()
	c.mu.Lock()
	r := roll{newest: c.newest}
	for _, call := range c.open {
		r.open = append(r.open, call.id)
	}
	c.mu.Unlock()
	// Servers take rolls in a Ring, so this never waits for them.
	if _, err := c.rolls.Put(context.Background(), r.encode()); err != nil && !errors.Is(err, ipc.ErrClosed) {
		c.session.Logger().Warn("rpc: cannot cancel a call", "key", c.key, "cause", err)
	}
}

// next returns a call's next reply. If no reply came, the kind is kindPart, since
// the call is not over for its server.
func (c *Client) next(ctx context.Context, call *call) (reply ipc.Sample, kind uint64, err error) {
	if reply, err = c.await(ctx, call); err != nil {
		return reply, kindPart, err
	}
	switch _, kind = parseHeader(reply.Attachment()); kind {
	case kindPart, kindLast, kindEnd:
		return reply, kind, nil
	case kindDied:
		err = serverDied(c.key)
	case kindNoServer:
		err = noServer(c.key)
	default:
		text := string(reply.Attachment()[len(header{}):])
		err = &Error{Key: c.key, Message: text, Panicked: kind == kindPanicked, expired: kind == kindExpired}
	}
	reply.Release()
	return ipc.Sample{}, kind, err
}

// await returns a call's next reply. Of the calls that wait, the leader receives for all.
func (c *Client) await(ctx context.Context, call *call) (ipc.Sample, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch {
		case c.closed:
			return ipc.Sample{}, c.closedError()
		case ctx.Err() != nil:
			return ipc.Sample{}, c.gaveUp(ctx)
		case len(call.aside) > 0:
			reply := call.aside[0]
			call.aside = call.aside[1:]
			return reply, nil
		}
		if leads := c.receivers.Acquire(ctx, &c.mu, &call.caller, time.Time{}); leads {
			reply, err := c.read(ctx, call.id)
			c.receivers.Release()
			return reply, err
		}
	}
}

// read leaves the lock to receive, until a reply comes for that call.
func (c *Client) read(ctx context.Context, own uint64) (ipc.Sample, error) {
	for {
		c.mu.Unlock()
		reply, err := c.replies.Recv(ctx)
		c.mu.Lock()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return reply, c.gaveUp(ctx)
		case errors.Is(err, ipc.ErrClosed), errors.Is(err, ipc.ErrDisconnected):
			return reply, c.closedError()
		default:
			return reply, fmt.Errorf("rpc: receiving replies from %q: %w", c.key, err)
		}
		id, _ := parseHeader(reply.Attachment())
		if id == own {
			return reply, nil
		}
		if at, found := c.find(id); found && !c.closed {
			c.open[at].aside = append(c.open[at].aside, reply)
			c.open[at].caller.Wake()
		} else {
			reply.Release()
		}
	}
}

func (c *Client) gaveUp(ctx context.Context) error {
	return fmt.Errorf("rpc: calling %q: %w", c.key, ctx.Err())
}
