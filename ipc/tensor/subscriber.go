package tensor

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"

	"github.com/samepage-ipc/samepage/ipc"
)

// Subscriber receives, in one queue, the tensors of every publisher that matches
// its key expression.
type Subscriber struct {
	data    *ipc.Subscriber
	health  *healthReceiver
	log     *slog.Logger
	samples spares[sampleState]
	retry   retryList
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
		Queue: cmp.Or(cfg.Queue, ipc.FIFO(defaultDepth)), MaxHeld: cfg.MaxHeld, Publishers: cfg.Publishers,
		ReportEnds: true, Timestamps: true, ExpectedEncoding: Encoding,
	})
	if err != nil {
		return nil, errors.Join(err, health.close())
	}
	sub := &Subscriber{data: data, health: health, log: s.Logger()}
	sub.samples.stock(defaultSlots)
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
	raw, ok := s.retry.take()
	if !ok {
		raw, err = s.data.Recv(ctx)
	}
	err = s.adopt(&sample, raw, err)
	return sample, err
}

// TryRecv is [Subscriber.Recv] without the wait. With no tensor it returns [ipc.ErrEmpty].
func (s *Subscriber) TryRecv() (sample Sample, err error) {
	raw, ok := s.retry.take()
	if !ok {
		raw, err = s.data.TryRecv()
	}
	err = s.adopt(&sample, raw, err)
	return sample, err
}

func (s *Subscriber) adopt(into *Sample, raw ipc.Sample, err error) error {
	if err != nil {
		if end := endOf(err); end != nil {
			s.health.ended(end)
		}
		return err
	}
	state := s.samples.get()
	if err = state.decode(raw); err == nil && state.memory != Host {
		state.view, into.fence, err = viewOf(raw, &state.header, s.log)
	}
	if err != nil {
		s.samples.put(state)
		if errors.Is(err, ipc.ErrShortage) {
			s.retry.put(raw)
		} else {
			raw.Release()
		}
		return err
	}
	into.hold(raw, state, &s.samples)
	return nil
}

func endOf(err error) *ipc.EndError {
	end, _ := errors.AsType[*ipc.EndError](err)
	return end
}

// Samples receives in a loop, and releases each sample after the loop's body. It
// yields any error, and goes on only after an end or an [ipc.ErrIncompatible].
func (s *Subscriber) Samples(ctx context.Context) iter.Seq2[Sample, error] {
	return func(yield func(Sample, error) bool) {
		step := func() bool {
			sample, err := s.Recv(ctx)
			defer sample.Release()
			return yield(sample, err) && (err == nil || endOf(err) != nil || errors.Is(err, ipc.ErrIncompatible))
		}
		for step() {
		}
	}
}

// Ready returns a channel for a select, as [ipc.Subscriber.Ready] does.
func (s *Subscriber) Ready() <-chan struct{} { return s.data.Ready() }

// Stats returns the subscriber's counts. It makes a few system calls.
func (s *Subscriber) Stats() SubscriberStats {
	return SubscriberStats{s.data.Stats(), s.health.missedInAll()}
}

// Drain stops new tensors from coming. Receiving returns those that wait, and
// then [ipc.ErrDisconnected].
func (s *Subscriber) Drain() error { return s.data.Drain() }

// Close drops the tensors and reports that wait, and ends all waits with
// [ipc.ErrClosed]. Samples that are held stay valid until they are released.
func (s *Subscriber) Close() error {
	s.retry.close()
	return errors.Join(s.data.Close(), s.health.close())
}
