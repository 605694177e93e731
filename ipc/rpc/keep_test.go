package rpc_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

func TestKeptMemoryOutlivesItsHandler(t *testing.T) {
	f := newFixture(t)
	type kept struct {
		payload []byte
		release func()
		loan    ipc.Loan
	}
	all := make(chan kept, 3)
	server := f.serveIn(f.Open(), key, func(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
		if len(all) < cap(all) {
			loan := testkit.Must(r.Copy(r.Payload()))
			r.KeepLoan(loan)
			all <- kept{r.Payload(), r.Keep(), loan}
		}
		return r.Copy(r.Payload())
	}, rpc.ServerConfig{Concurrency: 1, MaxKept: cap(all)})

	texts := []string{"a", "b", "c"}
	for _, text := range texts {
		f.echo(text)
	}
	for range 200 {
		f.echo("x")
	}
	testkit.OK(t, server.Close())
	for _, text := range texts {
		k := <-all
		testkit.Equal(t, "payload", string(k.payload), text)
		testkit.Equal(t, "loan", string(k.loan.Bytes()), text)
		k.release()
		k.loan.Discard()
	}
}

// MaxKept lets a server hold more requests, but it still takes only Concurrency to run.
func TestRoomToKeepIsNotRoomToRun(t *testing.T) {
	f := newFixture(t)
	server := f.serve(rpc.ServerConfig{Concurrency: 1, MaxKept: 8})
	f.echo("first")
	_, err := f.call("exit")
	testkit.Equal(t, "a handler that exits fails", err != nil, true)
	running := f.send(f.Ctx, "block")
	<-f.started
	waiting := f.send(f.Ctx, "block")
	f.serve(defaults)
	testkit.OK(t, server.Close())
	_ = f.expectReplies(running, "", rpc.ErrServerDied)
	close(f.proceed)
	_ = f.expectReplies(waiting, "block", io.EOF) // it moved, so the first server had not taken it
}

// The first reply takes the whole pool, so the second call works only if it was discarded.
func TestKeptLoanThatIsReturnedTooLateIsDiscarded(t *testing.T) {
	const poolBytes = 1 << 20
	f := newFixture(t)
	f.serveIn(f.Open(), key, func(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
		loan, err := r.Loan(poolBytes)
		r.KeepLoan(loan)
		if len(r.Payload()) > 0 {
			<-ctx.Done()
		}
		return loan, err
	}, rpc.ServerConfig{Concurrency: 1, PoolBytes: poolBytes})

	_, err := f.client.CallBytes(lateContext{f.Ctx, time.Now().Add(50 * time.Millisecond)}, []byte("late"))
	testkit.Equal(t, "the call expired", errors.Is(err, context.DeadlineExceeded), true)
	_, err = f.client.CallBytes(f.Ctx, nil)
	testkit.OK(t, err)
}
