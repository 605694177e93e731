package rpc

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/samepage-ipc/samepage/internal/leader"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

const (
	replyDepth      = 64      // replies that a server can be ahead of the client
	maxHeldReplies  = 1 << 14 // in the caller's hands, or set aside for another call
	rollPoolBytes   = 64 << 20
	noticePoolBytes = 4 << 20 // for as many as can be queued or set aside
)

// ClientConfig configures a client. The zero value is the default.
type ClientConfig struct {
	// PoolBytes is the budget for all requests under way, and so the largest.
	// The default is 256 MiB.
	PoolBytes int
}

// Client calls the servers of one key.
type Client struct {
	session  *ipc.Session
	key      string
	requests *ipc.Publisher
	replies  *ipc.Subscriber
	rolls    *ipc.Publisher
	rolling  sync.Mutex // so that rolls go out in the order of their making

	mu        sync.Mutex
	newest    uint64
	open      []*call // by number
	spare     []*call
	receivers leader.Group // the calls that wait for a reply
	closed    bool
	notices   *ipc.Publisher // from the first dropped request on
}

// NewClient returns a client for a concrete key. No server need be running yet.
func NewClient(s *ipc.Session, key string, cfg ClientConfig) (_ *Client, err error) {
	if err := keyexpr.ValidateKey(key); err != nil {
		return nil, err
	}
	c := &Client{session: s, key: key}
	// With one death allowed, only a request that no server has taken can move.
	// Others may watch the calls, and are no servers.
	c.requests, err = s.DeclarePublisher(callPrefix+key, ipc.PublisherConfig{
		PoolBytes: cfg.PoolBytes, CountGroup: group, MaxDeaths: 1, OnDrop: c.dropped,
	})
	if err != nil {
		return nil, err
	}
	name := clientName(c.requests.Source())
	c.replies, err = s.DeclareSubscriber(replyPrefix+name, ipc.SubscriberConfig{Queue: ipc.FIFO(replyDepth), MaxHeld: maxHeldReplies})
	if err != nil {
		return nil, errors.Join(err, c.requests.Close())
	}
	c.rolls, err = s.DeclarePublisher(cancelPrefix+name+"/"+key, ipc.PublisherConfig{PoolBytes: rollPoolBytes, History: 1})
	if err != nil {
		return nil, errors.Join(err, c.requests.Close(), c.replies.Close())
	}
	return c, nil
}

// WaitServer waits until the key has a server.
func (c *Client) WaitServer(ctx context.Context) error { return c.requests.WaitSubscribers(ctx, 1) }

// Loan returns memory for a request, as [ipc.Publisher.Loan] does.
func (c *Client) Loan(ctx context.Context, size int) (ipc.Loan, error) {
	return c.requests.Loan(ctx, size)
}

// Call sends a request and waits for its reply, which the caller must release. It
// uses up the loan, whatever it returns. If the context ends first, the handler's
// does too. A handler that streams needs [Client.Stream].
func (c *Client) Call(ctx context.Context, request ipc.Loan) (ipc.Sample, error) {
	call, err := c.start(ctx, request)
	if err != nil {
		return ipc.Sample{}, err
	}
	reply, kind, err := c.next(ctx, call)
	if err == nil && kind == kindPart {
		reply.Release()
		reply, err = ipc.Sample{}, fmt.Errorf("%w: the handler of %q streams its replies; use Stream", ipc.ErrInvalid, c.key)
	}
	c.finish(call, kind == kindPart)
	return reply, err
}

// CallBytes is [Client.Call] with a copy of the request and of the reply.
func (c *Client) CallBytes(ctx context.Context, request []byte) ([]byte, error) {
	loan, err := c.Loan(ctx, len(request))
	if err != nil {
		return nil, err
	}
	copy(loan.Bytes(), request)
	reply, err := c.Call(ctx, loan)
	if err != nil {
		return nil, err
	}
	defer reply.Release()
	return append([]byte{}, reply.Payload()...), nil
}

// Close ends the calls under way with [ipc.ErrClosed], and cancels their handlers.
// Replies that have been returned stay valid until released.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	for _, call := range c.open {
		call.discard()
		call.caller.Wake()
	}
	notices := c.notices
	c.mu.Unlock()
	err := errors.Join(c.replies.Close(), c.requests.Close(), c.rolls.Close())
	if notices != nil {
		err = errors.Join(err, notices.Close())
	}
	return err
}

func (c *Client) closedError() error {
	return fmt.Errorf("%w: the client of %q, or its session, has been closed", ipc.ErrClosed, c.key)
}

// dropped answers for a server that cannot. As a reply like any other, the notice
// comes after all that the server did send.
func (c *Client) dropped(d ipc.Drop) {
	var kind uint64
	switch {
	case d.Group == group && d.Cause == ipc.DropNoMember:
		kind = kindNoServer
	case d.Group == group && d.Cause == ipc.DropPoisoned:
		kind = kindDied
	default: // a watcher's loss, or the call has failed already
		return
	}
	id, _ := parseHeader(d.Attachment)
	h := newHeader(id, kind)
	notices, err := c.noticePublisher()
	if err == nil {
		_, err = notices.Put(context.Background(), nil, ipc.WithAttachment(h[:]))
	}
	if err != nil && !errors.Is(err, ipc.ErrClosed) {
		c.session.Logger().Warn("rpc: cannot tell a call that its server has gone", "key", c.key, "cause", err)
	}
}

// noticePublisher has a pool of its own, since the user may have filled the session's.
func (c *Client) noticePublisher() (_ *ipc.Publisher, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, c.closedError()
	}
	if c.notices == nil {
		c.notices, err = c.session.DeclarePublisher(replyPrefix+clientName(c.requests.Source()), ipc.PublisherConfig{PoolBytes: noticePoolBytes})
	}
	return c.notices, err
}
