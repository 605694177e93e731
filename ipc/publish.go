package ipc

import (
	"context"
	"fmt"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
)

// Publish gives a loan's bytes to every subscriber that matches, and returns how
// many that was, counting a group as one. It uses up the loan, whatever it returns.
//
// Subscribers with room get the sample at once, and Publish waits for the rest.
// One that closes or dies meanwhile is left out. If the context ends first, the
// error wraps its error and [ErrFull]. Then, if reached is 0, nothing was
// published, numbered or missed, and it is safe to send again; otherwise the error
// also wraps [ErrPartial], and the subscribers without room count a miss.
func (p *Publisher) Publish(ctx context.Context, l Loan, opts ...Option) (reached int, err error) {
	if !p.gate.TryEnterExclusive() && !gate.TryEnterBiased(&p.gate) {
		p.gate.EnterShared()
	}
	w, topic := &p.out.Writer, p.out.Topics.Own
	if len(opts) != 0 || ctx == nil {
		return p.publishWith(ctx, l, opts)
	}
	if !p.payloads.Owns(l.loan) || !w.Open(topic) || w.Doubt(l.loan)|p.waiter.SlowBits(p.seen) != 0 {
		return p.publish(ctx, l, nil)
	}
	entry, lanes := w.Add(l.loan, topic), w.Lanes()
	var doubt uint64
	for _, ln := range lanes {
		doubt |= ln.Append(entry)
		if fault.Enabled {
			fault.At("publish/extended")
		}
	}
	if doubt != 0 || !w.Roomy() {
		return p.signal()
	}
	p.gate.Leave()
	return len(lanes), nil
}

func (p *Publisher) signal() (reached int, err error) { return p.leaveWith(p.out.Writer.Signal()) }

// publishWith has the quick path for a sample with only a key, and leaves the gate.
func (p *Publisher) publishWith(ctx context.Context, l Loan, opts []Option) (reached int, err error) {
	if len(opts) != 1 || opts[0].kind != keyOption || ctx == nil || !p.payloads.Owns(l.loan) {
		return p.publish(ctx, l, opts)
	}
	w, topic := &p.out.Writer, p.out.Topics.FindKey(opts[0].text)
	if topic == nil || !w.Open(topic) || w.Doubt(l.loan)|p.waiter.SlowBits(p.seen) != 0 {
		return p.publish(ctx, l, opts)
	}
	return p.extend(l.loan, topic)
}

// extend adds a sample to the open run, and leaves the gate.
func (p *Publisher) extend(l slab.Loan, topic *fanout.Topic) (reached int, err error) {
	reached, quiet := p.out.Writer.Extend(l, topic)
	if !quiet {
		return p.signal()
	}
	p.gate.Leave()
	return reached, nil
}

// publish is the general path of Publish, and leaves the gate.
func (p *Publisher) publish(ctx context.Context, l Loan, opts []Option) (reached int, err error) {
	plain := len(opts) == 0 && ctx != nil
	if w := &p.out.Writer; plain && w.IsPrepared(l.loan) && p.waiter.UpToDate(p.seen) {
		return p.leaveWith(w.SendPrepared(l.loan))
	}
	loans := [1]slab.Loan{l.loan}
	if plain && !p.wildcard && p.payloads.Owns(l.loan) {
		_, o := p.send(ctx, loans[:], p.out.Topics.Own, &request{})
		return p.leaveWith(o)
	}
	_, o := p.publishAll(ctx, loans[:], opts)
	return p.leaveWith(o)
}

// leaveWith leaves the gate after a publish, and returns its results.
func (p *Publisher) leaveWith(o fanout.Outcome) (reached int, err error) {
	p.leaveFreed()
	switch {
	case !p.countsGroup:
		return o.Reached, o.Err
	case o.Counted:
		return 1, o.Err
	}
	return 0, o.Err
}

// TryPublish is [Publisher.Publish] without the wait.
func (p *Publisher) TryPublish(l Loan, opts ...Option) (reached int, err error) {
	return p.Publish(noWait, l, opts...)
}

