package mq_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testkit.Main(m, testkit.Roles{"client": serveCommands})
}

// serveCommands is a client of depth 4 that does what each line says.
func serveCommands(p *testkit.Parent) error {
	ctx := context.Background()
	session := testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0]}))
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
}

func show(m mq.Message) string { return fmt.Sprintf("%s %s %d", m.Topic, m.Payload, m.Priority) }

func openSession(t *testing.T, dir string) *ipc.Session {
	session := testkit.Must(ipc.Open(ipc.Config{Dir: dir}))
	t.Cleanup(func() { testkit.OK(t, session.Close()) })
	return session
}

// openClient returns a client in a session of its own.
func openClient(t *testing.T, dir string, cfg mq.Config, patterns ...string) *mq.Client {
	c := testkit.Must(mq.Open(openSession(t, dir), cfg))
	t.Cleanup(func() { testkit.OK(t, c.Close()) })
	for _, pattern := range patterns {
		testkit.OK(t, c.Subscribe(pattern))
	}
	return c
}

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
