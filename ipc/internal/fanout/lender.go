package fanout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// minBuffers covers one sample being written, one being read, and one whose return is on its way.
const minBuffers = 3

// Lender finds memory for payloads and envelopes, and says why there is none.
type Lender struct {
	f          *Fanout
	evictor    evictor
	grown      int   // bytes of new pages touched since the last harvest
	unmapped   error // why the pool could not grow for the last loan
	unrepacked int   // loans from a full pool since history was last looked at
	aging      bool
	exhaustion exhaustion
	refusals   refusals
}

// Loan lends a payload, evicting from rings if it must and may. With a stale loan and no
// error, the pool is short until something is released.
func (m *Lender) Loan(size int, mayEvict bool) (l slab.Loan, err error) {
	f, payloads := m.f, m.f.store.payloads
	switch largest := cmp.Or(f.config.SlotBytes, f.config.PoolBytes); {
	case f.closed:
		return l, f.ClosedError()
	case size < 0:
		return l, fmt.Errorf("%w: key %q: size %d is negative", errs.ErrInvalid, f.config.Key, size)
	case size > largest:
		return l, fmt.Errorf("%w: key %q: %d bytes exceed the publisher's %d; raise %s",
			errs.ErrTooLarge, f.config.Key, size, largest, m.setting("SlotBytes"))
	}
	f.Writer.closeRun()
	l = m.lend(payloads, size, mayEvict)
	if l.Stale() && m.unmapped != nil && mayEvict {
		return l, m.unmappable(size)
	}
	if l.Stale() && mayEvict && payloads.InUse() == f.history.bytes {
		return l, m.Exhausted(size) // no release would help
	}
	if size < slab.PageSize && !l.Stale() {
		// Processors drop some of a burst of these, so each page is asked for more than once.
		prefetch.Bytes(payloads.RestOfHole())
		prefetch.Bytes(payloads.NextPage())
	}
	return l, nil
}

// LoanMore fills what it can of into with payloads of a size that Loan has just
// accepted. It evicts nothing, since the caller may not need them all.
func (m *Lender) LoanMore(size int, into []slab.Loan) (n int) {
	for {
		n += m.f.store.payloads.CutAll(size, into[n:])
		if n == len(into) {
			return n
		}
		if into[n], _ = m.Loan(size, false); into[n].Stale() {
			return n
		}
		n++
	}
}

// Envelope stores a sample's attachment and whatever else its topic calls for, with one
// reference. With no buffer and no error, there is no room until something is released.
func (m *Lender) Envelope(t *Topic, attachment []byte, mayEvict bool) (b slab.Buffer, err error) {
	f := m.f
	if f.closed {
		return b, f.ClosedError()
	}
	var e link.Envelope
	if t.NeedsEnvelope() {
		e = t.label.envelope()
	}
	e.Attachment = attachment
	if l := m.lend(f.store.envelopes, e.Size(), mayEvict); !l.Stale() {
		e.Encode(l.Bytes())
		if fault.Enabled {
			fault.At("publish/enveloped")
		}
		return l.Share(), nil
	}
	if m.unmapped != nil && mayEvict {
		return b, m.unmappable(e.Size())
	}
	for l := range f.debtors() {
		if l.bytes > 0 {
			return b, nil
		}
	}
	if len(f.Backlog.pending) == 0 && f.history.bytes > 0 {
		return b, m.EnvelopesExhausted()
	}
	return b, nil
}

func (m *Lender) lend(from *slab.Pool, size int, mayEvict bool) slab.Loan {
	l, ok := from.LoanResident(size)
	if !ok {
		l = m.makeRoom(from, size, mayEvict)
	}
	if !l.Stale() {
		m.watch(size)
	}
	return l
}

// makeRoom tries what loses nothing before it evicts.
func (m *Lender) makeRoom(from *slab.Pool, size int, mayEvict bool) (l slab.Loan) {
	m.f.Writer.closeRun()
	history := &m.f.history
	if l = m.grow(from, size); !l.Stale() || !mayEvict {
		return l
	}
	if m.unrepacked++; history.scattered(from) && m.unrepacked > len(history.buffers)/blocksPerLoan {
		if m.unrepacked = 0; history.repack(from) {
			l = m.grow(from, size)
		}
	}
	for l.Stale() && (m.evictor.evict(from, size) || m.repackAsLastResort(from, size)) {
		l = m.grow(from, size)
	}
	return l
}

// blocksPerLoan is how much of history may be looked at for each loan from a full pool, on average.
const blocksPerLoan = 8

// repackAsLastResort also evicts history's own values from rings, if only that keeps them from being moved.
func (m *Lender) repackAsLastResort(from *slab.Pool, size int) bool {
	history := &m.f.history
	if history.waste(from) >= from.Shortfall(size) && history.repack(from) {
		return true
	}
	if _, needed := history.usage(from); needed == 0 || from != m.f.store.payloads {
		return false
	}
	return slices.ContainsFunc(m.f.Links.all, func(l *Link) bool { return l.kind == link.Ring && l.bytes > 0 }) &&
		m.evictor.evictSparse(history, size)
}

func (m *Lender) unmappable(size int) error {
	return fmt.Errorf("%w: key %q: no room for %d bytes: %w", errs.ErrShortage, m.f.config.Key, size, m.unmapped)
}

// grow touches new pages only after taking back what has been returned, once the
// pool has enough to last from one harvest to the next.
func (m *Lender) grow(from *slab.Pool, size int) slab.Loan {
	footprint := from.Footprint(size)
	m.grown += max(footprint, slab.PageSize)
	if m.grown <= harvestBytes || from.InUse()+size <= minBuffers*footprint {
		if l, err := from.Loan(size); err == nil {
			return l
		}
	}
	m.f.Links.harvest()
	l, err := from.Loan(size)
	switch m.unmapped = err; {
	case !errors.Is(err, slab.ErrExhausted):
	case from.BudgetAllows(size):
		m.unmapped = m.f.store.shortened
	default:
		m.unmapped = nil
	}
	if fault.Enabled {
		fault.At("loan/carved")
	}
	return l
}

// remember adds a sample to history, which may let go of a larger one.
func (m *Lender) remember(s *sample) {
	before := m.f.history.bytes
	if m.f.history.add(s); m.f.history.bytes < before {
		m.watch(s.buffer.Len())
	}
}

// watch starts the aging if the arena has more pages than a stream of such loans needs.
func (m *Lender) watch(size int) {
	if m.aging {
		return
	}
	if resident := m.f.store.arena.Resident(); resident > slab.DecayFloor(0) && resident > m.settled()+slab.DecayFloor(wholePages(size)) {
		m.aging = true
		m.f.config.Grown()
	}
}

// settled returns the bytes of the arena that will stay in use.
func (m *Lender) settled() int {
	bytes := m.f.store.chunks.InUse()
	for _, in := range []*slab.Pool{m.f.store.payloads, m.f.store.envelopes} {
		pinned, needed := m.f.history.usage(in)
		bytes += min(pinned, 2*needed)
	}
	return bytes
}

// Age frees the pages that have been unused since its last call but one. It reports whether to call it again.
func (m *Lender) Age() bool {
	m.f.Writer.closeRun()
	m.f.Links.harvest()
	for _, in := range []*slab.Pool{m.f.store.payloads, m.f.store.envelopes} {
		if m.f.history.scattered(in) {
			m.f.history.repack(in)
		}
	}
	m.aging = m.f.store.arena.Decay(m.settled())
	return m.aging
}
