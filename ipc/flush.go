package ipc

import (
	"context"
	"fmt"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/argument"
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

// flush takes the gate, and waits for groups and perhaps for FIFOs.
func (p *Publisher) flush(ctx context.Context, groupsOnly bool) (err error) {
	if ctx == nil {
		return argument.ErrNilContext
	}
	p.gate.Enter()
	defer p.gate.Leave()
	flush := p.out.Flushes.Begin(groupsOnly)
	defer p.out.Flushes.End(flush)

	var (
		left    int
		slowest string
	)
	look := func() (done bool) {
		err = p.redelivery.catchUpAndStep(p.gate.AsUser())
		left, slowest = p.out.Flushes.Update(flush)
		return left == 0 || err != nil
	}
	done := look()
	if !done && mayWait(ctx) {
		done = p.waiter.SpinUntil(pollPause, look)
	}
	if !done && mayWait(ctx) {
		p.room.sleep(ctx, func() (bool, time.Duration) { return look(), 0 })
	}
	if left == 0 || err != nil {
		return err
	}
	return gaveUp(ctx, fmt.Errorf("ipc: key %q: %d samples have not been released, most of them by %s", p.declaration.Key, left, slowest))
}
