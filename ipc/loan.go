package ipc

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/pool"
)

// Loan is a piece of a publisher's pool, to be filled and then published or
// discarded. It is a small value, and once any copy has been used up all copies
// are stale.
type Loan struct{ loan pool.Loan }

// inner views loans as the pool's own, so that a batch needs no copying.
func inner(loans []Loan) []pool.Loan { return unsafe.Slice(&loans[0].loan, len(loans)) }

var _ [unsafe.Sizeof(pool.Loan{})]byte = [unsafe.Sizeof(Loan{})]byte{}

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

// Discard gives the memory back unpublished. On a stale loan it does nothing,
// so it can be deferred.
func (l Loan) Discard() {
	if p := l.publisher(); p != nil {
		p.gate.Enter()
		if b := l.loan.Share(); b.Count() != 0 {
			endAliases(b)
			b.Release()
		}
		p.leaveFreed()
	}
}

// leaveFreed leaves the gate after something that may have freed memory.
func (p *Publisher) leaveFreed() {
	if p.borrowers > 0 {
		p.point.Notify()
	}
	p.out.Tidy()
	p.gate.Leave()
}

// Loan returns size bytes of the pool. If the pool is short it takes back unread
// samples from Rings, and failing that waits for subscribers to release. If the
// context ends first, the error wraps its error and [ErrExhausted].
func (p *Publisher) Loan(ctx context.Context, size int) (Loan, error) {
	if !p.gate.Pass() {
		p.gate.Queue()
	}
	l, ok := p.out.TakeNext(size)
	if !ok {
		return p.loanAfresh(ctx, size)
	}
	if fault.Enabled {
		fault.At("loan/prepared-taken")
	}
	p.gate.Leave()
	return Loan{l}, nil
}

// loanAfresh leaves the gate.
func (p *Publisher) loanAfresh(ctx context.Context, size int) (l Loan, err error) {
	var ok bool
	if l.loan, ok = p.out.Reuse(size); !ok {
		l, err = p.borrow(ctx, size)
		aliasLoans(l)
	}
	p.gate.Leave()
	return l, err
}

// TryLoan is [Publisher.Loan] without the wait. Its [ErrExhausted] names who
// holds the pool. [Inspect] counts each such error as a refused loan.
func (p *Publisher) TryLoan(size int) (Loan, error) { return p.Loan(noWait, size) }

// LoanBatch fills the start of into with loans of size bytes, and returns their
// number. It waits only for the first.
func (p *Publisher) LoanBatch(ctx context.Context, size int, into []Loan) (n int, err error) {
	if len(into) == 0 {
		return 0, fmt.Errorf("%w: LoanBatch needs room for at least one loan", ErrInvalid)
	}
	p.gate.Enter()
	defer p.gate.Leave()
	if into[0], err = p.borrow(ctx, size); err != nil {
		return 0, err
	}
	// The rest of its slab is most likely next, and was last in a subscriber's cache.
	stride := p.payloads.Footprint(size)
	prefetch.Row(into[0].Bytes(), stride, max(min(len(into), pool.PageSize/stride), 1))
	n = 1 + p.out.LoanMore(size, inner(into)[1:])
	// Between distant cores the lines take longer than that to come, so start on the next batch's too.
	if next := p.payloads.Upcoming(size); len(next) >= stride {
		prefetch.Row(next, stride, min(n, len(next)/stride))
	}
	aliasLoans(into[:n]...)
	return n, nil
}

func (p *Publisher) borrow(ctx context.Context, size int) (Loan, error) {
	var l pool.Loan
	ok, err := p.awaitMemory(ctx, func() (ok bool, err error) {
		l, ok, err = p.out.Loan(size, ctx != tentative.Spare)
		return ok, err
	})
	if !ok && err == nil {
		err = gaveUp(ctx, p.out.Exhausted(size))
	}
	if err != nil {
		p.countRefusal(ctx, err)
		return Loan{}, err
	}
	return Loan{l}, nil
}

// countRefusal follows a call's failure to get memory.
func (p *Publisher) countRefusal(ctx context.Context, err error) {
	if errors.Is(err, ErrExhausted) && !tentative.Is(ctx) {
		p.out.CountRefusal()
	}
}

// awaitMemory calls try until it succeeds or fails, or the context ends.
func (p *Publisher) awaitMemory(ctx context.Context, try func() (bool, error)) (ok bool, err error) {
	done := func() bool {
		_ = p.sync(p.gate.Owner()) // a subscriber that has closed frees its queue, which spares an eviction
		ok, err = try()
		return ok || err != nil
	}
	if done() || !mayWait(ctx) || p.spinUntil(pollPause, done) {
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
