package ipc

import (
	"context"
	"fmt"
	"time"
)

// Flush waits until every sample published before the call has been released or
// lost by each FIFO and group that it reached. It does not wait for a Ring that is
// in no group. If the context ends first, the error wraps its error and names who
// has the most samples.
//
// Redelivery ends with the publisher, so flush before Close.
// [PublisherStats.Dropped] then tells whether groups finished everything.
func (p *Publisher) Flush(ctx context.Context) error { return p.flush(ctx, false) }

// FlushGroups is [Publisher.Flush], but waits for groups alone.
func (p *Publisher) FlushGroups(ctx context.Context) error { return p.flush(ctx, true) }

func (p *Publisher) flush(ctx context.Context, groupsOnly bool) (err error) {
	if ctx == nil {
		return errNilContext
	}
	p.gate.Enter()
	defer p.gate.Leave()
	var (
		debt = p.out.BeginFlush(groupsOnly)
		left int
		who  string
	)
	defer p.out.EndFlush(debt)
	done := func() bool {
		err = p.sync(p.gate.AsUser())
		p.tend(err)
		left, who = p.out.Collect(debt)
		return left == 0 || err != nil
	}
	if done() || mayWait(ctx) && p.waiter.SpinUntil(pollPause, done) {
		return err
	}
	if mayWait(ctx) {
		p.sleepForRoom(ctx, func() (bool, time.Duration) { return done(), 0 })
	}
	if left == 0 || err != nil {
		return err
	}
	return gaveUp(ctx, fmt.Errorf("ipc: key %q: %d samples have not been released, most of them by %s", p.declaration.Key, left, who))
}
