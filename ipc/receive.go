package ipc

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
)

// Recv returns the next sample, waiting for one if need be. A context that has
// ended always fails it. At the holding limit it waits up to a second for a
// release, and then returns [ErrHeldLimit].
func (s *Subscriber) Recv(ctx context.Context) (Sample, error) {
	try := isTry(ctx)
	if !try {
		if ctx == nil {
			return Sample{}, argument.ErrNilContext
		}
		if err := ctx.Err(); err != nil {
			return Sample{}, err
		}
	}
	if !s.gate.TryEnterExclusive() && !gate.TryEnterBiased(&s.gate) { // gate.Enter, inlined
		s.gate.EnterShared()
	}

	// The fast path takes the next sample of the open run.
	if c := &s.queue.Cursor; c.Open() {
		e, ahead := c.Front()
		// A poll must not look at the lane twice. A sample that came in between would miss the fast path.
		if ahead < 0 && try && s.queue.NothingElse() {
			s.gate.Leave()
			return Sample{}, ErrEmpty
		}
		if ahead == 0 {
			topic, topicBits := c.Topic(e)
			// The waiter is read after the lane, since a link that is not attached yet could have something earlier.
			slowBits := c.IndexSlowBits(e) | topicBits | c.SignalSlowBits() | s.waiter.SlowBits(s.queue.Generation)
			switch {
			case slowBits != 0 || !c.Fits(e): // on to the slow path
			case !c.Contended():
				c.Advance()
				if fault.Enabled {
					fault.At("take/next")
				}
				sample := c.Hold(e, topic)
				s.gate.Leave()
				return Sample{sample}, nil
			default:
				advanced := s.queue.TryAdvance(1)
				if advanced {
					sample := c.Hold(e, topic)
					s.gate.Leave()
					return Sample{sample}, nil
				}
			}
		}
	}

	// A queue that is known to be empty needs no slow path, or not until a spin has failed.
	if try {
		if s.queue.KnownEmpty() {
			s.gate.Leave()
			return Sample{}, ErrEmpty
		}
	} else {
		s.pauseInBurst()
		if s.queue.KnownEmpty() && !s.waiter.Callers.Busy() {
			s.gate.Leave()
			return s.spinThenRecv(ctx)
		}
	}
	sample, err := s.receive(ctx, true)
	s.leaveAndLogLoss()
	return Sample{sample}, err
}

// TryRecv is [Subscriber.Recv] without the wait. With no sample it returns [ErrEmpty].
func (s *Subscriber) TryRecv() (Sample, error) { return s.Recv(noWait) }

// spinThenRecv is Recv for a queue whose only lane is empty. It does the spinning in place of
// receive, so that the sample that ends the spin can take the fast path. It takes the gate.
func (s *Subscriber) spinThenRecv(ctx context.Context) (Sample, error) {
	if s.waiter.Spinner.Until(s.mayHaveSample) {
		sample, err := s.TryRecv()
		if err == nil || !errors.Is(err, ErrEmpty) && !errors.Is(err, ErrHeldLimit) {
			return sample, err
		}
	}
	s.gate.Enter()
	sample, err := s.receive(ctx, false)
	s.leaveAndLogLoss()
	return Sample{sample}, err
}

// mayHaveSample reports whether the queue is no longer known to be empty. It takes the gate.
func (s *Subscriber) mayHaveSample() bool {
	if !s.gate.TryEnterExclusive() && !gate.TryEnterBiased(&s.gate) { // gate.Enter, inlined
		s.gate.EnterShared()
	}
	empty := s.queue.KnownEmpty()
	s.gate.Leave()
	return !empty
}

