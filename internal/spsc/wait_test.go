package spsc_test

import (
	"context"
	"testing"

	"github.com/samepage-ipc/samepage/internal/spsc"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestPopSleepsUntilCancelledFilledOrClosed(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		testkit.NoLeaks(t)
		mem, p, c := k.open(t, 2)
		ctx := testkit.Context(t)

		brief, cancel := context.WithCancel(ctx)
		result := popping(brief, t, mem, c)
		cancel()
		wokeWith(ctx, t, result, context.Canceled)

		result = popping(ctx, t, mem, c)
		testkit.OK(t, p.TryPush(entry{}))
		wokeWith(ctx, t, result, nil)

		result = popping(ctx, t, mem, c)
		p.Close()
		wokeWith(ctx, t, result, spsc.ErrClosed)
	})
}

func TestPushSleepsUntilCancelledDrainedOrClosed(t *testing.T) {
	testkit.NoLeaks(t)
	mem, p, c := kinds["fifo"].open(t, 1)
	ctx := testkit.Context(t)
	testkit.OK(t, p.TryPush(entry{}))

	brief, cancel := context.WithCancel(ctx)
	result := pushing(brief, t, mem, p)
	cancel()
	wokeWith(ctx, t, result, context.Canceled)
	testkit.Equal(t, "length", c.Len(), 1)

	result = pushing(ctx, t, mem, p)
	testkit.OK(t, errOf(c.TryPop()))
	wokeWith(ctx, t, result, nil)

	result = pushing(ctx, t, mem, p)
	c.Close()
	wokeWith(ctx, t, result, spsc.ErrClosed)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		_, p, c := k.open(t, 4)
		ctx, into := testkit.Context(t), make([]entry, 4)
		testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, func() {
			testkit.OK(t, p.Push(ctx, entry{}))
			testkit.OK(t, errOf(c.Pop(ctx)))
			*p.Stage() = entry{}
			testkit.OK(t, p.Commit())
			for range 5 {
				_ = p.TryPush(entry{}) // the last are refused, or evict
			}
			testkit.Equal(t, "taken", c.Take(c.Peek(into)), true)
			testkit.Is(t, errOf(c.TryPop()), spsc.ErrEmpty)
		}), 0)
	})
}

// The race detector cannot see atomics in mapped memory, and must not report this.
func TestQueuesOrderAccessToTheHeap(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		_, ask, asked := k.open(t, 1)
		_, answer, answered := k.open(t, 1)
		const rounds = 200
		ctx, total := testkit.Context(t), new(int)
		peer := background(func() error {
			for errOf(asked.Pop(ctx)) == nil {
				*total++
				if err := answer.Push(ctx, entry{}); err != nil {
					return err
				}
			}
			*total++
			answer.Close()
			return nil
		})
		for range rounds {
			*total++
			testkit.OK(t, ask.Push(ctx, entry{}))
			testkit.OK(t, errOf(answered.Pop(ctx)))
		}
		*total++
		ask.Close()
		testkit.Is(t, errOf(answered.Pop(ctx)), spsc.ErrClosed)
		testkit.Equal(t, "total", *total, 2*rounds+2)
		wokeWith(ctx, t, peer, nil)
	})
}
