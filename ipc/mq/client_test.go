package mq_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/mq"
)

func TestPublishersHearThemselves(t *testing.T) {
	c := openClient(ipctest.New(t), mq.Config{}, "/a")
	publish(t, c, "/nobody", "m", 0, 0)
	testkit.Must(c.Publish(t.Context(), "/a", nil, 0))
	expectOnly(t, c, "/a  0")
}

// A received payload is a copy: it can be written, and later messages do not overwrite it.
func TestPayloadIsTheCallersOwn(t *testing.T) {
	c := openClient(ipctest.New(t), mq.Config{}, "/a")
	publish(t, c, "/a", "first", 0, 1)
	m := testkit.Must(c.Receive(t.Context()))
	m.Payload[0] = 'F'
	for range 2000 {
		publish(t, c, "/a", "other", 0, 1)
		expectOnly(t, c, "/a other 0")
	}
	testkit.Equal(t, "payload", string(m.Payload), "First")
}

func TestSubscriptionsOverlapAndStack(t *testing.T) {
	c := openClient(ipctest.New(t), mq.Config{}, "/a/+", "/a/+", "/*")
	testkit.Is(t, c.Unsubscribe("/a/b"), syscall.ENOENT)
	for _, pattern := range []string{"/*", "/a/+", "/a/+"} {
		publish(t, c, "/a/b", pattern, 0, 1)
		testkit.OK(t, c.Unsubscribe(pattern))
	}
	publish(t, c, "/a/b", "late", 0, 0)
	testkit.Is(t, c.Unsubscribe("/a/+"), syscall.ENOENT)
	expectOnly(t, c, "/a/b /* 0", "/a/b /a/+ 0", "/a/b /a/+ 0")
}

func TestPriorityThenOrderAcrossProcesses(t *testing.T) {
	f := ipctest.New(t)
	c := openClient(f, mq.Config{}, "/*")
	senders := []*testkit.Child{f.Start(remoteClient), f.Start(remoteClient)}
	for i, priority := range []int{0, 5, 5, 0, 32767, 5} {
		senders[i%2].Send("publish /t", i, priority)
		senders[i%2].Expect(1)
	}
	senders[0].Kill()
	senders[1].Send("exit")
	senders[1].Finish()
	expectOnly(t, c, "/t 4 32767", "/t 1 5", "/t 2 5", "/t 5 5", "/t 0 0", "/t 3 0")
}

func TestStoppedClientMissesNewMessagesAndStaysSubscribed(t *testing.T) {
	f := ipctest.New(t)
	child := f.Start(remoteClient)
	child.Send("subscribe /t")
	child.Expect(true)
	child.Send("subscribe /+") // an overlap must not count a miss twice
	child.Expect(true)
	child.Stop()
	c := openClient(f, mq.Config{})
	for _, payload := range []string{"a", "b", "c", "d"} {
		publish(t, c, "/t", payload, 0, 1)
	}
	for range 20 {
		publish(t, c, "/t", "lost", 0, 0)
	}
	publish(t, c, "/t", "urgent", 1, 1)
	child.Continue()
	for _, want := range []string{"urgent 1", "a 0", "b 0", "c 0", "d 0"} {
		child.Send("receive")
		child.Expect("/t", want)
	}
	child.Send("missed")
	child.Expect(20)
	publish(t, c, "/t", "again", 0, 1)
}

func TestFirstMissIsLogged(t *testing.T) {
	for name, notice := range map[string]func(*testing.T, *mq.Client){
		"receiving": func(t *testing.T, c *mq.Client) { expectOnly(t, c, "/t m 0", "/t m 0") },
		"closing":   func(t *testing.T, c *mq.Client) { testkit.OK(t, c.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			var log testkit.Log
			c := openClient(ipctest.New(t), mq.Config{Depth: 2, Logger: log.Logger()}, "/t")
			for _, reached := range []int{1, 1, 0, 0} {
				publish(t, c, "/t", "m", 0, reached)
			}
			notice(t, c)
			testkit.Equal(t, "lines logged", log.Count("\n"), 1)
			c.Stats()
			testkit.Equal(t, "lines logged in the end", log.Count("\n"), 1)
		})
	}
}

