package ipc

import (
	"context"
	"fmt"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
)

// A sample takes the fast path if it can join the run that the last one left open. That is one entry
// pushed to each lane. Any other sample takes the slow path, Publisher.send, which finds its route and
// begins a new run or waits for room. Package fanout's documentation follows a sample from there.
//
//	Publish             fast path, or else publishSlow, and so send
//	publishWithOptions  fast path, or else checkAndSend, and so send
//	put                 a loan and a copy, then fast path, or else send
//	PublishBatch        checkAndSend, and so send
//
// The functions with a fast path spell out gate.Enter, whose steps can be inlined though it cannot.

// Publish gives a loan's bytes to every subscriber that matches, and returns how
// many that was, counting a group as one. It uses up the loan, whatever it returns.
//
// Subscribers with room get the sample at once, and Publish waits for the rest.
// One that closes or dies meanwhile is left out. If the context ends first, the
// error wraps its error and [ErrFull]. Then, if reached is 0, nothing was
// published, numbered or missed, and it is safe to send again; otherwise the error
// also wraps [ErrPartial], and the subscribers without room count a miss.
func (p *Publisher) Publish(ctx context.Context, l Loan, opts ...Option) (reached int, err error) {
	if len(opts) != 0 || ctx == nil {
		return p.publishWithOptions(ctx, l.loan, opts)
	}
	if !p.gate.TryEnterExclusive() && !gate.TryEnterBiased(&p.gate) {
		p.gate.EnterShared()
	}
	w, topic := &p.out.Writer, p.out.Topics.Default
	if !p.payloads.Owns(l.loan) || !w.IsOpenFor(topic) || w.SlowBits(l.loan)|p.waiter.SlowBits(p.seen) != 0 {
		reached, err = p.publishSlow(ctx, l.loan)
		p.gate.Leave()
		return reached, err
	}

	entry := w.Add(l.loan, topic)
	lanes := w.Lanes()
	var needsSignal uint64
	for _, ln := range lanes {
		ln.Append(entry)
		needsSignal |= ln.SignalSlowBits()
		if fault.Enabled {
			fault.At("publish/extended")
		}
	}
	if needsSignal != 0 || !w.RingsHaveRoom() {
		reached, err = p.signal()
		p.gate.Leave()
		return reached, err
	}
	p.gate.Leave()
	return len(lanes), nil
}

// TryPublish is [Publisher.Publish] without the wait.
func (p *Publisher) TryPublish(l Loan, opts ...Option) (reached int, err error) {
	return p.Publish(noWait, l, opts...)
}

// signal completes a fast path whose link is still fenced, or that has found a subscriber asleep or leaving, or a Ring full.
func (p *Publisher) signal() (reached int, err error) { return p.finishPublish(p.out.Writer.Signal()) }

// publishSlow publishes a sample without options that cannot join an open run.
func (p *Publisher) publishSlow(ctx context.Context, l slab.Loan) (reached int, err error) {
	var o fanout.Outcome
	loans := [1]slab.Loan{l}
	switch w := &p.out.Writer; {
	case w.MatchesLookahead(l) && p.waiter.UpToDate(p.seen): // the run of a large sample may be ready
		o = w.SendLookahead(l)
	case p.payloads.Owns(l) && !p.wildcard: // there is nothing else to check
		_, o = p.send(ctx, loans[:], p.out.Topics.Default, &request{})
	default:
		_, o = p.checkAndSend(ctx, loans[:], nil)
	}
	return p.finishPublish(o)
}

// publishWithOptions is Publish for a call with options, or with a nil context. It takes the gate.
// The fast path is open to a sample whose only option is a key that has been published before.
func (p *Publisher) publishWithOptions(ctx context.Context, l slab.Loan, opts []Option) (reached int, err error) {
	if !p.gate.TryEnterExclusive() && !gate.TryEnterBiased(&p.gate) {
		p.gate.EnterShared()
	}
	if len(opts) == 1 && opts[0].kind == keyOption && ctx != nil && p.payloads.Owns(l) {
		topic := p.out.Topics.FindKey(opts[0].text)
		w := &p.out.Writer
		if topic != nil && w.IsOpenFor(topic) && w.SlowBits(l)|p.waiter.SlowBits(p.seen) == 0 {
			reached, needsSignal := w.Extend(l, topic)
			if needsSignal {
				reached, err = p.signal()
			}
			p.gate.Leave()
			return reached, err
		}
	}
	_, o := p.checkAndSend(ctx, []slab.Loan{l}, opts)
	reached, err = p.finishPublish(o)
	p.gate.Leave()
	return reached, err
}

// PublishBatch publishes loans in order, all with the same options, at less cost
// than one by one. It uses up all of them, whatever it returns. After an error,
// the first published of them have gone out, the last perhaps with [ErrPartial].
func (p *Publisher) PublishBatch(ctx context.Context, loans []Loan, opts ...Option) (published int, err error) {
	p.gate.Enter()
	published, o := p.checkAndSend(ctx, slabLoans(loans), opts)
	p.room.afterFree()
	p.gate.Leave()
	return published, o.Err
}

// Put copies a payload into a loan and publishes it.
func (p *Publisher) Put(ctx context.Context, payload []byte, opts ...Option) (reached int, err error) {
	if len(opts) != 0 || p.wildcard {
		if ctx == nil {
			return 0, argument.ErrNilContext
		}
		r, err := parse(request{}, opts)
		if err != nil {
			return 0, err
		}
		return p.put(ctx, payload, &r)
	}
	l, err := p.Loan(ctx, len(payload))
	if err != nil {
		return 0, err
	}
	copy(l.Bytes(), payload)
	return p.Publish(ctx, l)
}

