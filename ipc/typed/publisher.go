package typed

import (
	"context"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// Publisher sends values of type T. Its methods behave as those of
// [ipc.Publisher]. Do not pass them [ipc.WithEncoding], which would replace the
// fingerprint and make subscribers refuse the sample.
type Publisher[T any] struct {
	raw *ipc.Publisher
}

// DeclarePublisher returns a publisher of T for a key. The configuration's
// Encoding must be empty. If it has Slots, SlotBytes defaults to the size of T.
func DeclarePublisher[T any](s *ipc.Session, key string, cfg ipc.PublisherConfig) (*Publisher[T], error) {
	if cfg.Encoding != "" {
		return nil, fmt.Errorf("%w: the encoding of the typed publisher of %q carries its type; leave Encoding empty", ipc.ErrInvalid, key)
	}
	encoding, err := Encoding[T]()
	if err != nil {
		return nil, fmt.Errorf("declaring a publisher of %q: %w", key, err)
	}
	cfg.Encoding = encoding
	if cfg.Slots > 0 && cfg.SlotBytes == 0 {
		cfg.SlotBytes = sizeOf[T]()
	}
	raw, err := s.DeclarePublisher(key, cfg)
	if err != nil {
		return nil, err
	}
	return &Publisher[T]{raw}, nil
}

// Loan returns room for one value, waiting for memory if need be.
func (p *Publisher[T]) Loan(ctx context.Context) (l Loan[T], err error) {
	l.raw, err = p.raw.Loan(ctx, sizeOf[T]())
	return l, err
}

// TryLoan is [Publisher.Loan] without the wait.
func (p *Publisher[T]) TryLoan() (Loan[T], error) { return p.TryLoanSlice(1) }

// LoanSlice returns room for n values, which travel as one sample.
func (p *Publisher[T]) LoanSlice(ctx context.Context, n int) (l Loan[T], err error) {
	if err := p.checkCount(n); err != nil {
		return Loan[T]{}, err
	}
	l.raw, err = p.raw.Loan(ctx, n*sizeOf[T]())
	return l, err
}

// TryLoanSlice is [Publisher.LoanSlice] without the wait.
func (p *Publisher[T]) TryLoanSlice(n int) (l Loan[T], err error) {
	if err := p.checkCount(n); err != nil {
		return Loan[T]{}, err
	}
	l.raw, err = p.raw.TryLoan(n * sizeOf[T]())
	return l, err
}

// checkCount refuses a number of values that is negative, or whose size in bytes could overflow.
func (p *Publisher[T]) checkCount(n int) error {
	switch {
	case n < 0:
		return fmt.Errorf("%w: the publisher of %q cannot lend %d values", ipc.ErrInvalid, p.Key(), n)
	case n > ipc.MaxPoolBytes/sizeOf[T]():
		return fmt.Errorf("%w: %d values of %d bytes for %q exceed any pool", ipc.ErrTooLarge, n, sizeOf[T](), p.Key())
	}
	return nil
}

// Publish gives a loan's values to every subscriber that matches. It uses up the
// loan, whatever it returns.
func (p *Publisher[T]) Publish(ctx context.Context, l Loan[T], opts ...ipc.Option) (reached int, err error) {
	return p.raw.Publish(ctx, l.raw, opts...)
}

// TryPublish is [Publisher.Publish] without the wait.
func (p *Publisher[T]) TryPublish(l Loan[T], opts ...ipc.Option) (reached int, err error) {
	return p.raw.TryPublish(l.raw, opts...)
}

// Put publishes a copy of a value. For a large T, fill a [Publisher.Loan] instead.
func (p *Publisher[T]) Put(ctx context.Context, value T, opts ...ipc.Option) (reached int, err error) {
	return p.raw.Put(ctx, bytesOf(&value), opts...)
}

// PutSlice publishes a copy of values, as one sample.
func (p *Publisher[T]) PutSlice(ctx context.Context, values []T, opts ...ipc.Option) (reached int, err error) {
	return p.raw.Put(ctx, bytesOfAll(values), opts...)
}

// Flush waits until every sample published before the call has been released or lost by each
// FIFO and group that it reached, as [ipc.Publisher.Flush] does.
func (p *Publisher[T]) Flush(ctx context.Context) error { return p.raw.Flush(ctx) }

// FlushGroups is [Publisher.Flush], but waits for groups alone.
func (p *Publisher[T]) FlushGroups(ctx context.Context) error { return p.raw.FlushGroups(ctx) }

// Unattended returns how many samples were published while a group that once had members had none.
func (p *Publisher[T]) Unattended() uint64 { return p.raw.Unattended() }

// Key returns the publisher's key, in canonical form.
func (p *Publisher[T]) Key() string { return p.raw.Key() }

// Source returns the identity that this publisher's samples have.
func (p *Publisher[T]) Source() ipc.Source { return p.raw.Source() }

// HasSubscribers reports whether any subscriber matches, of whatever type.
func (p *Publisher[T]) HasSubscribers() bool { return p.raw.HasSubscribers() }

// WaitSubscribers waits until at least n subscribers match.
func (p *Publisher[T]) WaitSubscribers(ctx context.Context, n int) error {
	return p.raw.WaitSubscribers(ctx, n)
}

// Stats returns the publisher's counts.
func (p *Publisher[T]) Stats() ipc.PublisherStats { return p.raw.Stats() }

// End closes the publisher and marks the end of its stream.
func (p *Publisher[T]) End() error { return p.raw.End() }

// Close closes the publisher. What it has published is still delivered.
func (p *Publisher[T]) Close() error { return p.raw.Close() }