// RecvBatch fills the start of into with samples and returns their number, at
// less cost than receiving them one by one. It waits only for the first, and
// returns either samples or an error.
func (s *Subscriber) RecvBatch(ctx context.Context, into []Sample) (n int, err error) {
	if len(into) == 0 {
		return 0, fmt.Errorf("%w: RecvBatch needs room for at least one sample", ErrInvalid)
	}
	if ctx == nil {
		return 0, argument.ErrNilContext
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	s.gate.Enter()
	if !isTry(ctx) {
		s.pauseInBurst()
	}
	samples := innerSamples(into)
	first, err := s.receive(ctx, true)
	// Each round stores the first sample of a run and the rest of that run.
	for more := err == nil; more; {
		samples[n] = first
		n++
		n += s.queue.TakeFromRun(samples[n:])
		if n == len(samples) {
			break
		}
		var status fanin.Status
		first, status, _ = s.take() // the next call meets any error again
		more = status == fanin.OK
	}
	s.leaveAndLogLoss()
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
		if !s.retainPayload {
			defer func() { sample.Forfeit() }() // does nothing if the sample has been released
		}
		for {
			var err error
			sample, err = s.Recv(ctx)
			if !yield(sample, err) {
				return
			}
			if err != nil {
				if _, isEnd := errors.AsType[*EndError](err); !isEnd {
					return
				}
			} else if !s.retainPayload {
				sample.Release()
			}
		}
	}
}

// receive is the slow path of every receive. It tries to take a sample, then spins, and then arms
// the links and sleeps, unless the context is noWait. It needs the gate, and leaves that while it waits.
func (s *Subscriber) receive(ctx context.Context, maySpin bool) (fanin.Sample, error) {
	sample, status, err := s.take()
	switch {
	case status == fanin.OK, err != nil:
		return sample, err
	case isTry(ctx), !worthWaiting(status):
		return fanin.Sample{}, s.errorFor(status)
	}

	w := waitingReceive{subscriber: s}
	if status == fanin.Empty && maySpin && !s.waiter.Callers.Busy() {
		done := s.waiter.SpinUntil(0, w.retry)
		if done {
			return w.result()
		}
	}
	if err := w.sleep(ctx); err != nil {
		return fanin.Sample{}, err
	}
	return w.result()
}

// take takes a sample without waiting, or returns the status that says why it cannot. It catches up
// with the session as often as the queue asks, and an error is from that. It needs the gate, and may
// leave that meanwhile.
func (s *Subscriber) take() (fanin.Sample, fanin.Status, error) {
	retriedMapping := false
	for {
		if s.queue.KnownEmpty() {
			return fanin.Sample{}, fanin.Empty, nil
		}
		if s.queue.Cursor.Open() {
			var next [1]fanin.Sample
			n := s.queue.TakeFromRun(next[:])
			if n == 1 {
				return next[0], fanin.OK, nil
			}
		}
		sample, status := s.queue.Take()
		if status == fanin.Unmappable && !retriedMapping {
			s.queue.RetryMapping()
			retriedMapping = true
		} else if status != fanin.Behind {
			return sample, status, nil
		}
		if err := s.subscription.CatchUp(s.gate.AsUser()); err != nil {
			return fanin.Sample{}, status, err
		}
	}
}

// worthWaiting reports whether a publish or a release can change a status.
func worthWaiting(status fanin.Status) bool {
	return status == fanin.Empty || status == fanin.HoldsTooMany || status == fanin.HoldsTooMuch
}

// waitingReceive is a receive that spins or sleeps. Its methods need the gate.
type waitingReceive struct {
	subscriber *Subscriber
	sleptAt    int64 // when it began to sleep

	// These are the results of its last take.
	sample fanin.Sample
	status fanin.Status
	err    error
}

// retry takes again, and reports whether the wait is over.
func (w *waitingReceive) retry() (done bool) {
	w.sample, w.status, w.err = w.subscriber.take()
	return !worthWaiting(w.status)
}

// sleep arms the links and sleeps until the wait is over, or returns the context's error. Of
// several goroutines that receive, only the leader does so, and the rest wait to succeed it.
func (w *waitingReceive) sleep(ctx context.Context) error {
	s := w.subscriber
	w.sleptAt = clock.Now()
	leads := s.waiter.Callers.Acquire(ctx, s.gate.AsUser(), nil, time.Time{})
	if !leads {
		return ctx.Err()
	}
	defer s.waiter.Callers.Release()
	return s.waiter.SleepUntil(ctx, s.gate.AsUser(), s.queue.Arm, w.retryOrTimeOut)
}