// maxCopyInGate is the largest payload that is quicker to copy than to leave the gate for.
const maxCopyInGate = 2048

// put is Put with options, and takes the gate. It checks the key before it takes a loan, which may wait or evict.
func (p *Publisher) put(ctx context.Context, payload []byte, r *request) (reached int, err error) {
	if !p.gate.TryEnterExclusive() && !gate.TryEnterBiased(&p.gate) {
		p.gate.EnterShared()
	}
	var l slab.Loan
	topic, err := p.topicOf(r)
	if err == nil {
		if units := p.payloads.Units(len(payload)); p.payloads.CanCut(len(payload), units) {
			l = p.payloads.Cut(len(payload), units)
		} else {
			l, err = p.loanSlow(ctx, len(payload))
		}
	}
	if err != nil {
		p.gate.Leave()
		return 0, err
	}

	if into := l.Bytes(); len(payload) <= maxCopyInGate {
		copy(into, payload)
	} else {
		p.gate.Leave()
		copy(into, payload)
		p.gate.Enter()
	}

	w := &p.out.Writer
	if r.priority == 0 && r.attachment == nil && w.IsOpenFor(topic) && w.SlowBits(l)|p.waiter.SlowBits(p.seen) == 0 {
		var needsSignal bool
		reached, needsSignal = w.Extend(l, topic)
		if needsSignal {
			reached, err = p.signal()
		}
	} else {
		_, o := p.send(ctx, []slab.Loan{l}, topic, r)
		reached, err = p.finishPublish(o)
	}
	p.gate.Leave()
	return reached, err
}

// checkAndSend is send for loans and options that come straight from the user. If any of
// them is bad, it publishes nothing and discards the loans.
func (p *Publisher) checkAndSend(ctx context.Context, loans []slab.Loan, opts []Option) (published int, o fanout.Outcome) {
	var (
		r     request
		topic *fanout.Topic
	)
	for _, l := range loans {
		if l.Pool() != p.payloads || l.Stale() {
			o.Err = p.badLoanError(Loan{l})
			break
		}
	}
	if ctx == nil {
		o.Err = argument.ErrNilContext
	}
	if o.Err == nil && len(opts) > 0 {
		r, o.Err = parse(r, opts)
	}
	if o.Err == nil {
		topic, o.Err = p.topicOf(&r)
	}
	if o.Err == nil {
		return p.send(ctx, loans, topic, &r)
	}
	p.gate.Leave() // each Discard takes the gate of its loan's own publisher
	for _, l := range loans {
		Loan{l}.Discard()
	}
	p.gate.Enter()
	return 0, o
}

// badLoanError returns the error for a loan that is stale, or is not this publisher's.
func (p *Publisher) badLoanError(l Loan) error {
	switch from := l.publisher(); from {
	case nil:
		return errs.Also(fmt.Errorf("%w: key %q: the zero Loan cannot be published", ErrStale, p.declaration.Key), ErrInvalid)
	case p:
		return fmt.Errorf("%w: key %q: it has been published or discarded already; take a new one", ErrStale, p.declaration.Key)
	default:
		return fmt.Errorf("%w: key %q: the loan came from another publisher, of %q, and has been discarded",
			ErrInvalid, p.declaration.Key, from.declaration.Key)
	}
}

// send is the slow path. It publishes loans of this publisher's, a run at a time, until one fails, and
// discards the rest. It returns how many went out, and how the last one fared.
func (p *Publisher) send(ctx context.Context, loans []slab.Loan, topic *fanout.Topic, r *request) (sent int, o fanout.Outcome) {
	m := fanout.Message{Topic: topic, Priority: r.priority}
	if r.attachment != nil || topic.NeedsEnvelope() {
		m.Envelope, o.Err = p.storeEnvelope(ctx, topic, r.attachment)
	}
	for sent < len(loans) && o.Err == nil {
		m.Route, o.Err = p.route(topic, r.priority)
		if o.Err != nil {
			break
		}
		if loans[sent].Stale() { // it was in the batch twice, or has been used up while the gate was left
			o.Err = p.badLoanError(Loan{loans[sent]})
			break
		}
		m.MemoryWanted = p.room.memoryWaiters > 0
		var n int
		n, o = p.out.Writer.Send(loans[sent:], &m)
		if n == 0 { // some recipient has no room
			o = p.room.sendWhenRoom(ctx, loans[sent], &m)
			n = 1
		}
		if !o.Unpublished {
			sent += n
		}
		if m.NearlyFull > 0 {
			p.letDrain(ctx, m.NearlyFull)
			m.NearlyFull = 0
		}
	}
	for _, l := range loans[sent:] {
		p.out.Discard(l)
	}
	if m.Envelope.Valid() {
		m.Envelope.Release()
	}
	return sent, o
}

// route catches up, and returns the route for a sample. Finding a route can make links, whose
// subscribers may have changed their declarations meanwhile. It then catches up again.
func (p *Publisher) route(topic *fanout.Topic, priority int) (*fanout.Route, error) {
	for {
		if !p.waiter.UpToDate(p.seen) {
			if err := p.catchUp(p.gate.AsUser()); err != nil {
				return nil, err
			}
		}
		route, err := p.out.Router.Route(topic, priority)
		if err != nil || p.waiter.UpToDate(p.seen) || !p.waiter.Behind(p.seen) { // UpToDate is the cheaper test
			return route, err
		}
	}
}

// finishPublish ends any publish that may have freed memory, and returns what the user is told.
func (p *Publisher) finishPublish(o fanout.Outcome) (reached int, err error) {
	p.room.afterFree()
	switch {
	case !p.countsGroup:
		return o.Reached, o.Err
	case o.ReachedCountGroup:
		return 1, o.Err
	}
	return 0, o.Err
}
