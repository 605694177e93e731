package typed

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
)

// Subscriber receives values of type T. Its methods behave as those of [ipc.Subscriber].
type Subscriber[T any] struct {
	raw      *ipc.Subscriber
	encoding string
	deferred atomic.Pointer[error] // see RecvBatch
}

// DeclareSubscriber returns a subscriber of T to a key expression.
func DeclareSubscriber[T any](s *ipc.Session, keyExpr string, cfg ipc.SubscriberConfig) (*Subscriber[T], error) {
	encoding, err := Encoding[T]()
	if err != nil {
		return nil, fmt.Errorf("declaring a subscriber to %q: %w", keyExpr, err)
	}
	cfg.ExpectedEncoding = encoding
	raw, err := s.DeclareSubscriber(keyExpr, cfg)
	if err != nil {
		return nil, err
	}
	return &Subscriber[T]{raw: raw, encoding: encoding}, nil
}

// Recv returns the next sample, waiting for one if need be. If that is not of
// T's layout, Recv forfeits it and returns [ipc.ErrIncompatible].
func (s *Subscriber[T]) Recv(ctx context.Context) (Sample[T], error) {
	if err := s.takeDeferredError(); err != nil {
		return Sample[T]{}, err
	}
	return s.typed(s.raw.Recv(ctx))
}

// TryRecv is [Subscriber.Recv] without the wait. With no sample it returns [ipc.ErrEmpty].
func (s *Subscriber[T]) TryRecv() (Sample[T], error) {
	if err := s.takeDeferredError(); err != nil {
		return Sample[T]{}, err
	}
	return s.typed(s.raw.TryRecv())
}

// Samples receives in a loop, and releases each sample after the loop's body
// unless the subscriber has RetainPayload. It yields any error, and goes on only
// after an [*ipc.EndError] or a sample of another type. In a group, a body that does
// not run to its end forfeits its job.
func (s *Subscriber[T]) Samples(ctx context.Context) iter.Seq2[Sample[T], error] {
	return func(yield func(Sample[T], error) bool) {
		if err := s.takeDeferredError(); err != nil {
			if !yield(Sample[T]{}, err) {
				return
			}
		}
		for sample, err := range s.raw.Samples(ctx) {
			if !yield(s.typed(sample, err)) {
				return
			}
		}
	}
}

// typed converts the result of a plain receive. It forfeits a sample that is not of T's layout,
// since another member of its group may have the right type.
func (s *Subscriber[T]) typed(sample ipc.Sample, err error) (Sample[T], error) {
	if err != nil {
		return Sample[T]{}, err
	}
	if !s.isCompatible(sample) {
		err := s.incompatibleError(sample)
		sample.Forfeit()
		return Sample[T]{}, err
	}
	return Sample[T]{sample}, nil
}

// isCompatible reports whether a sample is a whole number of values of T's layout.
func (s *Subscriber[T]) isCompatible(sample ipc.Sample) bool {
	return sameLayout(sample.Encoding(), s.encoding) && len(sample.Payload())%sizeOf[T]() == 0
}

func (s *Subscriber[T]) incompatibleError(sample ipc.Sample) error {
	if sameLayout(sample.Encoding(), s.encoding) {
		return fmt.Errorf("%w: the %d bytes on %q are not a whole number of %s, which has %d",
			ipc.ErrIncompatible, len(sample.Payload()), sample.Key(), describe(s.encoding), sizeOf[T]())
	}
	return fmt.Errorf("%w: %q carries %s, and the subscriber expects %s; declare both sides with the same fields, or use separate keys",
		ipc.ErrIncompatible, sample.Key(), describe(sample.Encoding()), describe(s.encoding))
}

// Ready returns a channel for use in a select, as [ipc.Subscriber.Ready] does.
func (s *Subscriber[T]) Ready() <-chan struct{} { return s.raw.Ready() }

// Add subscribes to one more key expression.
func (s *Subscriber[T]) Add(keyExpr string) error { return s.raw.Add(keyExpr) }

// Remove unsubscribes from a key expression.
func (s *Subscriber[T]) Remove(keyExpr string) error { return s.raw.Remove(keyExpr) }

// Stats returns the subscriber's counts. Refused samples count as received.
func (s *Subscriber[T]) Stats() ipc.SubscriberStats { return s.raw.Stats() }

// Drain stops new samples from coming, and keeps those that wait.
func (s *Subscriber[T]) Drain() error { return s.raw.Drain() }

// Close drops the samples that wait. Those that are held stay valid.
func (s *Subscriber[T]) Close() error { return s.raw.Close() }