func TestReplyTimeoutRunsOut(t *testing.T) {
	const timeout = 20 * time.Millisecond
	c := openClient(ipctest.New(t), mq.Config{Depth: 1, ReplyTimeout: timeout}, "/t")
	publish(t, c, "/t", "kept", 0, 1)
	began := time.Now()
	publish(t, c, "/t", "lost", 0, 0)
	testkit.Equal(t, "waited", time.Since(began) >= timeout, true)
	expectOnly(t, c, "/t kept 0")
	testkit.Equal(t, "missed", c.Stats().Missed, 1)
}

func TestReplyTimeoutHoldsAnotherProcessUntilThereIsRoom(t *testing.T) {
	f := ipctest.New(t)
	c := openClient(f, mq.Config{Depth: 1, ReplyTimeout: time.Hour}, "/t")
	witness := openClient(f, mq.Config{}, "/t")
	child := f.Start(remoteClient)
	for _, payload := range []string{"a", "b"} {
		child.Send("publish /t", payload)
		testkit.Must(witness.Receive(testkit.Context(t)))
	}
	for _, want := range []string{"/t a 0", "/t b 0"} {
		testkit.Equal(t, "message", show(testkit.Must(c.Receive(testkit.Context(t)))), want)
		child.Expect(2)
	}
}

func TestWaitingPublishEnds(t *testing.T) {
	for _, how := range []string{"close", "close, with no context", "cancel"} {
		t.Run(how, func(t *testing.T) {
			f := ipctest.New(t)
			openClient(f, mq.Config{Depth: 1, ReplyTimeout: time.Hour}, "/t")
			sender := openClient(f, mq.Config{})
			publish(t, sender, "/t", "fills", 0, 1)
			witness := openClient(f, mq.Config{}, "/t")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if how == "close, with no context" {
				ctx = context.Background()
			}
			result := make(chan error)
			go func() {
				_, err := sender.Publish(ctx, "/t", nil, 0)
				result <- err
			}()
			testkit.Must(witness.Receive(testkit.Context(t)))
			if how == "cancel" {
				cancel()
				testkit.Is(t, <-result, context.Canceled)
			} else {
				testkit.OK(t, sender.Close())
				testkit.Is(t, <-result, syscall.EBADF)
			}
		})
	}
}

func TestDeadlineFailsOnlyAPublishThatWaits(t *testing.T) {
	c := openClient(ipctest.New(t), mq.Config{Depth: 1, ReplyTimeout: time.Hour}, "/t")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	publish(t, c, "/t", "fills", 0, 1)
	_, err := c.Publish(ctx, "/t", nil, 0)
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Is(t, err, context.DeadlineExceeded)
	expectOnly(t, c, "/t fills 0")
	testkit.Equal(t, "reached", testkit.Must(c.Publish(ctx, "/t", nil, 0)), 1)
}

func TestCloseEndsAReceive(t *testing.T) {
	c := openClient(ipctest.New(t), mq.Config{})
	go func() { _ = c.Close() }()
	_, err := c.Receive(testkit.Context(t))
	testkit.Is(t, err, syscall.EBADF)
	testkit.Is(t, err, ipc.ErrClosed)
}

func TestClosedSessionHandsOverTheBacklog(t *testing.T) {
	session := ipctest.New(t).Open()
	c := testkit.Must(mq.Open(session, mq.Config{}))
	testkit.OK(t, c.Subscribe("/t"))
	publish(t, c, "/t", "m", 0, 1)
	testkit.OK(t, session.Close())
	testkit.Equal(t, "message", show(testkit.Must(c.TryReceive())), "/t m 0")
	_, err := c.TryReceive()
	testkit.Is(t, err, syscall.EBADF)
	_, err = c.Publish(t.Context(), "/t", nil, 0)
	testkit.Is(t, err, syscall.EBADF)
	testkit.Is(t, c.Subscribe("/t"), syscall.EBADF)
	testkit.OK(t, c.Close())
}
