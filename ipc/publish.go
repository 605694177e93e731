package ipc

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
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
	if l.loan.Pool() != p.payloads || len(opts) > 0 || p.wildcard {
		return p.publishWith(ctx, l, opts)
	}
	if !p.gate.Pass() {
		p.gate.Queue()
	}
	m, b := p.out.Plain(), l.loan.Share()
	if m == nil || b.Count() == 0 || !p.point.Quiet(p.seen) {
		return p.publish(ctx, b, nil)
	}
	size := b.Len()
	o := p.out.Send(b, m)
	p.out.PrepareNext(size)
	if p.borrowers > 0 {
		p.point.Notify()
	}
	p.gate.Leave()
	return o.Reached, o.Err
}

func (p *Publisher) publishWith(ctx context.Context, l Loan, opts []Option) (int, error) {
	if l.loan.Pool() != p.payloads {
		return 0, p.refuse(l)
	}
	r, err := p.parse(request{}, opts)
	if err != nil {
		l.Discard()
		return 0, err
	}
	p.gate.Enter()
	return p.publish(ctx, l.loan.Share(), &r)
}

// publish leaves the gate. A nil request has no options.
func (p *Publisher) publish(ctx context.Context, b pool.Buffers, r *request) (int, error) {
	var (
		o    fanout.Outcome
		sent int
	)
	if r == nil && b.Count() != 0 && p.point.Quiet(p.seen) {
		if m := p.out.PlainGrouped(); m != nil {
			sent, o = p.out.Assign(b, m, "")
		} else if m = p.out.Plain(); m != nil {
			sent, o = 1, p.out.Send(b, m)
		}
	}
	if sent == 0 {
		_, o = p.sendAll(ctx, b, nil, r)
	}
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
	if len(opts) == 0 && !p.wildcard {
		return p.put(ctx, payload, nil)
	}
	r, err := p.parse(request{}, opts)
	if err != nil {
		return 0, err
	}
	return p.put(ctx, payload, &r)
}

// maxCopyInGate is the largest payload that is quicker to copy than to leave the gate for.
const maxCopyInGate = 2048

func (p *Publisher) put(ctx context.Context, payload []byte, r *request) (int, error) {
	p.gate.Enter()
	l, ok := p.out.Reuse(len(payload))
	if !ok {
		borrowed, err := p.borrow(ctx, len(payload))
		if err != nil {
			p.gate.Leave()
			return 0, err
		}
		l = borrowed.loan
	}
	if into := l.Bytes(); len(payload) <= maxCopyInGate {
		copy(into, payload)
	} else {
		p.gate.Leave()
		copy(into, payload)
		p.gate.Enter()
	}
	return p.publish(ctx, l.Share(), r)
}

// PublishBatch publishes loans in order, all with the same options, at less cost
// than one by one. It uses up all of them, whatever it returns. After an error,
// the first published of them have gone out, the last perhaps with [ErrPartial].
func (p *Publisher) PublishBatch(ctx context.Context, loans []Loan, opts ...Option) (published int, err error) {
	var r request
	if len(opts) > 0 || p.wildcard { // copying a request would wait for the caller's stores
		r, err = p.parse(r, opts)
	}
	switch {
	case err != nil || len(loans) == 0:
	case loans[0].loan.Pool() != p.payloads:
		err = p.refuse(loans[0])
	default:
		published, err = p.publishRows(ctx, loans, &r)
	}
	for _, l := range loans[published:] {
		l.Discard()
	}
	return published, err
}

// publishRows publishes nothing if any loan is foreign or stale. The first row
// needs no check of its own, and is often the whole batch.
func (p *Publisher) publishRows(ctx context.Context, loans []Loan, r *request) (int, error) {
	p.gate.Enter()
	first := pool.ShareRow(inner(loans))
	more := inner(loans)[first.Count():]
	bad := slices.IndexFunc(more, func(l pool.Loan) bool { return l.Pool() != p.payloads || l.Stale() })
	if bad < 0 {
		published, o := p.sendAll(ctx, first, more, r)
		p.leaveFreed()
		return published, o.Err
	}
	if first.Count() != 0 {
		endAliases(first)
		first.Release()
	}
	p.leaveFreed()
	if more[bad].Pool() != p.payloads {
		return 0, p.refuse(Loan{more[bad]})
	}
	return 0, p.staleError()
}

// refuse uses up a loan that is not this publisher's.
func (p *Publisher) refuse(l Loan) error {
	if l.publisher() == nil {
		return twoKinds{fmt.Errorf("%w: key %q: the zero Loan cannot be published", ErrStale, p.claim.Key), ErrInvalid}
	}
	l.Discard()
	return fmt.Errorf("%w: key %q: the loan came from another publisher, of %q, and has been discarded",
		ErrInvalid, p.claim.Key, l.publisher().claim.Key)
}

