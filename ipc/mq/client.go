package mq

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
)

const (
	defaultDepth      = 256
	defaultMaxMessage = 1 << 20

	// placeholderKey declares a subscriber that has no subscription yet. No topic has this key.
	placeholderKey = "@mq/none"
)

// Config configures a client. The zero value is the default.
type Config struct {
	// Depth is how many unread messages the client keeps of each sending session
	// and priority. The default is 256.
	Depth int
	// MaxMessage bounds what the client publishes: the topic's length, plus one,
	// plus the payload's. The default is 1 MiB.
	MaxMessage int
	// ReplyTimeout is how long publishers wait when this client is full. By
	// default they do not.
	ReplyTimeout time.Duration
	// Logger is told of the first miss. The default is the session's.
	Logger *slog.Logger
}

// Client publishes on topics and receives from its subscriptions. Make one with [Open].
type Client struct {
	config  Config
	session *ipc.Session
	inbox   *ipc.Subscriber

	lifetime    context.Context // ends at Close
	endLifetime context.CancelFunc

	received   atomic.Uint64 // counted only until the first miss
	missLogged atomic.Bool

	mu            sync.Mutex
	subscriptions map[string]int // how many times each pattern is subscribed to
}

// Open returns a client with no subscriptions. It publishes from the session's
// own pool, as [ipc.Session.Put] does.
func Open(s *ipc.Session, cfg Config) (*Client, error) {
	switch {
	case s == nil:
		return nil, failf(syscall.EINVAL, "%w: an mq client needs a session from ipc.Open", ipc.ErrInvalid)
	case cfg.MaxMessage < 0:
		return nil, failf(syscall.EINVAL, "%w: MaxMessage %d is negative", ipc.ErrInvalid, cfg.MaxMessage)
	case cfg.ReplyTimeout < 0:
		return nil, failf(syscall.EINVAL, "%w: ReplyTimeout %v is negative", ipc.ErrInvalid, cfg.ReplyTimeout)
	}
	if err := argument.CheckRange("Depth", cfg.Depth, 0, ipc.MaxCapacity); err != nil {
		return nil, withErrno(err)
	}
	cfg.Depth = cmp.Or(cfg.Depth, defaultDepth)
	cfg.Logger = cmp.Or(cfg.Logger, s.Logger())
	queue := ipc.FIFO(cfg.Depth).BlockAtMost(cfg.ReplyTimeout)
	inbox, err := s.DeclareSubscriber(placeholderKey, ipc.SubscriberConfig{Queue: queue})
	if err != nil {
		return nil, withErrno(err)
	}
	if err := inbox.Remove(placeholderKey); err != nil {
		return nil, withErrno(errors.Join(err, inbox.Close()))
	}
	c := &Client{config: cfg, session: s, inbox: inbox, subscriptions: map[string]int{}}
	c.lifetime, c.endLifetime = context.WithCancel(context.Background())
	return c, nil
}

// checkOpen returns an error for a client that is nil, closed or not from [Open].
func (c *Client) checkOpen() error {
	switch {
	case c == nil:
		return errNilClient
	case c.lifetime == nil || c.lifetime.Err() != nil:
		return errClosed
	}
	return nil
}

// checkSize returns an error for a message over MaxMessage. It works on the zero Client too,
// since psmq checks the size before the handle.
func (c *Client) checkSize(topic string, payloadBytes int) error {
	if len(topic)+1+payloadBytes > cmp.Or(c.config.MaxMessage, defaultMaxMessage) {
		return c.tooLargeError(topic, payloadBytes)
	}
	return nil
}

func (c *Client) tooLargeError(topic string, payloadBytes int) error {
	return failf(syscall.ENOBUFS, "%w: the topic %.64q takes %d+1 bytes and the payload %d, over the MaxMessage of %d",
		ipc.ErrTooLarge, topic, len(topic), payloadBytes, cmp.Or(c.config.MaxMessage, defaultMaxMessage))
}

// Close drops the subscriptions and what is unread, and ends the client's waits.
// What it has published is still delivered, and the session stays open. Closing
// again does nothing.
func (c *Client) Close() error {
	if c == nil || c.inbox == nil {
		return c.checkOpen()
	}
	c.endLifetime()
	c.logFirstMiss(c.inbox.Stats()) // no receive may have come upon it
	c.missLogged.Store(true)        // what Close drops is not to be reported as missed
	return c.inbox.Close()
}
