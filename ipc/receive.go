package ipc

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// releaseWait is how long a receive at the holding limit waits for a release.
const releaseWait = time.Second

// Recv returns the next sample, waiting for one if need be. A context that has
// ended always fails it. At the holding limit it waits up to a second for a
// release, and then returns [ErrHeldLimit].
func (s *Subscriber) Recv(ctx context.Context) (Sample, error) {
	try := isTry(ctx)
	if !try {
		if ctx == nil {
			return Sample{}, errNilContext
		}
		if err := ctx.Err(); err != nil {
			return Sample{}, err
		}
	}
	if !s.gate.TryEnterExclusive() && !gate.TryEnterBiased(&s.gate) {
		s.gate.EnterShared()
	}
	c := &s.queue.Cursor
	if !c.Open() {
		if try && s.queue.SoloIsBare() {
			return s.recvNothing()
		}
		return s.recv(ctx)
	}
	e, ahead := c.Front()
	if ahead < 0 && try {
		return s.recvNothing()
	}
	topic, topicDoubt := c.Topic(e)
	// The news comes after the lane, since a link that is not attached yet could have something earlier.
	if uint64(ahead)|c.IndexDoubt(e)|topicDoubt|c.Doubt()|s.waiter.SlowBits(s.queue.Seen) != 0 || !c.Fits(e) {
		return s.recv(ctx)
	}
	if c.Wary() {
		return s.recvWarily(ctx, e, topic)
	}
	c.Skip()
	if fault.Enabled {
		fault.At("take/next")
	}
	sample := c.Hold(e, topic)
	s.gate.Leave()
	return Sample{sample}, nil
}

// recvNothing completes the quick path for a poll that has found its lane empty, and leaves the gate.
func (s *Subscriber) recvNothing() (Sample, error) {
	if !s.queue.Idle() {
		return s.recv(noWait)
	}
	s.gate.Leave()
	return Sample{}, ErrEmpty
}

// recvWarily completes the quick path for a Ring, or beside other publishers. It leaves the gate.
func (s *Subscriber) recvWarily(ctx context.Context, e link.Entry, topic *fanin.Topic) (Sample, error) {
	if !s.queue.Claim(1) {
		return s.recv(ctx)
	}
	sample := s.queue.Cursor.Hold(e, topic)
	s.gate.Leave()
	return Sample{sample}, nil
}

// recv is the general path of Recv, and leaves the gate.
func (s *Subscriber) recv(ctx context.Context) (_ Sample, err error) {
	maySpin := !isTry(ctx)
	if maySpin {
		s.letBuildUp()
		if s.queue.Bare() && !s.waiter.Callers.Busy() {
			s.gate.Leave()
			if s.waiter.Spinner.Until(s.stirs) { // TryRecv has the quick path
				if sample, err := s.TryRecv(); err == nil || !errors.Is(err, ErrEmpty) && !errors.Is(err, ErrHeldLimit) {
					return sample, err
				}
			}
			s.gate.Enter()
			maySpin = false
		}
	}
	sample, status := s.take()
	if status == fanin.Empty && isTry(ctx) {
		err = ErrEmpty
	} else if status != fanin.OK {
		sample, err = s.await(ctx, status, maySpin)
	}
	s.leave()
	return Sample{sample}, err
}

// stirs takes the gate for a moment, and reports whether a queue that was bare has something to attend to.
func (s *Subscriber) stirs() bool {
	if !s.gate.TryEnterExclusive() && !gate.TryEnterBiased(&s.gate) {
		s.gate.EnterShared()
	}
	bare := s.queue.SoloIsBare() && s.queue.Idle()
	s.gate.Leave()
	return !bare
}

// TryRecv is [Subscriber.Recv] without the wait. With no sample it returns [ErrEmpty].
func (s *Subscriber) TryRecv() (Sample, error) { return s.Recv(noWait) }

