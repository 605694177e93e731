package tensor

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
)

// Subscriber receives, in one queue, the tensors of every publisher that matches
// its key expression.
type Subscriber struct {
	data    *ipc.Subscriber
	health  *healthReceiver
	log     *slog.Logger
	samples freeList[sampleState]
	retries retryList
}

// SubscriberStats is a subscriber's counts. Those of ipc are of tensors alone.
type SubscriberStats struct {
	ipc.SubscriberStats
	HealthMissed uint64 // reports that gave way before they were read in order
}

// DeclareSubscriber returns a subscriber to a key expression. It gets whatever is
// emitted after DeclareSubscriber returns, and each publisher's current health report.
func DeclareSubscriber(s *ipc.Session, keyExpr string, cfg SubscriberConfig) (*Subscriber, error) {
	// Health first, so that a publisher which sees the subscriber can report to it.
	health, err := declareHealthReceiver(s, keyExpr)
	if err != nil {
		return nil, err
	}
	data, err := s.DeclareSubscriber(keyExpr, ipc.SubscriberConfig{
		Queue:            cmp.Or(cfg.Queue, ipc.FIFO(defaultDepth)),
		MaxHeld:          cfg.MaxHeld,
		Publishers:       cfg.Publishers,
		ReportEnds:       true,
		Timestamps:       true,
		ExpectedEncoding: Encoding,
	})
	if err != nil {
		return nil, errors.Join(err, health.close())
	}
	sub := &Subscriber{data: data, health: health, log: s.Logger()}
	sub.samples.preallocate(defaultSlots)
	return sub, nil
}

// Recv returns the next tensor, waiting for one if need be.
//
// After a publisher's last tensor it returns an [*ipc.EndError], once. If no
// publisher remains, that matches [io.EOF] after End, and [ipc.ErrDisconnected]
// after Close, an exit or a crash. A sample that is not a sound tensor is dropped,
// and gives [ipc.ErrIncompatible]. In both cases the subscriber stays usable. After
// [ipc.ErrShortage] nothing is lost, and the next call tries the same tensor again.
func (s *Subscriber) Recv(ctx context.Context) (sample Sample, err error) {
	if ctx == nil {
		return Sample{}, argument.ErrNilContext
	}
	raw, ok := s.retries.take()
	if !ok {
		raw, err = s.data.Recv(ctx)
	}
	err = s.toTensor(&sample, raw, err)
	return sample, err
}

// TryRecv is [Subscriber.Recv] without the wait. With no tensor it returns [ipc.ErrEmpty].
func (s *Subscriber) TryRecv() (sample Sample, err error) {
	raw, ok := s.retries.take()
	if !ok {
		raw, err = s.data.TryRecv()
	}
	err = s.toTensor(&sample, raw, err)
	return sample, err
}

// toTensor converts the result of a plain receive. It releases a sample that is not a sound tensor,
// and keeps one for the next receive if a shortage stopped it from being read.
func (s *Subscriber) toTensor(into *Sample, raw ipc.Sample, err error) error {
	if err != nil {
		if end := asEnd(err); end != nil {
			s.health.publisherEnded(end)
		}
		return err
	}
	state := s.samples.get()
	err = state.decode(raw)
	if err == nil && state.memory != Host {
		state.view, into.fence, err = viewOf(raw, &state.header, s.log)
	}
	if err != nil {
		s.samples.put(state)
		if errors.Is(err, ipc.ErrShortage) {
			s.retries.put(raw)
		} else {
			raw.Release()
		}
		return err
	}
	into.bind(raw, state, &s.samples)
	return nil
}

// asEnd returns the EndError in an error, or nil.
func asEnd(err error) *ipc.EndError {
	end, _ := errors.AsType[*ipc.EndError](err)
	return end
}

// Samples receives in a loop, and releases each sample after the loop's body. It
// yields any error, and goes on only after an end or an [ipc.ErrIncompatible].
func (s *Subscriber) Samples(ctx context.Context) iter.Seq2[Sample, error] {
	return func(yield func(Sample, error) bool) {
		for more := true; more; {
			more = s.yieldNext(ctx, yield)
		}
	}
}

// yieldNext receives once and yields the result, and reports whether the loop goes on. It releases
// the sample even if the loop's body panics.
func (s *Subscriber) yieldNext(ctx context.Context, yield func(Sample, error) bool) (more bool) {
	sample, err := s.Recv(ctx)
	defer sample.Release()
	if !yield(sample, err) {
		return false
	}
	return err == nil || asEnd(err) != nil || errors.Is(err, ipc.ErrIncompatible)
}

// Ready returns a channel for a select, as [ipc.Subscriber.Ready] does.
func (s *Subscriber) Ready() <-chan struct{} { return s.data.Ready() }

// Stats returns the subscriber's counts. It makes a few system calls.
func (s *Subscriber) Stats() SubscriberStats {
	return SubscriberStats{SubscriberStats: s.data.Stats(), HealthMissed: s.health.totalMissed()}
}

// Drain stops new tensors from coming. Receiving returns those that wait, and
// then [ipc.ErrDisconnected].
func (s *Subscriber) Drain() error { return s.data.Drain() }

// Close drops the tensors and reports that wait, and ends all waits with
// [ipc.ErrClosed]. Samples that are held stay valid until they are released.
func (s *Subscriber) Close() error {
	s.retries.close()
	return errors.Join(s.data.Close(), s.health.close())
}
