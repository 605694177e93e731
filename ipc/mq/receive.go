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
	return c.toMessage(c.inbox.Recv(ctx))
}

// TryReceive is [Client.Receive] without the wait. With no message its error
// matches [ipc.ErrEmpty], and ETIMEDOUT as a poll in psmq does.
func (c *Client) TryReceive() (Message, error) {
	if err := c.checkOpen(); err != nil {
		return Message{}, err
	}
	return c.toMessage(c.inbox.TryRecv())
}

// toMessage converts the result of a plain receive, and releases its sample.
func (c *Client) toMessage(sample ipc.Sample, err error) (Message, error) {
	if err != nil {
		return Message{}, withErrno(err)
	}
	m := Message{Topic: Topic(sample.Key()), Payload: bytes.Clone(sample.Payload()), Priority: sample.Priority()}
	missed := sample.Missed()
	sample.Release()
	if !c.missLogged.Load() {
		c.lookForMiss(missed)
	}
	return m, nil
}

// lookForMiss logs the client's first miss, if it can tell cheaply that there may have been one.
// A sample tells only of the misses before it. A miss at the end of a burst has a full queue
// ahead of it, so reading the costlier count once in each Depth of messages finds that too.
func (c *Client) lookForMiss(missedBeforeSample uint64) {
	received := c.received.Add(1)
	if missedBeforeSample > 0 || received%uint64(c.config.Depth) == 0 {
		c.logFirstMiss(c.inbox.Stats())
	}
}

// Stats returns the client's counts, as [ipc.Subscriber.Stats] does. They are
// zero for a client that was never opened.
func (c *Client) Stats() ipc.SubscriberStats {
	if c == nil || c.inbox == nil {
		return ipc.SubscriberStats{}
	}
	stats := c.inbox.Stats()
	c.logFirstMiss(stats)
	return stats
}

// logFirstMiss logs a warning the first time that it is shown a miss.
func (c *Client) logFirstMiss(stats ipc.SubscriberStats) {
	if stats.Missed == 0 {
		return
	}
	if logged := c.missLogged.Swap(true); !logged {
		c.config.Logger.Warn("mq: a client was full and missed messages; "+
			"receive sooner, or raise Depth or ReplyTimeout. Further misses are only counted",
			"missed", stats.Missed, "depth", c.config.Depth)
	}
}
