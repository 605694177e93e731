package ipc

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
)

// Loan is a piece of a publisher's pool, to be filled and then published or
// discarded. It is a small value, and once any copy has been used up all copies
// are stale.
type Loan struct{ loan slab.Loan }

// slabLoans views loans as the pool's own, so that a batch needs no copying.
func slabLoans(loans []Loan) []slab.Loan {
	return unsafe.Slice((*slab.Loan)(unsafe.Pointer(unsafe.SliceData(loans))), len(loans))
}

var _ [unsafe.Sizeof(slab.Loan{})]byte = [unsafe.Sizeof(Loan{})]byte{}

// publisher returns the publisher that made the loan, or nil for the zero Loan.
func (l Loan) publisher() *Publisher {
	if from := l.loan.Pool(); from != nil {
		return from.Owner.(*Publisher)
	}
	return nil
}

// Bytes returns the memory, which is not zeroed. It is aligned to 64 bytes, and
// to 4 KiB if at least that long. Bytes panics if the loan is stale.
func (l Loan) Bytes() []byte { return l.loan.Bytes() }

// Truncate makes only the first n bytes be published. It panics if the loan is
// stale or shorter than n.
func (l Loan) Truncate(n int) { l.loan.Truncate(n) }

// Trim makes only Bytes()[from:to] be published, for a builder that works from the end of its
// buffer, as FlatBuffers does. The payload is then only as aligned as from is. Trim panics if the
// loan is stale or has no such range.
func (l Loan) Trim(from, to int) { l.loan.Trim(from, to) }

// Discard gives the memory back unpublished. On a stale loan it does nothing,
// so it can be deferred.
func (l Loan) Discard() {
	if p := l.publisher(); p != nil {
		p.gate.Enter()
		p.out.Discard(l.loan)
		p.room.afterFree()
		p.gate.Leave()
	}
}

// Loan returns size bytes of the pool. If the pool is short it takes back unread
// samples from Rings, and failing that waits for subscribers to release. If the
// context ends first, the error wraps its error and [ErrExhausted].
func (p *Publisher) Loan(ctx context.Context, size int) (Loan, error) {
	if ctx == nil {
		return Loan{}, argument.ErrNilContext
	}
	if !p.gate.TryEnterExclusive() && !gate.TryEnterBiased(&p.gate) {
		p.gate.EnterShared()
	}
	payloads := p.payloads
	if units := payloads.Units(size); payloads.CanCut(size, units) && !alias.Enabled {
		l := payloads.Cut(size, units) // right after the last loan
		if fault.Enabled {
			fault.At("loan/cut")
		}
		p.gate.Leave()
		return Loan{l}, nil
	}
	if l, ok := p.out.Writer.TakeLookahead(size); ok { // this spares a stream of large samples a call
		p.gate.Leave()
		return Loan{l}, nil
	}
	l, err := p.loanSlow(ctx, size)
	if alias.Enabled {
		giveOwnMapping(l)
	}
	p.gate.Leave()
	return Loan{l}, err
}

// giveOwnMapping moves a loan to a mapping that goes when the loan ends, so that a later use of its bytes faults.
func giveOwnMapping(l slab.Loan) {
	if !l.Stale() {
		l.Relocate(alias.Of(l.Bytes()))
	}
}

// TryLoan is [Publisher.Loan] without the wait. Its [ErrExhausted] names who
// holds the pool. [Inspect] counts each such error as a refused loan.
func (p *Publisher) TryLoan(size int) (Loan, error) { return p.Loan(noWait, size) }

// LoanBatch fills the start of into with loans of size bytes, and returns their
// number. It waits only for the first.
func (p *Publisher) LoanBatch(ctx context.Context, size int, into []Loan) (n int, err error) {
	if ctx == nil {
		return 0, argument.ErrNilContext
	}
	if len(into) == 0 {
		return 0, fmt.Errorf("%w: LoanBatch needs room for at least one loan", ErrInvalid)
	}
	p.gate.Enter()
	defer p.gate.Leave()
	loans := slabLoans(into)
	p.payloads.PrepareBatch(size, len(loans))
	n = p.payloads.CutAll(size, loans)
	if n == 0 {
		loans[0], err = p.loanSlow(ctx, size)
		if err != nil {
			return 0, err
		}
		n = 1
	}
	n += p.out.Lender.LoanMore(size, loans[n:])
	if alias.Enabled {
		for _, l := range loans[:n] {
			giveOwnMapping(l)
		}
	}
	return n, nil
}

// loanSlow makes a loan that cannot be cut right after the last one. It evicts only once it has caught up, and then waits.
func (p *Publisher) loanSlow(ctx context.Context, size int) (slab.Loan, error) {
	if l, ok := p.out.Writer.TakeLookahead(size); ok {
		return l, nil
	}
	l, err := p.out.Lender.Loan(size, false)
	if !l.Stale() {
		return l, nil
	}
	mayEvict := ctx != tentative.Spare
	ok, err := p.room.awaitMemory(ctx, func() (bool, error) {
		l, err = p.out.Lender.Loan(size, mayEvict)
		return !l.Stale(), err
	})
	if !ok && err == nil {
		err = gaveUp(ctx, p.out.Shortages.PayloadError(size))
	}
	p.countIfExhausted(ctx, err)
	return l, err
}

// storeEnvelope is loanSlow for a sample's envelope, which it also fills. The caller releases it.
func (p *Publisher) storeEnvelope(ctx context.Context, topic *fanout.Topic, attachment []byte) (slab.Buffer, error) {
	b, err := p.out.Lender.Envelope(topic, attachment, false)
	if b.Valid() {
		return b, nil
	}
	ok, err := p.room.awaitMemory(ctx, func() (bool, error) {
		b, err = p.out.Lender.Envelope(topic, attachment, true)
		return b.Valid(), err
	})
	if !ok && err == nil {
		err = gaveUp(ctx, p.out.Shortages.EnvelopeError())
	}
	p.countIfExhausted(ctx, err)
	return b, err
}

// countIfExhausted counts a call that has failed for want of memory, unless that costs its caller nothing.
func (p *Publisher) countIfExhausted(ctx context.Context, err error) {
	if errors.Is(err, ErrExhausted) && !tentative.Is(ctx) {
		p.out.Shortages.CountExhausted()
	}
}
