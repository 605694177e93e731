package mq

import (
	"bytes"
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

// Message is a received message. It belongs to the caller.
type Message struct {
	Topic    string
	Payload  []byte
	Priority int
}

// Receive returns the oldest message of the highest priority, waiting for one if
// need be. A context that has ended always fails it, and an expired deadline also
// matches ETIMEDOUT. Once the session is closed, it hands over what was waiting
// and then returns [ipc.ErrDisconnected], which matches EBADF.
func (c *Client) Receive(ctx context.Context) (Message, error) {
	if err := c.checkOpen(); err != nil {
		return Message{}, err
	}
	return c.take(c.inbox.Recv(ctx))
}

// TryReceive is [Client.Receive] without the wait. With no message its error
// matches [ipc.ErrEmpty], and ETIMEDOUT as a poll in psmq does.
func (c *Client) TryReceive() (Message, error) {
	if err := c.checkOpen(); err != nil {
		return Message{}, err
	}
	return c.take(c.inbox.TryRecv())
}

func (c *Client) take(sample ipc.Sample, err error) (Message, error) {
	if err != nil {
		return Message{}, withErrno(err)
	}
	m := Message{Topic(sample.Key()), bytes.Clone(sample.Payload()), sample.Priority()}
	missed := sample.Missed()
	sample.Release()
	// A sample only tells of the misses before it. One at the end of a burst has
	// a full queue ahead of it, so the costlier count is read once in each Depth.
	if !c.missLogged.Load() && (missed > 0 || c.received.Add(1)%uint64(c.config.Depth) == 0) {
		c.Stats()
	}
	return m, nil
}

// Stats returns the client's counts, as [ipc.Subscriber.Stats] does. They are
// zero for a client that was never opened.
func (c *Client) Stats() ipc.SubscriberStats {
	if c == nil || c.inbox == nil {
		return ipc.SubscriberStats{}
	}
	stats := c.inbox.Stats()
	if stats.Missed > 0 && !c.missLogged.Swap(true) {
		c.config.Logger.Warn("mq: a client was full and missed messages; "+
			"receive sooner, or raise Depth or ReplyTimeout. Further misses are only counted",
			"missed", stats.Missed, "depth", c.config.Depth)
	}
	return stats
}