// releaseTimeout is how long a receive at the holding limit waits for a release.
const releaseTimeout = time.Second

// retryOrTimeOut is retry for a sleeper. It also ends a wait that has been at the holding limit
// for releaseTimeout, and says when to call it again, or gives the zero time for no deadline.
func (w *waitingReceive) retryOrTimeOut() (done bool, again time.Time) {
	s := w.subscriber
	done = w.retry()
	again = s.queue.RecheckTime()
	if done || w.status == fanin.Empty {
		return done, again
	}
	now := clock.Now()
	if s.atLimitSince == 0 {
		s.atLimitSince = now
	}
	left := releaseTimeout - time.Duration(now-max(w.sleptAt, s.atLimitSince))
	if deadline := time.Now().Add(left); again.IsZero() || deadline.Before(again) {
		again = deadline
	}
	return left <= 0, again
}

// result returns the sample that the last take brought, or the error for its failure.
func (w *waitingReceive) result() (fanin.Sample, error) {
	if w.status == fanin.OK || w.err != nil {
		return w.sample, w.err
	}
	return fanin.Sample{}, w.subscriber.errorFor(w.status)
}

// errorFor returns the error for a take that has just failed with a status. For AtEnd it removes
// that end from the queue. It needs the gate.
func (s *Subscriber) errorFor(status fanin.Status) error {
	switch status {
	case fanin.Empty:
		return ErrEmpty
	case fanin.AtEnd:
		return s.takeEnd()
	case fanin.HoldsTooMany:
		return fmt.Errorf("%w: the subscriber to %q holds %d samples; release some, or raise MaxHeld",
			ErrHeldLimit, s.key, s.declaration.MaxHeld)
	case fanin.HoldsTooMuch:
		hello, bytes := s.queue.PoolAtLimit()
		return fmt.Errorf("%w: the subscriber to %q holds %d of the %d bytes that the publisher of %q in session %s has; "+
			"release some samples, or give that publisher a larger pool",
			ErrHeldLimit, s.key, bytes, hello.PayloadBytes, hello.Key, hello.Who)
	case fanin.Unmappable:
		err := fmt.Errorf("the subscriber to %q cannot map its next sample; release others, or raise the limit: %w",
			s.key, s.queue.MapError())
		return errs.Also(err, ErrShortage)
	default:
		return s.subscription.StoppedError()
	}
}

// takeEnd removes the oldest end from the queue, and returns it with a count of the publishers
// that remain. It needs the gate.
func (s *Subscriber) takeEnd() *EndError {
	end := s.queue.Ends.Next()
	open, gone := s.subscription.Publishers()
	if s.queue.Obstructed() { // a link that is not attached is a publisher too
		open = max(open, 1)
	}
	s.endsDue = max(s.endsDue-1, 0)
	if s.queue.Draining() { // no other publisher can come
		s.endsDue = 0
	}
	return &EndError{
		Key:       end.Key,
		Source:    Source(end.Source),
		Cause:     Cause(end.Cause),
		Remaining: max(open+gone, s.endsDue),
	}
}

// leaveAndLogLoss leaves the gate after the slow path. It then logs the subscriber's first loss of
// a sample, if that has just been found and is to be logged.
func (s *Subscriber) leaveAndLogLoss() {
	if !s.logFirstLoss || !s.queue.HasMissed() {
		s.gate.Leave()
		return
	}
	s.logFirstLoss = false
	s.gate.Leave()
	s.session.config.Logger.Warn("ipc: a subscriber fell behind and lost samples; "+
		"receive sooner, or choose a FIFO or a Ring in its SubscriberConfig. Further losses are only counted",
		"key", s.key)
}
