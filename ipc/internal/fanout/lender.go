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

// Lender finds memory for payloads and envelopes. It tries, in this order: pages that are resident, what
// subscribers have returned, new pages, repacking history, and evicting unread samples from Rings.
type Lender struct {
	evictor          evictor
	growErr          error // why the pool could not grow for the last loan, though its budget had room
	loansSinceRepack int   // from a full pool

	config    *Config
	phase     *phase
	store     *sampleStore
	history   *history
	decay     *Decay
	shortages *Shortages
	links     *Links
	groups    *Groups
	writer    *Writer
	backlog   *Backlog
}

// Loan lends a payload, and evicts from Rings if it must and may. A stale loan with no
// error means that the pool is short until something is released.
func (m *Lender) Loan(size int, mayEvict bool) (l slab.Loan, err error) {
	payloads := m.store.payloads
	switch largest := cmp.Or(m.config.SlotBytes, m.config.PoolBytes); {
	case *m.phase != running:
		return l, m.config.closedError()
	case size < 0:
		return l, fmt.Errorf("%w: key %q: size %d is negative", errs.ErrInvalid, m.config.Key, size)
	case size > largest:
		return l, fmt.Errorf("%w: key %q: %d bytes exceed the publisher's %d; raise %s",
			errs.ErrTooLarge, m.config.Key, size, largest, m.config.poolSetting("SlotBytes"))
	}
	m.writer.closeRun()
	l = m.lend(payloads, size, mayEvict)
	switch {
	case !l.Stale():
		if size < slab.PageSize {
			// Processors drop some of a burst of prefetches, so each page is asked for more than once.
			prefetch.Bytes(payloads.RestOfHole())
			prefetch.Bytes(payloads.NextPage())
		}
	case !mayEvict:
	case m.growErr != nil:
		return l, m.growError(size)
	case payloads.InUse() == m.history.bytes: // no release would help
		return l, m.shortages.PayloadError(size)
	}
	return l, nil
}

// LoanMore fills what it can of into with payloads of a size that Loan has just accepted, and
// returns their number. It evicts nothing, since the caller may not need them all.
func (m *Lender) LoanMore(size int, into []slab.Loan) (n int) {
	for {
		n += m.store.payloads.CutAll(size, into[n:])
		if n == len(into) {
			return n
		}
		into[n], _ = m.Loan(size, false)
		if into[n].Stale() {
			return n
		}
		n++
	}
}

// Envelope stores a sample's attachment, and its topic if the dictionary does not have that, in a buffer
// with one reference. The zero Buffer with no error means that there is no room until something is released.
func (m *Lender) Envelope(t *Topic, attachment []byte, mayEvict bool) (b slab.Buffer, err error) {
	if *m.phase != running {
		return b, m.config.closedError()
	}
	var e link.Envelope
	if t.NeedsEnvelope() {
		e = t.label.envelope()
	}
	e.Attachment = attachment
	l := m.lend(m.store.envelopes, e.Size(), mayEvict)
	switch {
	case !l.Stale():
		e.Encode(l.Bytes())
		if fault.Enabled {
			fault.At("publish/enveloped")
		}
		return l.Share(), nil
	case m.growErr != nil && mayEvict:
		return b, m.growError(e.Size())
	case m.onlyHistoryHasSamples(): // no release would help
		return b, m.shortages.EnvelopeError()
	}
	return b, nil
}

func (m *Lender) onlyHistoryHasSamples() bool {
	return m.history.bytes > 0 && len(m.backlog.pending) == 0 &&
		!slices.ContainsFunc(m.links.all, func(l *Link) bool { return l.ledger.bytes > 0 }) &&
		!slices.ContainsFunc(m.groups.all, func(g *group) bool { return g.orphanLedger.bytes > 0 })
}

func (m *Lender) growError(size int) error {
	return fmt.Errorf("%w: key %q: no room for %d bytes: %w", errs.ErrShortage, m.config.Key, size, m.growErr)
}

// lend returns a loan from one of the pools, or a stale loan.
func (m *Lender) lend(from *slab.Pool, size int, mayEvict bool) slab.Loan {
	l, ok := from.LoanResident(size)
	if !ok {
		m.writer.closeRun()
		l = m.reclaimOrGrow(from, size)
		if l.Stale() && mayEvict {
			l = m.makeRoom(from, size)
		}
	}
	if !l.Stale() {
		m.decay.startIfNeeded(size)
	}
	return l
}

// minBuffers covers one sample being written, one being read, and one whose return is on its way.
const minBuffers = 3

// reclaimOrGrow lends from pages that may be new. Once the pool has enough pages to last from one
// reclaim to the next, it reclaims first, so that a stream that keeps up stops growing.
func (m *Lender) reclaimOrGrow(from *slab.Pool, size int) slab.Loan {
	footprint := from.Footprint(size)
	m.links.grownBytes += max(footprint, slab.PageSize)
	if m.links.grownBytes <= reclaimBytes || from.InUse()+size <= minBuffers*footprint {
		if l, err := from.Loan(size); err == nil {
			return l
		}
	}
	m.links.reclaim()
	l, err := from.Loan(size)
	switch {
	case !errors.Is(err, slab.ErrExhausted):
		m.growErr = err
	case from.BudgetAllows(size):
		m.growErr = m.store.arenaLimitErr
	default:
		m.growErr = nil
	}
	if fault.Enabled {
		fault.At("loan/carved")
	}
	return l
}

// repackBlocksPerLoan is how much of history may be looked at for each loan from a full pool, on average.
const repackBlocksPerLoan = 8

// makeRoom lends from a pool that is full. It repacks history, which loses nothing, before it evicts.
func (m *Lender) makeRoom(from *slab.Pool, size int) (l slab.Loan) {
	m.loansSinceRepack++
	if m.history.isScattered(from) && m.loansSinceRepack > len(m.history.payloads)/repackBlocksPerLoan {
		m.loansSinceRepack = 0
		if moved := m.history.repack(from); moved {
			l = m.reclaimOrGrow(from, size)
		}
	}
	for l.Stale() {
		progress := m.evictor.evict(from, size)
		if !progress {
			progress = m.repackAsLastResort(from, size)
		}
		if !progress {
			break
		}
		l = m.reclaimOrGrow(from, size)
	}
	return l
}

// repackAsLastResort repacks history if that could free enough. Failing that, it evicts history's own samples
// from Rings, if only those keep them from being moved. It reports whether it has done either.
func (m *Lender) repackAsLastResort(from *slab.Pool, size int) bool {
	pinned, needed := m.history.usage(from)
	if pinned-needed >= from.Shortfall(size) {
		if moved := m.history.repack(from); moved {
			return true
		}
	}
	isRingWithSamples := func(l *Link) bool { return l.kind == link.Ring && l.ledger.bytes > 0 }
	if needed == 0 || from != m.store.payloads || !slices.ContainsFunc(m.links.all, isRingWithSamples) {
		return false
	}
	return m.evictor.evictForRepack(m.history, size)
}
