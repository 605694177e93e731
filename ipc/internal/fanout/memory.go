package fanout

import (
	"fmt"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// Reuse is the fast path of Loan.
func (f *Fanout) Reuse(size int) (l pool.Loan, ok bool) {
	if size <= f.reusable {
		l, ok = f.payloads.Reuse(size)
	}
	return
}

// LoanMore fills what it can of into with payloads of a size that Loan has just
// accepted. It evicts nothing, since the caller may not need them all.
func (f *Fanout) LoanMore(size int, into []pool.Loan) (n int) {
	for ok := true; ok; n++ {
		if n += f.payloads.ReuseAll(size, into[n:]); n == len(into) {
			return n
		}
		into[n], ok = f.grow(f.payloads, size)
	}
	return n - 1
}

// Loan lends a payload, evicting from rings if it must and may. With no loan and no
// error, the pool is short until something is released.
func (f *Fanout) Loan(size int, mayEvict bool) (l pool.Loan, ok bool, err error) {
	f.dropNext()
	switch {
	case f.closed:
		return l, false, f.ClosedError()
	case size < 0:
		return l, false, fmt.Errorf("%w: key %q: size %d is negative", errs.ErrInvalid, f.config.Key, size)
	case size > f.largest:
		return l, false, fmt.Errorf("%w: key %q: %d bytes exceed the publisher's %d; raise %s",
			errs.ErrTooLarge, f.config.Key, size, f.largest, f.setting("SlotBytes"))
	}
	if l, ok = f.lend(f.payloads, size, mayEvict); !ok && f.payloads.InUse() == f.history.bytes {
		return l, false, f.Exhausted(size) // no release would help
	}
	return l, ok, nil
}

// Mirror stores a lone sample's envelope in the place that goes with its payload,
// which needs no bookkeeping, and reports whether it fits there.
func (f *Fanout) Mirror(b pool.Buffers, e *link.Envelope, m *Message) bool {
	size := e.Size()
	if b.Count() != 1 || size > min(b.Footprint(), pool.PageSize) || f.closed {
		return false
	}
	e.Encode(f.mirror[b.Offset():])
	m.mirrored = size
	return true
}

// envelopeOf returns the start of the envelope of a sample that has one.
func (f *Fanout) envelopeOf(b pool.Buffers) []byte {
	if e := f.note(b.ID()).Envelope; e.Count() != 0 {
		return e.Bytes()
	}
	return f.mirror[b.Offset():]
}

// Envelope stores an envelope and returns it with one reference, or none and no
// error if there is no room until something is released.
func (f *Fanout) Envelope(e *link.Envelope) (b pool.Buffers, err error) {
	if f.closed {
		return b, f.ClosedError()
	}
	l, ok := f.lend(f.envelopes, e.Size(), true)
	if ok {
		e.Encode(l.Bytes())
		if fault.Enabled {
			fault.At("publish/enveloped")
		}
		return l.Share(), nil
	}
	if f.payloads.InUse() > 0 && f.owedBytes() == 0 && len(f.pending) == 0 && f.history.bytes > 0 {
		return b, f.EnvelopesExhausted()
	}
	return b, nil
}

func (f *Fanout) lend(from *pool.Pool, size int, mayEvict bool) (pool.Loan, bool) {
	if l, ok := from.Reuse(size); ok {
		return l, true
	}
	for {
		if l, ok := f.grow(from, size); ok || !mayEvict || !f.evict(from, size) {
			return l, ok
		}
	}
}

// grow touches new pages only after taking back what has been returned, once the
// pool has enough to last from one harvest to the next.
func (f *Fanout) grow(from *pool.Pool, size int) (pool.Loan, bool) {
	if from.InUse()+size <= max(2*harvestWeight, minBuffers*from.Footprint(size)) {
		if l, err := from.Loan(size); err == nil {
			return l, true
		}
	}
	f.harvest()
	l, err := from.Loan(size)
	if fault.Enabled {
		fault.At("loan/carved")
	}
	return l, err == nil
}

// Arm asks every subscriber to flag the publisher when it takes or releases.
func (f *Fanout) Arm() {
	for _, l := range f.links {
		l.sender.Arm()
	}
}

func (f *Fanout) owedBytes() (bytes int) {
	for l := range f.debtors() {
		bytes += l.bytes
	}
	return bytes
}
