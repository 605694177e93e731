package ipc

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// sleepForRoom sleeps until try reports true or the context ends. Try may also say
// how soon to call it again.
//
// A subscriber makes room with no barrier, so one that does so just as it is
// armed can miss that, and be missed. Its store lands within nanoseconds, and the
// timer here finds it.
func (p *Publisher) sleepForRoom(ctx context.Context, try func() (bool, time.Duration)) {
	p.sleepArmed(ctx, p.gate.Owner(), p.out.Links.Arm, try)
}

func (p *Publisher) sleepArmed(ctx context.Context, lock sync.Locker, arm func(), try func() (bool, time.Duration)) {
	const first, last = time.Millisecond, time.Second
	var (
		wait     time.Duration
		deadline time.Time
	)
	_ = p.sleepUntil(ctx, lock, func() {
		arm()
		if now := time.Now(); deadline.IsZero() || now.Before(deadline) { // it was woken, so this request is a new one
			wait, deadline = first, now.Add(first)
		} else {
			wait = min(8*wait, last)
			deadline = now.Add(wait)
		}
	}, func() (bool, time.Time) {
		done, soon := try()
		if soon > 0 && soon < wait {
			return done, time.Now().Add(soon)
		}
		return done, deadline
	})
}

// pollPause keeps a waiting publisher off the cache lines that its subscriber
// has to write, so that room comes in batches.
const pollPause = 300 * time.Nanosecond

// noWait is the nil context, which stands for a call that never waits.
var noWait context.Context

func mayWait(ctx context.Context) bool { return ctx != nil && ctx.Err() == nil }

func gaveUp(ctx context.Context, err error) error {
	if ctx == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, ctx.Err())
}