func (p *Publisher) staleError() error {
	return fmt.Errorf("%w: key %q: it has been published or discarded already; take a new one", ErrStale, p.claim.Key)
}

// sendAll publishes b and then more loans, until one fails. It takes over the
// references to b. It returns how many went out, and how the last one fared.
func (p *Publisher) sendAll(ctx context.Context, b pool.Buffers, more []pool.Loan, r *request) (sent int, o fanout.Outcome) {
	if b.Count() == 0 {
		return 0, fanout.Outcome{Err: p.staleError()}
	}
	var (
		m   fanout.Message
		key string
	)
	if r != nil {
		if m.Priority, key = r.priority, r.envelope.Key; !r.envelope.Empty() && (len(more) > 0 || !p.out.Mirror(b, &r.envelope, &m)) {
			m.Envelope, o.Err = p.storeEnvelope(ctx, &r.envelope)
		}
	}
	endAliases(b) // only now, since the attachment may lie in a loan
	for o.Err == nil && b.Count() > 0 {
		if m.Route, o.Err = p.route(key, m.Priority); o.Err != nil {
			break
		}
		var n int
		if p.out.Grouped() {
			n, o = p.out.Assign(b, &m, key)
		} else if n = p.out.Room(m.Route, b.Count()); n > 0 {
			o = p.out.Send(b.Slice(0, n), &m)
		}
		if n == 0 {
			n, o = 1, p.deliver(ctx, b.At(0), &m)
		}
		if !o.Refused {
			sent += n
		}
		if b = b.Slice(n, b.Count()); b.Count() == 0 && len(more) > 0 && o.Err == nil {
			if b = pool.ShareRow(more); b.Count() == 0 { // it was in the batch twice
				o.Err = p.staleError()
			}
			more = more[b.Count():]
			endAliases(b)
		}
	}
	if b.Count() > 0 {
		p.out.Release(b)
	}
	if m.Envelope.Count() > 0 {
		m.Envelope.Release()
	}
	return sent, o
}

func (p *Publisher) storeEnvelope(ctx context.Context, e *link.Envelope) (b pool.Buffers, err error) {
	ok, err := p.awaitMemory(ctx, func() (_ bool, err error) {
		b, err = p.out.Envelope(e)
		return b.Count() != 0, err
	})
	if !ok && err == nil {
		err = gaveUp(ctx, p.out.EnvelopesExhausted())
	}
	p.countRefusal(ctx, err)
	return b, err
}

// route returns the lanes for a sample, with no news left over from making them.
func (p *Publisher) route(key string, priority int) ([]*fanout.Lane, error) {
	for {
		if !p.point.Quiet(p.seen) {
			if err := p.sync(p.gate.Owner()); err != nil {
				return nil, err
			}
		}
		route, err := p.out.Route(key, priority)
		if err != nil || p.point.Quiet(p.seen) || !p.point.Behind(p.seen) {
			return route, err
		}
	}
}

// deliver publishes a sample for which some lane has no room.
func (p *Publisher) deliver(ctx context.Context, b pool.Buffers, m *fanout.Message) fanout.Outcome {
	d := p.out.Begin(b, m)
	if !d.Done && mayWait(ctx) {
		p.awaitDelivery(ctx, d)
	}
	if !d.Done {
		var cause error
		if ctx != nil {
			cause = ctx.Err()
		}
		if p.out.Abandon(d, cause); d.Refused && !tentative.Is(ctx) {
			p.out.CountFull(d.Full)
		}
		p.nudgeDriver()
	}
	return p.out.End(d)
}

// nudgeDriver makes the goroutine that has the turn look at the deliveries again.
func (p *Publisher) nudgeDriver() {
	if len(p.turn) > 0 {
		p.point.Notify()
	}
}

func (p *Publisher) awaitDelivery(ctx context.Context, d *fanout.Delivery) {
	var patience time.Duration
	done := func() bool {
		_ = p.sync(p.gate.Owner()) // closing abandons the delivery
		patience = p.out.Advance()
		return d.Done
	}
	if len(p.turn) == 0 && p.spinUntil(pollPause, done) {
		return
	}
	p.nudgeDriver()
	if !p.takeTurn(ctx, d.Signal) {
		return
	}
	defer p.endTurn()
	p.sleepForRoom(ctx, func() (bool, time.Duration) {
		finished := done()
		return finished, patience
	})
}
