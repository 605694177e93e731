package ipc

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
)

// A publisher waits for room in a lane, or for memory. Either wait first spins, and then
// sleeps until a subscriber takes or releases.

// pollPause keeps a spinning publisher off the cache lines that its subscriber has to write, so that room comes in batches.
const pollPause = 300 * time.Nanosecond

// sleepForRoom sleeps until look reports done or the context ends. Look may say how soon to call it again.
func (p *Publisher) sleepForRoom(ctx context.Context, look func() (done bool, within time.Duration)) {
	p.waiter.SleepRechecking(ctx, p.gate.AsUser(), p.out.Links.Arm, look)
}

// sendWhenRoom publishes a sample through the backlog. Recipients with room get it at once, and
// it waits for the others until the context ends.
func (p *Publisher) sendWhenRoom(ctx context.Context, l slab.Loan, m *fanout.Message) fanout.Outcome {
	d := p.out.Backlog.Begin(l, m)
	if !d.Done && mayWait(ctx) {
		p.awaitDelivery(ctx, d)
	}
	if !d.Done {
		p.out.Backlog.Abandon(d, ctx.Err())
		// A group with no member is only a peer that has yet to start, and is not counted.
		if d.Unpublished && d.Full != nil && !tentative.Is(ctx) {
			p.out.Shortages.CountFull(d.Full)
		}
		p.notifyLeader()
	}
	return p.out.Backlog.End(d)
}

// awaitDelivery waits until a delivery is done or the context ends. Of the goroutines that wait for
// deliveries, one is the leader and advances the backlog for all. The others sleep until
// theirs is done, or they become the leader.
func (p *Publisher) awaitDelivery(ctx context.Context, d *fanout.Delivery) {
	look := func() (done bool, nextTimeout time.Duration) {
		_ = p.catchUp(p.gate.AsUser()) // closing abandons the delivery
		nextTimeout = p.out.Backlog.Advance()
		return d.Done, nextTimeout
	}
	if !p.waiter.Callers.Busy() {
		done := p.waiter.SpinUntil(pollPause, func() bool {
			look()
			return d.Done
		})
		if done {
			return
		}
	}
	p.notifyLeader()
	if leads := p.waiter.Callers.Acquire(ctx, p.gate.AsUser(), &d.Caller, time.Time{}); !leads {
		return
	}
	defer p.waiter.Callers.Release()
	p.sleepForRoom(ctx, look)
}

// notifyLeader makes the leader, if there is one, look at the backlog again.
func (p *Publisher) notifyLeader() {
	if p.waiter.Callers.Busy() {
		p.waiter.Notify()
	}
}

// awaitMemory calls try until that succeeds or fails, or the context ends. It returns the results of the last call.
func (p *Publisher) awaitMemory(ctx context.Context, try func() (ok bool, err error)) (ok bool, err error) {
	look := func() bool {
		_ = p.catchUp(p.gate.AsUser()) // a subscriber that has closed frees its queue, which spares an eviction
		ok, err = try()
		return ok || err != nil
	}
	if done := look(); done || !mayWait(ctx) {
		return ok, err
	}
	if done := p.waiter.SpinUntil(pollPause, look); done {
		return ok, err
	}
	p.memoryWaiters++
	if fault.Enabled {
		fault.At("loan/waiting")
	}
	p.sleepForRoom(ctx, func() (bool, time.Duration) { return look(), 0 })
	p.memoryWaiters--
	return ok, err
}

// afterFree ends a call that may have freed memory. It wakes the goroutines that wait for
// some, and unmaps the pool if the publisher has closed and its last loan has ended.
func (p *Publisher) afterFree() {
	if p.memoryWaiters > 0 {
		p.waiter.Notify()
	}
	p.out.UnmapIfDone()
}