// RecvBatch fills the start of into with samples and returns their number, at
// less cost than receiving them one by one. It waits only for the first, and
// returns either samples or an error.
func (s *Subscriber) RecvBatch(ctx context.Context, into []Sample) (n int, err error) {
	if len(into) == 0 {
		return 0, fmt.Errorf("%w: RecvBatch needs room for at least one sample", ErrInvalid)
	}
	if ctx == nil {
		return 0, errNilContext
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	s.gate.Enter()
	if !isTry(ctx) {
		s.letBuildUp()
	}
	samples := innerSamples(into)
	sample, status := s.take()
	if status != fanin.OK {
		sample, err = s.await(ctx, status, true)
	}
	for more := err == nil; more; more = status == fanin.OK {
		samples[n] = sample
		n++
		n += s.queue.TakeRest(samples[n:])
		if n == len(into) {
			break
		}
		sample, status, _ = s.takeCaughtUp() // the next call meets any error again
	}
	s.leave()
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

// leave leaves the gate after a receive, and logs the first loss if that is wanted.
func (s *Subscriber) leave() {
	if !s.logLoss || !s.queue.Lossy() {
		s.gate.Leave()
		return
	}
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
		if err := s.subscription.CatchUp(lock); err != nil {
			return fanin.Behind, err
		}
	}
}

// take takes a sample in the quickest way that applies.
func (s *Subscriber) take() (fanin.Sample, fanin.Status) {
	if s.queue.Bare() {
		return fanin.Sample{}, fanin.Empty
	}
	if s.queue.Cursor.Open() {
		var next [1]fanin.Sample
		if s.queue.TakeRest(next[:]) != 0 {
			return next[0], fanin.OK
		}
	}
	return s.queue.Take()
}

// takeCaughtUp is take, after any catching up that it calls for. It may leave the gate.
func (s *Subscriber) takeCaughtUp() (fanin.Sample, fanin.Status, error) {
	for retried := false; ; {
		sample, status := s.take()
		if status == fanin.Unmappable && !retried {
			s.queue.Retry()
			retried = true
		} else if status != fanin.Behind {
			return sample, status, nil
		}
		if err := s.subscription.CatchUp(s.gate.AsUser()); err != nil {
			return sample, status, err
		}
	}
}

// await follows a take that has failed with a status. It catches up, and if there is
// still no sample it waits, unless the context is noWait.
func (s *Subscriber) await(ctx context.Context, status fanin.Status, maySpin bool) (sample fanin.Sample, err error) {
	waits := func() bool {
		return status == fanin.Empty || status == fanin.HoldsTooMany || status == fanin.HoldsTooMuch
	}
	done := func() bool {
		sample, status, err = s.takeCaughtUp()
		return !waits()
	}
	if status == fanin.Behind || status == fanin.Unmappable {
		done()
	}
	if waits() && !isTry(ctx) && (status != fanin.Empty || !maySpin || s.waiter.Callers.Busy() || !s.waiter.SpinUntil(0, done)) {
		if cause := s.sleep(ctx, &status, done); cause != nil {
			return fanin.Sample{}, cause
		}
	}
	if status == fanin.OK || err != nil {
		return sample, err
	}
	return fanin.Sample{}, s.explain(status)
}

func (s *Subscriber) sleep(ctx context.Context, status *fanin.Status, done func() bool) error {
	began := clock.Now()
	try := func() (bool, time.Time) {
		if done() || *status == fanin.Empty {
			return *status != fanin.Empty, s.queue.LookAgain()
		}
		now := clock.Now()
		if s.limitedSince == 0 {
			s.limitedSince = now
		}
		left := releaseWait - time.Duration(now-max(began, s.limitedSince))
		deadline := time.Now().Add(left)
		if sooner := s.queue.LookAgain(); !sooner.IsZero() && sooner.Before(deadline) {
			deadline = sooner
		}
		return left <= 0, deadline
	}
	if leads := s.waiter.Callers.Acquire(ctx, s.gate.AsUser(), nil, time.Time{}); !leads {
		return ctx.Err()
	}
	defer s.waiter.Callers.Release()
	return s.waiter.SleepUntil(ctx, s.gate.AsUser(), s.queue.Arm, try)
}

func (s *Subscriber) explain(status fanin.Status) error {
	switch {
	case status == fanin.Empty:
		return ErrEmpty
	case status == fanin.AtEnd:
		end := s.queue.NextEnd()
		open, gone := s.subscription.Publishers()
		if s.queue.Obstructed() { // a link that is not attached is a publisher too
			open = max(open, 1)
		}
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
	case status == fanin.Unmappable:
		return errs.Also(fmt.Errorf("the subscriber to %q cannot map its next sample; release others, or raise the limit: %w", s.key, s.queue.Unmappable()), ErrShortage)
	}
	return s.subscription.StoppedError()
}
