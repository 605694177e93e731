package tensor

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
)

// Loan is a slot of a publisher's pool, to be filled and then emitted or
// discarded. It is a small value, and once any copy has been used up all copies
// are stale.
type Loan struct {
	state      *loanState
	generation uint64
}

// loanState is what the copies of a Loan share. It is reused for later loans.
type loanState struct {
	generation atomic.Uint64   // advances as the loan is used up
	publisher  *publisherState // never changes once set, so a stale loan may read it
	slot       ipc.Loan
	span       int
	location   location // in a pinned or device pool
	axes       axes
	layout     Layout
	header     []byte // has its own copy of the layout, which the caller cannot alter
	buffer     [maxHeader]byte
}

// Loan lends a slot for a tensor, and copies the layout. It never waits: if no
// slot is free, even after taking back unread tensors from Rings, the error is
// [ipc.ErrExhausted]. A layout that is invalid or breaks the publisher's contract
// gives [ipc.ErrInvalid], and [ipc.ErrTooLarge] as well if it exceeds a slot.
func (p *Publisher) Loan(l Layout) (Loan, error) {
	span, err := p.checkLoan(&l)
	if err != nil {
		return Loan{}, err
	}
	slot, err := p.state.data.TryLoan(span)
	if err != nil {
		return Loan{}, err
	}
	return p.state.newLoan(slot, &l, span), nil
}

// WaitLoan is [Publisher.Loan], but waits for a slot until the context ends.
func (p *Publisher) WaitLoan(ctx context.Context, l Layout) (Loan, error) {
	span, err := p.checkLoan(&l)
	if err != nil {
		return Loan{}, err
	}
	slot, err := p.state.data.Loan(ctx, span)
	if err != nil {
		return Loan{}, err
	}
	return p.state.newLoan(slot, &l, span), nil
}

// checkLoan returns the span of a layout, or why no loan can be made for it. In a GPU pool it also
// frees the slots that streams have just finished.
func (p *Publisher) checkLoan(l *Layout) (span int, err error) {
	span, err = p.state.config.checkLayout(l)
	if err != nil {
		return 0, withKey(p.Key(), err)
	}
	if pool := p.state.gpu; pool != nil {
		_, fault := pool.reclaim(nil)
		if fault != nil {
			return 0, withKey(p.Key(), fault)
		}
	}
	return span, p.checkNotTransferred()
}

// newLoan wraps a slot for a checked layout, and begins its header.
func (ps *publisherState) newLoan(slot ipc.Loan, l *Layout, span int) Loan {
	s := ps.loans.get()
	if s.publisher == nil {
		s.publisher = ps
	}
	s.slot = slot
	s.span = span
	if ps.gpu != nil {
		s.location = ps.gpu.locationOf(slot)
		if ps.config.Memory == Device {
			slot.Truncate(0) // so that no tool takes it for the elements
		}
	}
	s.axes.copyLayout(&s.layout, l)
	s.header = beginHeader(&s.buffer, l, ps.config.Memory, ps.config.Clock)
	return Loan{state: s, generation: s.generation.Load()}
}

// Tensor returns the memory to fill, which is not zeroed, and is aligned to 64
// bytes, or on a device to 256. It panics if the loan is stale.
func (l Loan) Tensor() (t Tensor) {
	if l.stale() {
		panic("tensor: use of a Loan that has been emitted or discarded, or was never taken")
	}
	s := l.state
	t.set(&s.layout, s.publisher.config.Memory, s.slot.Bytes())
	switch t.Memory {
	case Device:
		t.DevicePtr = s.publisher.gpu.address(&s.location)
	case Pinned: // streams need the registered mapping, even where loans get aliases
		t.Data = s.publisher.gpu.host[s.location.offset:][:s.span:s.span]
	}
	return t
}

// Discard gives the slot back. On a stale loan it does nothing, so it can be deferred.
func (l Loan) Discard() {
	if consumed := l.consume(); consumed {
		l.state.discard()
	}
}

func (s *loanState) discard() {
	s.slot.Discard()
	s.recycle()
}

func (l Loan) stale() bool { return l.state == nil || l.state.generation.Load() != l.generation }

// consume makes every copy stale, and reports whether this call was the one to.
func (l Loan) consume() bool {
	return l.state != nil && l.state.generation.CompareAndSwap(l.generation, l.generation+1)
}

func (s *loanState) recycle() { s.publisher.loans.put(s) }

func (l Loan) staleError() error {
	if l.state == nil {
		return invalidf("%w: the zero Loan was never taken", ipc.ErrStale)
	}
	return withKey(l.state.publisher.key, fmt.Errorf("%w: it has been emitted or discarded already; take a new one", ipc.ErrStale))
}
