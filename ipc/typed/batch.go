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
// Samples that are not of T's layout are forfeited and left out, and the error is then the
// [ipc.ErrIncompatible] of the first. That error alone can come together with samples, so
// release into[:n] whatever the error is.
func (s *Subscriber[T]) RecvBatch(ctx context.Context, into []Sample[T]) (n int, err error) {
	n, err = s.raw.RecvBatch(ctx, rawSamples(into))
	if err != nil {
		return 0, err
	}
	return s.keepCompatible(into[:n])
}

// TryRecvBatch is [Subscriber.RecvBatch] without the wait. With no sample it returns [ipc.ErrEmpty].
func (s *Subscriber[T]) TryRecvBatch(into []Sample[T]) (n int, err error) {
	n, err = s.raw.TryRecvBatch(rawSamples(into))
	if err != nil {
		return 0, err
	}
	return s.keepCompatible(into[:n])
}

// keepCompatible moves the samples of T's layout to the front of a batch, and returns their
// number. It forfeits the others, and returns the error of the first.
func (s *Subscriber[T]) keepCompatible(batch []Sample[T]) (kept int, firstErr error) {
	for _, sample := range batch {
		if s.isCompatible(sample.Sample) {
			batch[kept] = sample
			kept++
			continue
		}
		if firstErr == nil {
			firstErr = s.incompatibleError(sample.Sample)
		}
		sample.Forfeit()
	}
	clear(batch[kept:])
	return kept, firstErr
}

// ReleaseAll releases samples. For those of one batch, in order, it costs much less than
// releasing each.
func ReleaseAll[T any](samples []Sample[T]) { ipc.ReleaseAll(rawSamples(samples)) }
