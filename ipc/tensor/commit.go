package tensor

import (
	"context"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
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
	return withKey(l.state.publisher.key, l.state.commit(producer))
}

func (s *loanState) commit(producer Stream) error {
	p := s.publisher
	if err := p.config.Memory.checkStream(producer); err != nil || producer == 0 {
		return err
	}
	if s.committed() {
		return errCommitted
	}
	if err := p.gpu.device.Check(uintptr(producer)); err != nil {
		return err
	}
	return p.gpu.commit(s.slot, &s.location, producer, p.data.Source())
}

// committed reports whether a stream has been told to write the loan's fence.
func (s *loanState) committed() bool { return s.location.generation != 0 }

var errCommitted = invalidf("the loan has been committed already; have one stream wait for the others, and commit on that")

// Sync waits until streams have written every tensor that has been committed. Those
// that are unwritten when the process exits are abandoned, so End, Close and the
// session's Close wait for them too, for up to five seconds.
func (p *Publisher) Sync(ctx context.Context) error {
	if ctx == nil {
		return argument.ErrNilContext
	}
	if err := p.checkNotTransferred(); err != nil {
		return err
	}
	return p.state.sync(ctx)
}

func (ps *publisherState) sync(ctx context.Context) error {
	if ps.gpu == nil {
		return nil
	}
	return withKey(ps.key, ps.gpu.Sync(ctx))
}

// syncAtClose gives streams a bounded time to finish their writes, the first time that it is called.
func (ps *publisherState) syncAtClose() error {
	if ps.gpu == nil {
		return nil
	}
	if already := ps.syncedAtClose.Swap(true); already {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), device.SyncTimeout)
	defer cancel()
	return ps.sync(ctx)
}
