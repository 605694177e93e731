package tensor

import (
	"context"

	"github.com/samepage-ipc/samepage/internal/device"
)

// Commit says that the tensor is ready once the producer's stream gets here, and
// does not wait for that. The slot is not lent again before then. If the stream has
// been made to [Sample.Wait] for a tensor that is abandoned, so is this one.
//
// A loan of device memory needs one Commit before it is emitted, and also before it
// is discarded if a stream has been given its address. A pinned loan needs one if a
// stream fills it. With stream 0, for a loan that the host fills, it does nothing.
// After an error the loan is still the caller's, to discard if the driver refused.
func (l Loan) Commit(producer Stream) error {
	if l.stale() {
		return l.staleError()
	}
	s, c := l.state, l.state.channel
	err := c.config.Memory.admits(producer)
	switch {
	case err != nil || producer == 0:
	case s.place.generation != 0:
		err = errCommitted
	default:
		if err = c.gpu.device.Check(uintptr(producer)); err == nil {
			err = c.gpu.commit(s.slot, &s.place, producer, c.data.Source())
		}
	}
	return onKey(c.key, err)
}

var errCommitted = invalidf("the loan has been committed already; have one stream wait for the others, and commit on that")

// Sync waits until streams have written every tensor that has been committed. Those
// that are unwritten when the process exits are abandoned, so End, Close and the
// session's Close wait for them too, for up to five seconds.
func (p *Publisher) Sync(ctx context.Context) error {
	if err := p.authority(); err != nil {
		return err
	}
	return p.channel.sync(ctx)
}

func (c *channel) sync(ctx context.Context) error {
	if c.gpu == nil {
		return nil
	}
	return onKey(c.key, c.gpu.Sync(ctx))
}

func (c *channel) syncAtClose() error {
	if c.gpu == nil || c.closed.Swap(true) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), device.SyncTimeout)
	defer cancel()
	return c.sync(ctx)
}