// Put copies a payload into a loan and publishes it.
func (p *Publisher) Put(ctx context.Context, payload []byte, opts ...Option) (reached int, err error) {
	if len(opts) != 0 || p.wildcard {
		if ctx == nil {
			return 0, errNilContext
		}
		var r request
		if r, err = parse(r, opts); err != nil {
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

// put checks the key before it takes a loan, which may wait or evict.
func (p *Publisher) put(ctx context.Context, payload []byte, r *request) (int, error) {
	if !p.gate.TryEnterExclusive() && !gate.TryEnterBiased(&p.gate) {
		p.gate.EnterShared()
	}
	var loans [1]slab.Loan
	topic, err := p.topicOf(r)
	if units := p.payloads.Units(len(payload)); err == nil && p.payloads.CanCut(len(payload), units) {
		loans[0] = p.payloads.Cut(len(payload), units)
	} else if err == nil {
		loans[0], err = p.borrow(ctx, len(payload))
	}
	if err != nil {
		p.gate.Leave()
		return 0, err
	}
	if into := loans[0].Bytes(); len(payload) <= maxCopyInGate {
		copy(into, payload)
	} else {
		p.gate.Leave()
		copy(into, payload)
		p.gate.Enter()
	}
	w := &p.out.Writer
	if r.priority != 0 || r.attachment != nil || !w.Open(topic) || w.Doubt(loans[0])|p.waiter.SlowBits(p.seen) != 0 {
		_, o := p.send(ctx, loans[:], topic, r)
		return p.leaveWith(o)
	}
	return p.extend(loans[0], topic)
}

// PublishBatch publishes loans in order, all with the same options, at less cost
// than one by one. It uses up all of them, whatever it returns. After an error,
// the first published of them have gone out, the last perhaps with [ErrPartial].
func (p *Publisher) PublishBatch(ctx context.Context, loans []Loan, opts ...Option) (published int, err error) {
	p.gate.Enter()
	published, o := p.publishAll(ctx, inner(loans), opts)
	p.leaveFreed()
	return published, o.Err
}

// publishAll checks loans and options, and publishes nothing if any is bad. It uses up the loans.
func (p *Publisher) publishAll(ctx context.Context, loans []slab.Loan, opts []Option) (published int, o fanout.Outcome) {
	var (
		r     request
		topic *fanout.Topic
	)
	for _, l := range loans {
		if l.Pool() != p.payloads || l.Stale() {
			o.Err = p.refusal(Loan{l})
			break
		}
	}
	if ctx == nil {
		o.Err = errNilContext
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
	p.gate.Leave() // some may need another publisher's gate
	for _, l := range loans {
		Loan{l}.Discard()
	}
	p.gate.Enter()
	return 0, o
}

// refusal returns the error for a loan that is stale, or is not this publisher's.
func (p *Publisher) refusal(l Loan) error {
	switch from := l.publisher(); from {
	case nil:
		return errs.Also(fmt.Errorf("%w: key %q: the zero Loan cannot be published", ErrStale, p.declaration.Key), ErrInvalid)
	case p:
		return p.staleError()
	default:
		return fmt.Errorf("%w: key %q: the loan came from another publisher, of %q, and has been discarded",
			ErrInvalid, p.declaration.Key, from.declaration.Key)
	}
}

func (p *Publisher) staleError() error {
	return fmt.Errorf("%w: key %q: it has been published or discarded already; take a new one", ErrStale, p.declaration.Key)
}

// send publishes this publisher's loans until one fails, and discards the rest. It
// returns how many went out, and how the last one fared.
func (p *Publisher) send(ctx context.Context, loans []slab.Loan, topic *fanout.Topic, r *request) (sent int, o fanout.Outcome) {
	m := fanout.Message{Topic: topic, Priority: r.priority}
	if r.attachment != nil || topic.NeedsEnvelope() {
		m.Envelope, o.Err = p.storeEnvelope(ctx, topic, r.attachment)
	}
	for sent < len(loans) && o.Err == nil {
		if m.Route, o.Err = p.route(&m); o.Err != nil {
			break
		}
		if loans[sent].Stale() { // it was in the batch twice, or has been used up while the gate was left
			o.Err = p.staleError()
			break
		}
		var n int
		m.Urgent = p.borrowers > 0
		if n, o = p.out.Writer.Send(loans[sent:], &m); n == 0 {
			n, o = 1, p.deliver(ctx, loans[sent], &m)
		}
		if !o.Refused {
			sent += n
		}
		if m.Crowded > 0 {
			p.letDrain(ctx, m.Crowded)
			m.Crowded = 0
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

func (p *Publisher) storeEnvelope(ctx context.Context, topic *fanout.Topic, attachment []byte) (slab.Buffer, error) {
	b, err := p.out.Lender.Envelope(topic, attachment, false)
	if b.Valid() {
		return b, nil
	}
	ok, err := p.awaitMemory(ctx, func() (bool, error) {
		b, err = p.out.Lender.Envelope(topic, attachment, true)
		return b.Valid(), err
	})
	if !ok && err == nil {
		err = gaveUp(ctx, p.out.Lender.EnvelopesExhausted())
	}
	p.countRefusal(ctx, err)
	return b, err
}

// route returns the route for a sample, with no news left over from making it.
func (p *Publisher) route(m *fanout.Message) (*fanout.Route, error) {
	for {
		if !p.waiter.UpToDate(p.seen) {
			if err := p.sync(p.gate.AsUser()); err != nil {
				return nil, err
			}
		}
		route, err := p.out.Router.Route(m.Topic, m.Priority)
		if err != nil || p.waiter.UpToDate(p.seen) || !p.waiter.Behind(p.seen) {
			return route, err
		}
	}
}

// deliver publishes a sample for which some lane has no room.
func (p *Publisher) deliver(ctx context.Context, l slab.Loan, m *fanout.Message) fanout.Outcome {
	d := p.out.Backlog.Begin(l, m)
	if !d.Done && mayWait(ctx) {
		p.awaitDelivery(ctx, d)
	}
	if !d.Done {
		p.out.Backlog.Abandon(d, ctx.Err())
		if d.Refused && !tentative.Is(ctx) {
			p.out.Lender.CountFull(d.Full)
		}
		p.nudgeDriver()
	}
	return p.out.Backlog.End(d)
}

// nudgeDriver makes the goroutine that has the turn look at the deliveries again.
func (p *Publisher) nudgeDriver() {
	if p.waiter.Callers.Busy() {
		p.waiter.Notify()
	}
}

func (p *Publisher) awaitDelivery(ctx context.Context, d *fanout.Delivery) {
	var patience time.Duration
	done := func() bool {
		_ = p.sync(p.gate.AsUser()) // closing abandons the delivery
		patience = p.out.Backlog.Advance()
		return d.Done
	}
	if !p.waiter.Callers.Busy() && p.waiter.SpinUntil(pollPause, done) {
		return
	}
	p.nudgeDriver()
	if leads := p.waiter.Callers.Acquire(ctx, p.gate.AsUser(), &d.Caller, time.Time{}); !leads {
		return
	}
	defer p.waiter.Callers.Release()
	p.sleepForRoom(ctx, func() (bool, time.Duration) {
		finished := done()
		return finished, patience
	})
}
