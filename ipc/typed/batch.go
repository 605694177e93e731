package typed

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

// LoanBatch fills the start of into with loans of one value each, and returns their number.
// It waits only for the first.
func (p *Publisher[T]) LoanBatch(ctx context.Context, into []Loan[T]) (n int, err error) {
	return p.raw.LoanBatch(ctx, sizeOf[T](), rawLoans(into))
}

// PublishBatch publishes loans in order, as [ipc.Publisher.PublishBatch] does. It uses up
// all of them, whatever it returns.
func (p *Publisher[T]) PublishBatch(ctx context.Context, loans []Loan[T], opts ...ipc.Option) (published int, err error) {
	return p.raw.PublishBatch(ctx, rawLoans(loans), opts...)
}

// RecvBatch fills the start of into with samples and returns their number, at less cost than
// receiving them one by one. It waits only for the first.
//
// It returns either samples or an error. Samples that are not of T's layout are forfeited and left
// out. The [ipc.ErrIncompatible] of the first comes from the next receive, or from this one if
// no sample is left.
func (s *Subscriber[T]) RecvBatch(ctx context.Context, into []Sample[T]) (n int, err error) {
	if err := s.takeDeferredError(); err != nil {
		return 0, err
	}
	n, err = s.raw.RecvBatch(ctx, rawSamples(into))
	if err != nil {
		return 0, err
	}
	return s.keepCompatible(into[:n])
}

// TryRecvBatch is [Subscriber.RecvBatch] without the wait. With no sample it returns [ipc.ErrEmpty].
func (s *Subscriber[T]) TryRecvBatch(into []Sample[T]) (n int, err error) {
	if err := s.takeDeferredError(); err != nil {
		return 0, err
	}
	n, err = s.raw.TryRecvBatch(rawSamples(into))
	if err != nil {
		return 0, err
	}
	return s.keepCompatible(into[:n])
}

// keepCompatible moves the samples of T's layout to the front of a batch, and returns their
// number. It forfeits the others, and returns or defers the error of the first.
func (s *Subscriber[T]) keepCompatible(batch []Sample[T]) (kept int, err error) {
	for _, sample := range batch {
		if s.isCompatible(sample.Sample) {
			batch[kept] = sample
			kept++
			continue
		}
		if err == nil {
			err = s.incompatibleError(sample.Sample)
		}
		sample.Forfeit()
	}
	clear(batch[kept:])
	if kept == 0 || err == nil {
		return kept, err
	}
	s.deferred.Store(new(err))
	return kept, nil
}

// takeDeferredError returns, once, the error that a batch has left for the next receive.
func (s *Subscriber[T]) takeDeferredError() error {
	if s.deferred.Load() == nil {
		return nil
	}
	if err := s.deferred.Swap(nil); err != nil {
		return *err
	}
	return nil
}

// ReleaseAll releases samples. For those of one batch, in order, it costs much less than
// releasing each.
func ReleaseAll[T any](samples []Sample[T]) { ipc.ReleaseAll(rawSamples(samples)) }
