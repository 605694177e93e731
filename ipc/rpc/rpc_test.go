package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

var defaults rpc.ServerConfig

func TestEachCallGetsItsOwnReply(t *testing.T) {
	f := newFixture(t)
	f.serve(defaults)
	f.serve(defaults)
	f.echo("")
	f.echo(strings.Repeat("x", 4<<20))
	var calling sync.WaitGroup
	for caller := range 16 {
		calling.Go(func() {
			for i := range 100 {
				text := fmt.Sprint(caller, i)
				if reply, err := f.call(text); reply != text {
					t.Errorf("call %q got %q, %v", text, reply, err)
				}
			}
		})
	}
	calling.Wait()
}

func TestCallsRunConcurrently(t *testing.T) {
	f := newFixture(t)
	f.serve(defaults)
	var streams []*rpc.Stream
	for range 10 {
		f.echo("quick")
		streams = append(streams, f.send(f.Ctx, "block"))
		<-f.started
	}
	close(f.proceed)
	for _, stream := range streams {
		_ = f.expectReplies(stream, "block", io.EOF)
	}
}

// Three calls can all start only if each goes to a different server.
func TestServersShareTheLoad(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.serve(rpc.ServerConfig{Concurrency: 1})
	}
	for range 3 {
		f.send(f.Ctx, "block")
		<-f.started
	}
}

func TestWildcardServerSeesTheKey(t *testing.T) {
	f := newFixture(t)
	watcher := f.Subscriber("**", ipc.SubscriberConfig{})
	f.serveIn(f.Open(), "test/*", func(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
		return r.Copy([]byte(r.Key()))
	}, defaults)
	f.echo(key)
	testkit.Equal(t, "what a subscriber to everything sees", watcher.Stats(), ipc.SubscriberStats{})
}

func TestStreams(t *testing.T) {
	f := newFixture(t)
	f.serve(defaults)
	long := strings.TrimSpace(strings.Repeat("a b ", 500))
	first, second := f.send(f.Ctx, "stream "+long), f.send(f.Ctx, "stream c fail")
	testkit.Mentions(t, f.expectReplies(second, "c", nil), "midway")
	_ = f.expectReplies(first, long, io.EOF)
	_ = f.expectReplies(f.send(f.Ctx, "stream"), "", io.EOF)

	_, err := f.call("stream " + long)
	testkit.Is(t, err, ipc.ErrInvalid)
	f.echo("still in step")
}

func TestErrorsAndPanicsCrossOver(t *testing.T) {
	f := newFixture(t)
	f.serve(rpc.ServerConfig{PoolBytes: 1 << 20}) // which a loan that leaked would fill
	for _, c := range []struct{ request, message string }{
		{"fail no such user", "no such user"},
		{"fail again", "again"},
		{"panic boom", "boom"},
		{"exit", "it ended its goroutine"},
	} {
		_, err := f.call(c.request)
		remote, ok := errors.AsType[*rpc.Error](err)
		if !ok || *remote != (rpc.Error{Key: key, Message: c.message, Panicked: c.message == "boom"}) {
			t.Errorf("%s: got %#v", c.request, err)
		}
		f.echo("")
	}
}

func TestDeadlineCrossesOver(t *testing.T) {
	f := newFixture(t)
	want, _ := f.Ctx.Deadline()
	f.serveIn(f.Open(), key, func(ctx context.Context, _ *rpc.Request) (ipc.Loan, error) {
		if got, _ := ctx.Deadline(); got.Sub(want).Abs() < testkit.Timeout/4 {
			return ipc.Loan{}, nil
		}
		<-ctx.Done()
		return ipc.Loan{}, ctx.Err()
	}, defaults)
	f.echo("")
	ctx, cancel := context.WithTimeout(f.Ctx, 20*time.Millisecond)
	defer cancel()
	_, err := f.client.CallBytes(ctx, nil)
	testkit.Is(t, err, context.DeadlineExceeded)
}

// lateContext has a deadline and a timer that never fires, so only the server acts on it.
type lateContext struct {
	context.Context
	deadline time.Time
}

func (c lateContext) Deadline() (time.Time, bool) { return c.deadline, true }

func TestReplyAfterTheDeadlineIsNoSuccess(t *testing.T) {
	f := newFixture(t)
	f.serveIn(f.Open(), key, func(ctx context.Context, _ *rpc.Request) (ipc.Loan, error) {
		<-ctx.Done()
		return ipc.Loan{}, nil
	}, defaults)
	_, err := f.client.CallBytes(lateContext{f.Ctx, time.Now().Add(20 * time.Millisecond)}, nil)
	testkit.Is(t, err, context.DeadlineExceeded)
}

