package bridge

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

// timeoutSteps sets the precision of the timeouts here. A wait may last longer than
// asked by one or two such fractions of its timeout.
const timeoutSteps = 16

// expired is a context whose deadline has passed, for a call that must not wait.
var expired = func() context.Context {
	ctx, cancel := context.WithDeadline(context.Background(), time.Time{})
	cancel()
	return ctx
}()

// sharedDeadline gives many publishes one context, since a timer for each would cost
// more than the publish does.
type sharedDeadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	// fresh means that ctx has a whole timeout left. atLeast sets it and a timer clears
	// it, since even reading the clock for each publish would show.
	fresh atomic.Bool
}

// atLeast returns a context that ends with parent, or no sooner than the timeout. Every
// call must have the same arguments.
func (d *sharedDeadline) atLeast(parent context.Context, timeout time.Duration) context.Context {
	if !d.fresh.Load() {
		slack := timeout / timeoutSteps
		d.stop()
		d.ctx, d.cancel = context.WithTimeout(parent, timeout+slack)
		d.fresh.Store(true)
		time.AfterFunc(slack, func() { d.fresh.Store(false) })
	}
	return d.ctx
}

func (d *sharedDeadline) stop() {
	if d.cancel != nil {
		d.cancel()
	}
}

// withStallTimeout returns a context that ends once p has published nothing for the
// timeout. One deadline for a whole bulk would give up on a subscriber that is only slow.
func withStallTimeout(parent context.Context, p *ipc.Publisher, timeout time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	step := timeout / timeoutSteps
	watchdog := time.AfterFunc(step, func() {
		defer cancel()
		last := p.Stats().Published
		idleSteps := 0
		for idleSteps < timeoutSteps && ctx.Err() == nil {
			time.Sleep(step)
			idleSteps++
			if published := p.Stats().Published; published != last {
				last = published
				idleSteps = 0
			}
		}
	})
	return ctx, func() {
		watchdog.Stop()
		cancel()
	}
}
