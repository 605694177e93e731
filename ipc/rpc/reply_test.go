package rpc_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// A plain subscriber to the keys of calls sees them, but does not count as a server.
func TestAWatcherIsNoServer(t *testing.T) {
	for _, cfg := range []ipc.SubscriberConfig{{}, {Group: "auditors"}} {
		t.Run("group "+cfg.Group, func(t *testing.T) {
			f := newFixture(t)
			watcher := f.Subscriber("@rpc/call/**", cfg)
			testkit.Is(t, f.client.WaitServer(testkit.Cancelled()), context.Canceled)
			_, err := f.call("unheard")
			testkit.Is(t, err, rpc.ErrNoServer)

			f.serve(rpc.ServerConfig{})
			testkit.OK(t, f.client.WaitServer(f.Ctx))
			stream := f.send(f.Ctx, "block")
			<-f.started
			testkit.Equal(t, "calls watched", watcher.Stats().Waiting, 2)
			testkit.OK(t, watcher.Close()) // what it leaves unread is no failed call
			f.echo("meanwhile")
			close(f.proceed)
			_ = f.expectReplies(stream, "block", io.EOF)
		})
	}
}

func TestReplyHasDeliveredOnceItReturns(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	again := make(chan error, 1)
	f.serveIn(session, key, func(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
		testkit.Check(r.Reply(ctx, testkit.Must(r.Copy(r.Payload()))))
		again <- r.Reply(ctx, ipc.Loan{})
		testkit.Check(session.Close())
		return ipc.Loan{}, errors.New("ignored")
	}, rpc.ServerConfig{})
	f.echo("last")
	testkit.Is(t, <-again, ipc.ErrStale)
}

func TestReplyToACallerThatHasGoneIsAnError(t *testing.T) {
	f := newFixture(t)
	f.serveIn(f.Open(), key, func(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
		f.started <- ""
		<-ctx.Done()
		f.ended <- r.Reply(ctx, ipc.Loan{})
		f.ended <- r.Fail(ctx, io.ErrUnexpectedEOF)
		return ipc.Loan{}, nil
	}, rpc.ServerConfig{})
	stream := f.send(f.Ctx, "")
	<-f.started
	stream.Close()
	testkit.Is(t, <-f.ended, ipc.ErrDisconnected)
	testkit.Is(t, <-f.ended, ipc.ErrDisconnected)
}

func TestADeclinedCallGoesToAnotherServer(t *testing.T) {
	f := newFixture(t)
	leaving := f.serveIn(f.Open(), key, func(ctx context.Context, _ *rpc.Request) (ipc.Loan, error) {
		f.started <- ""
		<-ctx.Done()
		return ipc.Loan{}, rpc.ErrDeclined
	}, rpc.ServerConfig{})
	stream := f.send(f.Ctx, "moved")
	<-f.started
	f.serve(rpc.ServerConfig{})
	testkit.OK(t, leaving.Close())
	_ = f.expectReplies(stream, "moved", io.EOF)
}

func TestAServerThatStaysCannotDecline(t *testing.T) {
	f := newFixture(t)
	f.serveIn(f.Open(), key, func(context.Context, *rpc.Request) (ipc.Loan, error) {
		return ipc.Loan{}, rpc.ErrDeclined
	}, rpc.ServerConfig{})
	_, err := f.call("")
	testkit.Mentions(t, err, "failed", "declined")
}