func TestCancellationCrossesOver(t *testing.T) {
	f := newFixture(t)
	f.serve(rpc.ServerConfig{Concurrency: 2})
	kept := f.send(f.Ctx, "block kept")
	<-f.started
	ctx, cancel := context.WithCancel(f.Ctx)
	running := f.send(ctx, "block running")
	<-f.started
	f.send(f.Ctx, "block queued").Close()
	cancel()
	testkit.Is(t, <-f.ended, context.Canceled)
	_ = f.expectReplies(running, "", context.Canceled)
	f.echo("later")
	testkit.Equal(t, "cancelled calls that started", len(f.started), 0)
	close(f.proceed)
	_ = f.expectReplies(kept, "block kept", io.EOF)
}

func TestClientGoingCancelsItsHandlers(t *testing.T) {
	f := newFixture(t)
	f.serve(defaults)
	child := f.Start(stuckClient)
	<-f.started
	child.Kill()
	testkit.Is(t, <-f.ended, context.Canceled)

	stream := f.send(f.Ctx, "block")
	<-f.started
	testkit.OK(t, f.client.Close())
	testkit.Is(t, <-f.ended, context.Canceled)
	_ = f.expectReplies(stream, "", ipc.ErrClosed)
	_, err := f.call("")
	testkit.Is(t, err, ipc.ErrClosed)
}

func TestNoServer(t *testing.T) {
	f := newFixture(t)
	_, err := f.call("")
	testkit.Is(t, err, rpc.ErrNoServer)
	server := f.serve(defaults)
	testkit.OK(t, f.client.WaitServer(f.Ctx))
	f.echo("")
	testkit.OK(t, server.Close())
	_, err = f.call("")
	testkit.Is(t, err, rpc.ErrNoServer)
}

func TestDeadServersCallIsNeverRunAgain(t *testing.T) {
	for _, successor := range []bool{false, true} {
		t.Run(fmt.Sprint("successor=", successor), func(t *testing.T) {
			f := newFixture(t)
			child := f.Start(stuckServer)
			child.Expect("serving")
			taken, queued := f.send(f.Ctx, "block taken"), f.send(f.Ctx, "queued")
			child.Expect("started block taken")
			if successor {
				f.serve(defaults)
			}
			child.Kill()
			_ = f.expectReplies(taken, "part", rpc.ErrServerDied)
			if successor {
				_ = f.expectReplies(queued, "queued", io.EOF)
			} else {
				_ = f.expectReplies(queued, "", rpc.ErrNoServer)
			}
			testkit.Equal(t, "calls run again", len(f.started), 0)
		})
	}
}

func TestDeathIsReportedWhileTheSessionsPoolIsFull(t *testing.T) {
	const poolBytes = 8192
	f := newFixture(t)
	session := f.OpenWith(ipc.Config{PoolBytes: poolBytes})
	f.connect(session)
	f.Subscriber("other", ipctest.FIFO(1)) // which never reads
	testkit.Must(session.Put(f.Ctx, "other", make([]byte, poolBytes)))

	child := f.Start(stuckServer)
	child.Expect("serving")
	stream := f.send(f.Ctx, "job")
	child.Expect("started job")
	child.Kill()
	_ = f.expectReplies(stream, "part", rpc.ErrServerDied)
}

func TestClosingMidCall(t *testing.T) {
	for _, what := range []string{"server", "session"} {
		t.Run(what, func(t *testing.T) {
			f := newFixture(t)
			session := f.Open()
			closers := map[string]io.Closer{"server": f.serveIn(session, key, f.handle, defaults), "session": session}
			stream := f.send(f.Ctx, "block")
			<-f.started
			f.serve(defaults)
			testkit.OK(t, closers[what].Close())
			_ = f.expectReplies(stream, "", rpc.ErrServerDied)
			f.echo("the other server goes on")
			testkit.Equal(t, "calls run again", len(f.started), 0)
		})
	}
}

func TestShutdownFinishesWhatItStarted(t *testing.T) {
	f := newFixture(t)
	server := f.serve(rpc.ServerConfig{Concurrency: 1})
	running, queued := f.send(f.Ctx, "block"), f.send(f.Ctx, "queued")
	<-f.started
	f.serve(defaults)
	shut := make(chan error)
	go func() { shut <- server.Shutdown(f.Ctx) }()
	_ = f.expectReplies(queued, "queued", io.EOF)
	close(f.proceed)
	_ = f.expectReplies(running, "block", io.EOF)
	testkit.OK(t, <-shut)
}

func TestBadInput(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	_, err := rpc.NewClient(session, "a/*", rpc.ClientConfig{})
	testkit.Is(t, err, ipc.ErrInvalidKey)
	_, err = rpc.Serve(session, key, nil, defaults)
	testkit.Is(t, err, ipc.ErrInvalid)
	_, err = rpc.Serve(session, key, f.handle, rpc.ServerConfig{Concurrency: -1})
	testkit.Is(t, err, ipc.ErrInvalid)

	f.serve(defaults)
	testkit.Must(session.Put(f.Ctx, "@rpc/call/"+key, []byte("panic with no header")))
	_, err = f.client.Call(f.Ctx, ipc.Loan{})
	testkit.Is(t, err, ipc.ErrStale)
	f.echo("unharmed")
}
