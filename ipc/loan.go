package ipc

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
)

// Loan is a piece of a publisher's pool, to be filled and then published or
// discarded. It is a small value, and once any copy has been used up all copies
// are stale.
type Loan struct{ loan slab.Loan }

// inner views loans as the pool's own, so that a batch needs no copying.
func inner(loans []Loan) []slab.Loan {
	return unsafe.Slice((*slab.Loan)(unsafe.Pointer(unsafe.SliceData(loans))), len(loans))
}

var _ [unsafe.Sizeof(slab.Loan{})]byte = [unsafe.Sizeof(Loan{})]byte{}

// publisher returns nil for the zero Loan.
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
		p.leaveFreed()
	}
}

// leaveFreed leaves the gate after something that may have freed memory.
func (p *Publisher) leaveFreed() {
	if p.borrowers > 0 {
		p.waiter.Notify()
	}
	p.out.Tidy()
	p.gate.Leave()
}

// Loan returns size bytes of the pool. If the pool is short it takes back unread
// samples from Rings, and failing that waits for subscribers to release. If the
// context ends first, the error wraps its error and [ErrExhausted].
func (p *Publisher) Loan(ctx context.Context, size int) (Loan, error) {
	if ctx == nil {
		return Loan{}, errNilContext
	}
	if !p.gate.TryEnterExclusive() && !gate.TryEnterBiased(&p.gate) {
		p.gate.EnterShared()
	}
	payloads := p.payloads
	units := payloads.Units(size)
	if !payloads.CanCut(size, units) || alias.Enabled {
		if l, ok := p.out.Writer.TakePrepared(size); ok {
			p.gate.Leave()
			return Loan{l}, nil
		}
		return p.loan(ctx, size)
	}
	l := payloads.Cut(size, units)
	if fault.Enabled {
		fault.At("loan/cut")
	}
	p.gate.Leave()
	return Loan{l}, nil
}

// loan is the general path of Loan, and leaves the gate.
func (p *Publisher) loan(ctx context.Context, size int) (Loan, error) {
	l, err := p.borrow(ctx, size)
	aliasLoans(Loan{l})
	p.gate.Leave()
	return Loan{l}, err
}

// aliasLoans gives each loan a mapping of its own, under SAMEPAGE_CHECK.
func aliasLoans(loans ...Loan) {
	for i := 0; alias.Enabled && i < len(loans); i++ {
		if l := loans[i].loan; !l.Stale() {
			l.Relocate(alias.Of(l.Bytes()))
		}
	}
}

// TryLoan is [Publisher.Loan] without the wait. Its [ErrExhausted] names who
// holds the pool. [Inspect] counts each such error as a refused loan.
func (p *Publisher) TryLoan(size int) (Loan, error) { return p.Loan(noWait, size) }

// LoanBatch fills the start of into with loans of size bytes, and returns their
// number. It waits only for the first.
func (p *Publisher) LoanBatch(ctx context.Context, size int, into []Loan) (n int, err error) {
	if ctx == nil {
		return 0, errNilContext
	}
	if len(into) == 0 {
		return 0, fmt.Errorf("%w: LoanBatch needs room for at least one loan", ErrInvalid)
	}
	p.gate.Enter()
	defer p.gate.Leave()
	p.payloads.PrepareBatch(size, len(into))
	if n = p.payloads.CutAll(size, inner(into)); n == 0 {
		if into[0].loan, err = p.borrow(ctx, size); err != nil {
			return 0, err
		}
		n = 1
	}
	n += p.out.Lender.LoanMore(size, inner(into)[n:])
	aliasLoans(into[:n]...)
	return n, nil
}

func (p *Publisher) borrow(ctx context.Context, size int) (slab.Loan, error) {
	if l, ok := p.out.Writer.TakePrepared(size); ok {
		return l, nil
	}
	l, err := p.out.Lender.Loan(size, false)
	if !l.Stale() {
		return l, nil
	}
	ok, err := p.awaitMemory(ctx, func() (bool, error) {
		l, err = p.out.Lender.Loan(size, ctx != tentative.Spare)
		return !l.Stale(), err
	})
	if !ok && err == nil {
		err = gaveUp(ctx, p.out.Lender.Exhausted(size))
	}
	p.countRefusal(ctx, err)
	return l, err
}

// countRefusal follows a call's failure to get memory.
func (p *Publisher) countRefusal(ctx context.Context, err error) {
	if errors.Is(err, ErrExhausted) && !tentative.Is(ctx) {
		p.out.Lender.CountRefusal()
	}
}

// awaitMemory calls try until it succeeds or fails, or the context ends.
func (p *Publisher) awaitMemory(ctx context.Context, try func() (bool, error)) (ok bool, err error) {
	done := func() bool {
		_ = p.sync(p.gate.AsUser()) // a subscriber that has closed frees its queue, which spares an eviction
		ok, err = try()
		return ok || err != nil
	}
	if done() || !mayWait(ctx) || p.waiter.SpinUntil(pollPause, done) {
		return ok, err
	}
	p.borrowers++
	if fault.Enabled {
		fault.At("loan/waiting")
	}
	p.sleepForRoom(ctx, func() (bool, time.Duration) { return done(), 0 })
	p.borrowers--
	return ok, err
}
