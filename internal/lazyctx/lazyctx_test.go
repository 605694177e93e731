package lazyctx_test

import (
	"context"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/lazyctx"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

type counter struct{ starts, stops int }

func (c *counter) Started(context.Context, func()) func() {
	c.starts++
	return func() { c.stops++ }
}

func TestOnlyDoneAndDeadlineStartIt(t *testing.T) {
	type key struct{}
	parent := context.WithValue(t.Context(), key{}, "value")
	for name, start := range map[string]func(context.Context){
		"Done":     func(ctx context.Context) { ctx.Done() },
		"Deadline": func(ctx context.Context) { ctx.Deadline() },
	} {
		t.Run(name, func(t *testing.T) {
			var seen counter
			ctx := lazyctx.New(lazyctx.Options{Parent: parent, Observer: &seen})
			testkit.OK(t, ctx.Err())
			testkit.Equal(t, "value", ctx.Value(key{}), any("value"))
			testkit.Equal(t, "before the start", seen, counter{})
			start(ctx)
			start(ctx)
			testkit.Equal(t, "value", ctx.Value(key{}), any("value"))
			ctx.Release()
			testkit.Equal(t, "after the release", seen, counter{starts: 1, stops: 1})
			testkit.Is(t, ctx.Err(), context.Canceled)
		})
	}
}

func TestEitherContextEndsIt(t *testing.T) {
	for _, endParent := range []bool{true, false} {
		ending, cancel := context.WithCancel(t.Context())
		options := lazyctx.Options{Parent: t.Context(), Also: ending}
		if endParent {
			options = lazyctx.Options{Parent: ending, Also: t.Context()}
		}
		unstarted, started := lazyctx.New(options), lazyctx.New(options)
		done := started.Done()
		cancel()
		<-done
		for _, ctx := range []*lazyctx.Context{unstarted, started} {
			testkit.Is(t, ctx.Err(), context.Canceled)
			ctx.Release()
		}
	}
}

func TestTheTimeoutRunsFromTheStart(t *testing.T) {
	ctx := lazyctx.New(lazyctx.Options{Timeout: time.Millisecond})
	defer ctx.Release()
	time.Sleep(2 * time.Millisecond)
	testkit.OK(t, ctx.Err())
	<-ctx.Done()
	testkit.Is(t, ctx.Err(), context.DeadlineExceeded)
}

func TestOneThatNeverStartsAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("under the race detector a sync.Pool drops what it is given")
	}
	options := lazyctx.Options{Parent: t.Context(), Also: t.Context(), Timeout: time.Hour, Observer: new(counter)}
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, func() {
		ctx := lazyctx.New(options)
		testkit.Check(ctx.Err())
		ctx.Release()
	}), 0)
}
