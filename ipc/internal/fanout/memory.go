package fanout

import (
	"cmp"

	"github.com/samepage-ipc/samepage/internal/fsize"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/shm"
)

// The budget for envelopes is a quarter of that for payloads, within these bounds.
const (
	minEnvelopeBytes = 16 << 20
	maxEnvelopeBytes = 1 << 30
)

// memory is a publisher's pool: one segment, with an allocator for each of the three things that it holds.
type memory struct {
	segment   segment
	arena     *slab.Arena
	payloads  *slab.Pool
	envelopes *slab.Pool // apart, so that they take none of the user's budget
	chunks    *slab.Pool // of the dictionary

	populatedBytes int   // of a fixed pool that has taken its memory at once
	arenaLimitErr  error // why the arena is smaller than it should be, if it is
}

// open makes the segment and the pools.
func (m *memory) open(config *Config) error {
	var slotBytes, arenaPayloadBytes int // payloads lie in one place or the other
	if config.fixed() {
		slotBytes = slab.WholePages(slab.FixedSize(config.Slots, config.SlotBytes))
	} else {
		arenaPayloadBytes = slab.WholePages(config.PoolBytes)
	}
	envelopeBytes := slab.WholePages(min(max((slotBytes+arenaPayloadBytes)/4, minEnvelopeBytes), maxEnvelopeBytes))

	// The arena should be many times its budgets. Under RLIMIT_FSIZE it gets what fits, but no less than those.
	budgets := arenaPayloadBytes + envelopeBytes + link.DictionaryBytes
	outsideArena := shm.HeaderSize + slotBytes + link.PoolPadding
	allowed := (fsize.Limit() - outsideArena) &^ (slab.PageSize - 1)
	arenaBytes := max(min(slab.ArenaSize(budgets), allowed), budgets)
	m.arenaLimitErr = fsize.Check(outsideArena + slab.ArenaSize(budgets))

	populated := config.fixed() && !config.Untouched
	m.segment.arenaOffset = slotBytes
	err := m.segment.create(slotBytes+arenaBytes+link.PoolPadding, populated)
	if err != nil {
		return err
	}
	m.arena, err = slab.NewArena(&m.segment, arenaBytes, cmp.Or(arenaPayloadBytes, envelopeBytes))
	if err == nil && config.fixed() {
		m.payloads, err = slab.NewFixed(m.segment.view.Bytes(), config.Slots, config.SlotBytes)
	}
	if err == nil && populated {
		m.populatedBytes = slotBytes
		err = m.segment.populateSlots()
	}
	if err != nil {
		m.segment.view.Close()
		m.segment.closeFile()
		return err
	}
	if !config.fixed() {
		m.payloads = m.arena.NewPool(arenaPayloadBytes)
	}
	m.payloads.LimitLoanSize(cmp.Or(config.SlotBytes, config.PoolBytes))
	m.payloads.Owner = config.Owner
	m.envelopes = m.arena.NewPool(envelopeBytes)
	m.chunks = m.arena.NewPool(link.DictionaryBytes)
	return nil
}

// fixedBytes returns the size of a fixed pool, and zero for any other.
func (m *memory) fixedBytes() int { return min(m.segment.arenaOffset, m.payloads.Size()) }

// isLent reports whether the user still has a loan, or a device a reservation.
func (m *memory) isLent() bool { return m.payloads.Loans.Any() || m.payloads.Loans.ReservedBytes() > 0 }

// freeUnused gives back to the kernel every page that no sample or loan lies in.
func (m *memory) freeUnused() {
	m.payloads.CloseHole()
	m.envelopes.CloseHole()
	for offset, n := range m.payloads.FreeSlots() {
		m.segment.punchHole(offset, n)
	}
	m.arena.FreeUnused()
}
