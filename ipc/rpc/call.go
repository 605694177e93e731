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
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
)

// All of a client's replies arrive in one queue. Of the calls that wait, the leader receives from
// it, and puts each reply that is not its own in the inbox of the call that it belongs to.
// A call that is alone thus gets its reply with no other goroutine involved.

// call is a request that awaits replies. It is guarded by its client's lock.
type call struct {
	id       uint64
	inbox    []ipc.Sample // replies that another call has received for this one, oldest first
	follower leader.Follower
}

func (c *call) releaseInbox() {
	ipc.ReleaseAll(c.inbox)
	c.inbox = nil
}

// startCall publishes a request, and uses up its loan. Unless it fails, the caller must pass the
// call to finishCall.
func (c *Client) startCall(ctx context.Context, request ipc.Loan) (*call, error) {
	if ctx == nil {
		request.Discard()
		return nil, argument.ErrNilContext
	}
	if ctx.Err() != nil {
		request.Discard()
		return nil, c.contextError(ctx)
	}
	deadline := machineDeadline(ctx)
	call := c.openCall()
	h := requestHeader(call.id, deadline)
	reached, err := c.requests.Publish(ctx, request, ipc.WithAttachment(h[:]))
	if err == nil && reached == 0 {
		err = noServer(c.key)
	}
	if err != nil {
		c.finishCall(call, reached > 0)
		return nil, err
	}
	return call, nil
}

// machineDeadline returns a context's deadline in the clock that all processes share, or 0 for none.
func machineDeadline(ctx context.Context) uint64 {
	at, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	const century = 100 * 365 * 24 * time.Hour // keeps the sum in range
	return uint64(clock.Machine() + int64(min(time.Until(at), century)))
}

// openCall numbers a new call, and adds it to the open ones.
func (c *Client) openCall() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	var opened *call
	if last := len(c.freeCalls) - 1; last >= 0 {
		opened = c.freeCalls[last]
		c.freeCalls = c.freeCalls[:last]
	} else {
		opened = new(call)
	}
	c.newestID++
	opened.id = c.newestID
	c.open = append(c.open, opened)
	return opened
}

// indexOfCall returns where a call is among the open ones. It needs the lock.
func (c *Client) indexOfCall(id uint64) (at int, found bool) {
	return slices.BinarySearchFunc(c.open, id, func(c *call, id uint64) int { return cmp.Compare(c.id, id) })
}

// finishCall forgets a call, and releases the replies that it has not taken. With cancel, which is
// for a call that a server may still be running, it also tells the servers.
func (c *Client) finishCall(call *call, cancel bool) {
	c.mu.Lock()
	at, _ := c.indexOfCall(call.id)
	c.open = slices.Delete(c.open, at, at+1)
	c.freeCalls = append(c.freeCalls, call)
	call.releaseInbox()
	c.mu.Unlock()
	if cancel {
		c.sendCancellation()
	}
}

// sendCancellation tells the servers to cancel every call that is not open.
func (c *Client) sendCancellation() {
	c.cancelMu.Lock()
	defer c.cancelMu.Unlock()
	c.mu.Lock()
	message := cancellation{newest: c.newestID}
	for _, call := range c.open {
		message.open = append(message.open, call.id)
	}
	c.mu.Unlock()
	// Servers take cancellations in a Ring, so this never waits for them.
	_, err := c.cancellations.Put(context.Background(), message.encode())
	if err != nil && !errors.Is(err, ipc.ErrClosed) {
		c.session.Logger().Warn("rpc: cannot cancel a call", "key", c.key, "cause", err)
	}
}

// nextReply waits for a call's next reply, and turns one that reports a failure into an error.
// If no reply came, the kind is kindPart, since the call is not over for its server.
func (c *Client) nextReply(ctx context.Context, call *call) (ipc.Sample, replyKind, error) {
	reply, err := c.awaitReply(ctx, call)
	if err != nil {
		return reply, kindPart, err
	}
	_, kind := parseReplyHeader(reply.Attachment())
	switch kind {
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

// awaitReply returns a call's next reply, from its inbox or by receiving as the leader.
func (c *Client) awaitReply(ctx context.Context, call *call) (ipc.Sample, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch {
		case c.closed:
			return ipc.Sample{}, c.closedError()
		case ctx.Err() != nil:
			return ipc.Sample{}, c.contextError(ctx)
		case len(call.inbox) > 0:
			reply := call.inbox[0]
			call.inbox = call.inbox[1:]
			return reply, nil
		}
		if leads := c.waiting.Acquire(ctx, &c.mu, &call.follower, time.Time{}); leads {
			reply, err := c.receiveAsLeader(ctx, call.id)
			c.waiting.Release()
			return reply, err
		}
	}
}

// receiveAsLeader receives replies until one is for the leader's own call, and hands the others
// to theirs. It needs the lock, which it leaves while it receives.
func (c *Client) receiveAsLeader(ctx context.Context, ownID uint64) (ipc.Sample, error) {
	for {
		c.mu.Unlock()
		reply, err := c.replies.Recv(ctx)
		c.mu.Lock()
		if err != nil {
			return ipc.Sample{}, c.receiveError(ctx, err)
		}
		id, _ := parseReplyHeader(reply.Attachment())
		if id == ownID {
			return reply, nil
		}
		if at, found := c.indexOfCall(id); found && !c.closed {
			owner := c.open[at]
			owner.inbox = append(owner.inbox, reply)
			owner.follower.Wake()
		} else {
			reply.Release()
		}
	}
}

// receiveError returns what a failure to receive replies means for a call.
func (c *Client) receiveError(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return c.contextError(ctx)
	case errors.Is(err, ipc.ErrClosed), errors.Is(err, ipc.ErrDisconnected):
		return c.closedError()
	}
	return fmt.Errorf("rpc: receiving replies from %q: %w", c.key, err)
}

func (c *Client) contextError(ctx context.Context) error {
	return fmt.Errorf("rpc: calling %q: %w", c.key, ctx.Err())
}

func (c *Client) closedError() error {
	return fmt.Errorf("%w: the client of %q, or its session, has been closed", ipc.ErrClosed, c.key)
}
