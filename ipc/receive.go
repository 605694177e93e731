package ipc

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
)

// releaseWait is how long a receive at the holding limit waits for a release.
const releaseWait = time.Second

// Recv returns the next sample, waiting for one if need be. A context that has
// ended always fails it. At the holding limit it waits up to a second for a
// release, and then returns [ErrHeldLimit].
func (s *Subscriber) Recv(ctx context.Context) (Sample, error) {
	if err := ctx.Err(); err != nil {
		return Sample{}, err
	}
	return s.receive(ctx)
}

// TryRecv is [Subscriber.Recv] without the wait. With no sample it returns [ErrEmpty].
func (s *Subscriber) TryRecv() (Sample, error) { return s.receive(noWait) }

func (s *Subscriber) receive(ctx context.Context) (Sample, error) {
	if !s.gate.Pass() {
		s.gate.Queue()
	}
	held, status := s.queue.Claim(1)
	if status != fanin.OK {
		if status == fanin.Empty && ctx == nil {
			s.gate.Leave()
			return Sample{}, ErrEmpty
		}
		var err error
		if held, err = s.await(ctx, 1); err != nil {
			s.gate.Leave()
			return Sample{}, err
		}
	}
	if s.logLoss && s.queue.Lossy() {
		s.leaveAndLogLoss()
	} else {
		s.gate.Leave()
	}
	return firstOf(held), nil
}

// RecvBatch fills the start of into with samples and returns their number, at
// less cost than receiving them one by one. It waits only for the first, and
// returns either samples or an error.
func (s *Subscriber) RecvBatch(ctx context.Context, into []Sample) (n int, err error) {
	if len(into) == 0 {
		return 0, fmt.Errorf("%w: RecvBatch needs room for at least one sample", ErrInvalid)
	}
	if ctx != nil && ctx.Err() != nil {
		return 0, ctx.Err()
	}
	s.gate.Enter()
	held, err := s.await(ctx, len(into))
	for held != nil {
		sample := firstOf(held)
		for i := range into[n : n+held.Count] {
			into[n+i] = sample
			sample.tag++
			sample.sequence++
		}
		if n += held.Count; n == len(into) {
			break
		}
		held, _ = s.queue.Claim(len(into) - n)
	}
	if s.logLoss && s.queue.Lossy() {
		s.leaveAndLogLoss()
	} else {
		s.gate.Leave()
	}
	return n, err
}

// TryRecvBatch is [Subscriber.RecvBatch] without the wait. With no sample it returns [ErrEmpty].
func (s *Subscriber) TryRecvBatch(into []Sample) (n int, err error) { return s.RecvBatch(noWait, into) }

// Samples receives in a loop, and releases each sample after the loop's body
// unless the subscriber has RetainPayload. It yields any error, and goes on
// only after an [*EndError].
//
// In a group, a body that does not run to its end forfeits its job, be it by break,
// return or panic. Release a job that is done before leaving the loop.
func (s *Subscriber) Samples(ctx context.Context) iter.Seq2[Sample, error] {
	return func(yield func(Sample, error) bool) {
		var sample Sample
		if !s.retain {
			defer func() { sample.Forfeit() }()
		}
		for {
			var err error
			if sample, err = s.Recv(ctx); !yield(sample, err) {
				return
			}
			if err == nil && !s.retain {
				sample.Release()
			} else if _, isEnd := errors.AsType[*EndError](err); err != nil && !isEnd {
				return
			}
		}
	}
}

func (s *Subscriber) leaveAndLogLoss() {
	s.logLoss = false
	s.gate.Leave()
	s.session.config.Logger.Warn("ipc: a subscriber fell behind and lost samples; "+
		"receive sooner, or choose a FIFO or a Ring in its SubscriberConfig. Further losses are only counted",
		"key", s.key)
}

// poll calls look until the subscriber is no longer behind.
func (s *Subscriber) poll(lock sync.Locker, look func() fanin.Status) (fanin.Status, error) {
	for {
		if status := look(); status != fanin.Behind {
			return status, nil
		}
		if err := s.sync(lock); err != nil {
			return fanin.Behind, err
		}
	}
}

// await claims up to limit samples. If there are none it waits, unless the
// context is noWait.
func (s *Subscriber) await(ctx context.Context, limit int) (held *fanin.Held, err error) {
	var status fanin.Status
	done := func() bool {
		status, err = s.poll(s.gate.Owner(), func() (status fanin.Status) {
			held, status = s.queue.Claim(limit)
			return status
		})
		return status != fanin.Empty && status != fanin.HoldsTooMany && status != fanin.HoldsTooMuch
	}
	if !done() && ctx != nil && (status != fanin.Empty || len(s.turn) > 0 || !s.spinFor(done)) {
		if cause := s.sleep(ctx, &status, done); cause != nil {
			return nil, cause
		}
	}
	if status == fanin.OK || err != nil {
		return held, err
	}
	return nil, s.explain(status)
}

func (s *Subscriber) sleep(ctx context.Context, status *fanin.Status, done func() bool) error {
	began := clock.Now()
	try := func() (bool, time.Time) {
		if done() || *status == fanin.Empty {
			return *status != fanin.Empty, time.Time{}
		}
		now := clock.Now()
		if s.limitedSince == 0 {
			s.limitedSince = now
		}
		left := releaseWait - time.Duration(now-max(began, s.limitedSince))
		return left <= 0, time.Now().Add(left)
	}
	if !s.takeTurn(ctx, nil) {
		return ctx.Err()
	}
	defer s.endTurn()
	return s.sleepUntil(ctx, s.gate.Owner(), s.queue.Arm, try)
}

func (s *Subscriber) explain(status fanin.Status) error {
	switch {
	case status == fanin.Empty:
		return ErrEmpty
	case status == fanin.AtEnd:
		end := s.queue.NextEnd()
		open, gone := s.publishers()
		s.endsDue = max(s.endsDue-1, 0)
		if s.queue.Draining() { // no other can come
			s.endsDue = 0
		}
		return &EndError{Key: end.Key, Source: Source(end.Source), Cause: Cause(end.Cause), Remaining: max(open+gone, s.endsDue)}
	case status == fanin.HoldsTooMany:
		return fmt.Errorf("%w: the subscriber to %q holds %d samples; release some, or raise MaxHeld",
			ErrHeldLimit, s.key, s.declaration.MaxHeld)
	case status == fanin.HoldsTooMuch:
		hello, bytes := s.queue.Limiting()
		return fmt.Errorf("%w: the subscriber to %q holds %d of the %d bytes that the publisher of %q in session %s has; "+
			"release some samples, or give that publisher a larger pool",
			ErrHeldLimit, s.key, bytes, hello.PayloadBytes, hello.Key, hello.Who)
	case s.closed:
		return s.closedError()
	}
	return s.disconnectedError()
}
