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
	replyDepth            = 64      // replies that a server can be ahead of the client
	maxHeldReplies        = 1 << 14 // in the user's hands, or in calls' inboxes
	cancellationPoolBytes = 64 << 20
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

	cancelMu      sync.Mutex // keeps cancellations in the order of their making; taken before mu
	cancellations *ipc.Publisher

	mu        sync.Mutex
	newestID  uint64  // calls are numbered from 1
	open      []*call // by number
	freeCalls []*call
	waiting   leader.Group   // the calls that wait for a reply
	notices   *ipc.Publisher // nil until a request is lost
	closed    bool
}

// NewClient returns a client for a concrete key. No server need be running yet.
func NewClient(s *ipc.Session, key string, cfg ClientConfig) (_ *Client, err error) {
	if err := keyexpr.ValidateKey(key); err != nil {
		return nil, err
	}
	c := &Client{session: s, key: key}
	c.requests, err = s.DeclarePublisher(callPrefix+key, ipc.PublisherConfig{
		PoolBytes:  cfg.PoolBytes,
		CountGroup: serverGroup, // other subscribers may watch the calls, and are not servers
		MaxDeaths:  1,           // only a request that no server has started can go to another
		OnDrop:     c.onDrop,
	})
	if err != nil {
		return nil, err
	}
	self := c.requests.Source()
	c.replies, err = s.DeclareSubscriber(replyKey(self), ipc.SubscriberConfig{Queue: ipc.FIFO(replyDepth), MaxHeld: maxHeldReplies})
	if err != nil {
		return nil, errors.Join(err, c.requests.Close())
	}
	// The history gives the latest cancellation to a server that starts later.
	c.cancellations, err = s.DeclarePublisher(cancelKey(self, key), ipc.PublisherConfig{PoolBytes: cancellationPoolBytes, History: 1})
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
	call, err := c.startCall(ctx, request)
	if err != nil {
		return ipc.Sample{}, err
	}
	reply, kind, err := c.nextReply(ctx, call)
	if err == nil && kind == kindPart {
		reply.Release()
		reply = ipc.Sample{}
		err = fmt.Errorf("%w: the handler of %q streams its replies; use Stream", ipc.ErrInvalid, c.key)
	}
	c.finishCall(call, kind == kindPart)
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
		call.releaseInbox()
		call.follower.Wake()
	}
	notices := c.notices
	c.mu.Unlock()
	err := errors.Join(c.replies.Close(), c.requests.Close(), c.cancellations.Close())
	if notices != nil {
		err = errors.Join(err, notices.Close())
	}
	return err
}
