package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	pingInterval = 10 * time.Second
	retryPause   = 100 * time.Millisecond
	// retryWarningSeconds is the least time between two warnings about retries.
	retryWarningSeconds = 10
)

// connection is a connection to NATS that reconnects for ever, and buffers nothing
// meanwhile. It is safe for concurrent use.
type connection struct {
	*nats.Conn
	log      *slog.Logger
	counters *counters
	outages  outageLog
	closed   chan struct{} // closed by nats.go's last callback, once it will not reconnect

	attempts    sync.Map     // has a *context.CancelFunc key for each call of attempt in progress
	lastWarning atomic.Int64 // when retry last warned, in Unix seconds
}

func connect(config *Config, counters *counters) (*connection, error) {
	c := &connection{log: config.Logger, counters: counters, closed: make(chan struct{})}
	conn, err := config.Server.connect(
		nats.Name(clientName),
		nats.NoEcho(),
		nats.SkipSubjectValidation(), // pathOf makes only legal ones
		nats.WriteBufferSize(2*maxBatchBytes),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(config.heartbeat/4),
		nats.PingInterval(pingInterval),
		nats.ReconnectBufSize(-1), // what nats.go buffers while disconnected can vanish uncounted
		nats.FlusherTimeout(2*config.Server.timeout()),
		nats.ReconnectOnFlusherError(),
		nats.DisconnectErrHandler(c.onDisconnect),
		nats.ReconnectHandler(c.onReconnect),
		nats.ErrorHandler(c.onError),
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
	)
	if err != nil {
		return nil, err
	}
	c.Conn = conn
	return c, nil
}

func (c *connection) onDisconnect(conn *nats.Conn, err error) {
	for cancel := range c.attempts.Range {
		(*cancel.(*context.CancelFunc))()
	}
	if err == nil && conn.IsClosed() { // the bridge closed it
		return
	}
	c.outages.begin()
	c.log.Warn("disconnected from NATS", "cause", err)
}

func (c *connection) onReconnect(conn *nats.Conn) {
	length := c.outages.end()
	c.log.Info("reconnected to NATS", "server", conn.ConnectedAddr(), "after", length)
}

func (c *connection) onError(_ *nats.Conn, _ *nats.Subscription, err error) {
	switch {
	case errors.Is(err, nats.ErrSlowConsumer): // the inbox counts these
	case errors.Is(err, nats.ErrBadHeaderMsg):
		c.counters.lose(Malformed, err)
	case errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), "Publish"):
		c.counters.lose(Denied, err)
	default:
		c.log.Warn("error from NATS", "cause", err)
	}
}

// retry calls try until it succeeds or ctx ends. It logs the first failure, unless
// another was logged lately. The activity completes "the bridge stopped while".
func (c *connection) retry(ctx context.Context, activity string, try func(context.Context) error) error {
	for failures := 0; ctx.Err() == nil; failures++ {
		err := c.attempt(ctx, try)
		if err == nil {
			return nil
		}
		now := time.Now().Unix()
		if failures == 0 && ctx.Err() == nil && now-c.lastWarning.Load() >= retryWarningSeconds {
			c.lastWarning.Store(now)
			c.log.Warn("trying again: "+activity, "cause", clarify(err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryPause):
		}
	}
	return fmt.Errorf("the bridge stopped while %s: %w", activity, ctx.Err())
}

// attempt calls try, and cancels it if the connection breaks, since no answer will come.
func (c *connection) attempt(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.attempts.Store(&cancel, nil)
	defer c.attempts.Delete(&cancel)
	return try(ctx)
}

// flushAndClose waits for the server to get what was sent, if it is connected, and
// closes the connection. No callback runs after it has returned.
func (c *connection) flushAndClose(timeout time.Duration) error {
	var err error
	if c.IsConnected() {
		err = c.FlushTimeout(timeout)
	}
	c.Close()
	<-c.closed
	if err != nil {
		return fmt.Errorf("the server may not have got the last messages: %w", err)
	}
	return nil
}

// clarify replaces the error about a full buffer that nats.go returns when it is
// disconnected and may not buffer at all.
func clarify(err error) error {
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return nats.ErrDisconnected
	}
	return err
}
