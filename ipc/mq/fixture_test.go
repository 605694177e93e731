package mq_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// remoteClient is a client of depth 4 that does what each line says.
var remoteClient = testkit.Role("client", func(p *testkit.Parent) error {
	ctx := context.Background()
	session := ipctest.Join(p)
	c := testkit.Must(mq.Open(session, mq.Config{Depth: 4}))
	for {
		var verb, topic, payload string
		var priority int
		_, _ = fmt.Sscan(p.ReadLine(), &verb, &topic, &payload, &priority) // most lines are shorter
		switch verb {
		case "subscribe":
			p.Send(c.Subscribe(topic) == nil)
		case "publish":
			p.Send(testkit.Must(c.Publish(ctx, topic, []byte(payload), priority)))
		case "receive":
			p.Send(show(testkit.Must(c.Receive(ctx))))
		case "missed":
			p.Send(c.Stats().Missed)
		default:
			return session.Close()
		}
	}
})

// show prints a message as its topic, payload and priority.
func show(m mq.Message) string { return fmt.Sprintf("%s %s %d", m.Topic, m.Payload, m.Priority) }

// openClient returns a client in a session of its own.
func openClient(f *ipctest.Fixture, cfg mq.Config, patterns ...string) *mq.Client {
	c := testkit.CloseAtEnd(f.T, testkit.Must(mq.Open(f.Open(), cfg)))
	for _, pattern := range patterns {
		testkit.OK(f.T, c.Subscribe(pattern))
	}
	return c
}

// publish sends a message, which must reach that many clients.
func publish(t *testing.T, c *mq.Client, topic, payload string, priority, wantReached int) {
	t.Helper()
	reached, err := c.Publish(testkit.Context(t), topic, []byte(payload), priority)
	testkit.OK(t, err)
	testkit.Equal(t, "clients reached on "+topic, reached, wantReached)
}

// expectOnly empties the queue, which must hold just these messages.
func expectOnly(t *testing.T, c *mq.Client, messages ...string) {
	t.Helper()
	for _, want := range messages {
		m, err := c.TryReceive()
		testkit.OK(t, err)
		testkit.Equal(t, "message", show(m), want)
	}
	_, err := c.TryReceive()
	testkit.Is(t, err, ipc.ErrEmpty)
}
