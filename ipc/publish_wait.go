package ipc

import (
	"context"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// roomWaiter is how a publisher's calls wait for room, in a lane or in the pool. A wait first spins, and then
// sleeps until a subscriber takes or releases. The methods run within the gate, and leave it while they wait.
type roomWaiter struct {
	memoryWaiters int // goroutines that sleep until a loan or an envelope fits

	gate    *gate.Gate
	waiter  *wake.Waiter
	out     *fanout.Fanout
	catchUp func(sync.Locker) error // the publisher's
}

// pollPause keeps a spinning publisher off the cache lines that its subscriber has to write, so that room comes in batches.
const pollPause = 300 * time.Nanosecond

// sleep sleeps until look reports done or the context ends. Look may say how soon to call it again.
func (r *roomWaiter) sleep(ctx context.Context, look func() (done bool, within time.Duration)) {
	r.waiter.SleepRechecking(ctx, r.gate.AsUser(), r.out.Links.Arm, look)
}

// sendWhenRoom publishes a sample through the backlog. Recipients with room get it at once, and
// it waits for the others until the context ends.
func (r *roomWaiter) sendWhenRoom(ctx context.Context, l slab.Loan, m *fanout.Message) fanout.Outcome {
	d := r.out.Backlog.Begin(l, m)
	if !d.Done && mayWait(ctx) {
		r.awaitDelivery(ctx, d)
	}
	if !d.Done {
		r.out.Backlog.Abandon(d, ctx.Err())
		// A group with no member is only a peer that has yet to start, and is not counted.
		if d.Unpublished && d.Full != nil && !tentative.Is(ctx) {
			r.out.Shortages.CountFull(d.Full)
		}
		r.notifyLeader()
	}
	return r.out.Backlog.End(d)
}

// awaitDelivery waits until a delivery is done or the context ends. Of the goroutines that wait for
// deliveries, one is the leader and advances the backlog for all. The others sleep until
// theirs is done, or they become the leader.
func (r *roomWaiter) awaitDelivery(ctx context.Context, d *fanout.Delivery) {
	look := func() (done bool, nextTimeout time.Duration) {
		_ = r.catchUp(r.gate.AsUser()) // closing abandons the delivery
		nextTimeout = r.out.Backlog.Advance()
		return d.Done, nextTimeout
	}
	if !r.waiter.Callers.Busy() {
		done := r.waiter.SpinUntil(pollPause, func() bool {
			look()
			return d.Done
		})
		if done {
			return
		}
	}
	r.notifyLeader()
	if leads := r.waiter.Callers.Acquire(ctx, r.gate.AsUser(), &d.Caller, time.Time{}); !leads {
		return
	}
	defer r.waiter.Callers.Release()
	r.sleep(ctx, look)
}

// notifyLeader makes the leader, if there is one, look at the backlog again.
func (r *roomWaiter) notifyLeader() {
	if r.waiter.Callers.Busy() {
		r.waiter.Notify()
	}
}

// awaitMemory calls try until that succeeds or fails, or the context ends. It returns the results of the last call.
func (r *roomWaiter) awaitMemory(ctx context.Context, try func() (ok bool, err error)) (ok bool, err error) {
	look := func() bool {
		_ = r.catchUp(r.gate.AsUser()) // a subscriber that has closed frees its queue, which spares an eviction
		ok, err = try()
		return ok || err != nil
	}
	if done := look(); done || !mayWait(ctx) {
		return ok, err
	}
	if done := r.waiter.SpinUntil(pollPause, look); done {
		return ok, err
	}
	r.memoryWaiters++
	if fault.Enabled {
		fault.At("loan/waiting")
	}
	r.sleep(ctx, func() (bool, time.Duration) { return look(), 0 })
	r.memoryWaiters--
	return ok, err
}

// afterFree ends a call that may have freed memory. It wakes the goroutines that wait for
// some, and unmaps the pool if the publisher has closed and its last loan has ended.
func (r *roomWaiter) afterFree() {
	if r.memoryWaiters > 0 {
		r.waiter.Notify()
	}
	r.out.UnmapIfDone()
}
