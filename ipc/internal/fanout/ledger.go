package fanout

import (
	"iter"
	"math/bits"

	"github.com/samepage-ipc/samepage/internal/slab"
)

// bitmap is a set of payloads, with a word for each block.
type bitmap []uint64

func (b *bitmap) add(s slab.Set) {
	for int(s.Block) >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[s.Block] |= s.Units
}

func (b bitmap) remove(s slab.Set) {
	if int(s.Block) < len(b) {
		b[s.Block] &^= s.Units
	}
}

// within returns those of some payloads that the bitmap has.
func (b bitmap) within(s slab.Set) slab.Set {
	if int(s.Block) >= len(b) {
		return slab.Set{}
	}
	s.Units &= b[s.Block]
	return s
}

// hasAll is false for no payloads, which no honest subscriber returns.
func (b bitmap) hasAll(s slab.Set) bool { return s.Units != 0 && b.within(s) == s }

func (b bitmap) sets() iter.Seq[slab.Set] {
	return func(yield func(slab.Set) bool) {
		for block, units := range b {
			if units != 0 && !yield(slab.Set{Block: uint32(block), Units: units}) {
				return
			}
		}
	}
}

// common returns how many payloads two bitmaps both have.
func (b bitmap) common(other bitmap) (n int) {
	for i := range min(len(b), len(other)) {
		n += bits.OnesCount64(b[i] & other[i])
	}
	return n
}

// ledger is the payloads that a link has been given and not given back. It has a
// reference to each, and changes for a whole run or return at once.
type ledger struct {
	store *store
	owes  bitmap
	count int             // of those, which is a member's load
	pins  map[slab.ID]int // jobs that a member has concluded and still reads
	bytes int             // of both

	// For a link that may be skipped, which must leave memory for others.
	boundedBytes  *int // of all such links
	envelopeBytes int
}

// charge takes over a reference to each of some payloads, which occupy so many bytes.
func (l *ledger) charge(s slab.Set, bytes int) {
	l.owes.add(s)
	l.count += s.Len()
	l.account(s, bytes, 1)
}

// settle lets go of payloads. It does nothing, and is false, unless they are all owed.
func (l *ledger) settle(s slab.Set) bool {
	if !l.owes.hasAll(s) {
		return false
	}
	l.owes.remove(s)
	l.count -= s.Len()
	l.letGo(s)
	return true
}

// pin keeps a payload past its settling. A member can be given a job again while it still reads it.
func (l *ledger) pin(id slab.ID) {
	if l.pins == nil {
		l.pins = map[slab.ID]int{}
	}
	l.pins[id]++
	l.store.payloads.Retain(id.Set())
	l.account(id.Set(), l.store.payloads.FootprintOf(id.Set()), 1)
}

// unpin is false for a payload that is not pinned.
func (l *ledger) unpin(id slab.ID) bool {
	switch l.pins[id] {
	case 0:
		return false
	case 1:
		delete(l.pins, id)
	default:
		l.pins[id]--
	}
	l.letGo(id.Set())
	return true
}

func (l *ledger) settleAll() {
	for s := range l.owes.sets() {
		l.settle(s)
	}
	for id, pins := range l.pins {
		for range pins {
			l.unpin(id)
		}
	}
}

func (l *ledger) letGo(s slab.Set) {
	l.account(s, l.store.payloads.FootprintOf(s), -1)
	l.store.release(s)
}

func (l *ledger) account(s slab.Set, bytes, sign int) {
	l.bytes += sign * bytes
	if l.boundedBytes != nil {
		*l.boundedBytes += sign * bytes
		l.envelopeBytes += sign * l.store.envelopeBytes(s)
	}
}
