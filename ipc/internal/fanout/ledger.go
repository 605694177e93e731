package fanout

import "github.com/samepage-ipc/samepage/internal/slab"

// ledger is the payloads that a subscriber has been given and has not returned, or a group's orphans.
// It has a reference to each, and changes for a whole run or return at once.
type ledger struct {
	store *sampleStore
	owed  bitmap
	count int             // of the owed payloads, which is a member's load
	pins  map[slab.ID]int // jobs that a member no longer owes, but still reads
	bytes int             // that the owed and pinned payloads occupy

	// These are kept only for a link that blocks for a bounded time, which must leave memory for others.
	boundedBytes  *int // the sum of bytes over all such links
	envelopeBytes int
}

// owes reports whether a payload is owed.
func (l *ledger) owes(id slab.ID) bool { return l.owed.hasAll(id.Set()) }

// charge enters payloads that occupy so many bytes, and takes over a reference to each.
func (l *ledger) charge(s slab.Set, bytes int) {
	l.owed.add(s)
	l.count += s.Len()
	l.addBytes(s, bytes, +1)
}

// settle removes payloads and releases them. Unless they are all owed, it does nothing and reports false.
func (l *ledger) settle(s slab.Set) bool {
	if !l.owed.hasAll(s) {
		return false
	}
	l.owed.remove(s)
	l.count -= s.Len()
	l.release(s)
	return true
}

// pin keeps a payload alive after it is settled. Pins are counted, since a member can be given a
// job again while it still reads it.
func (l *ledger) pin(id slab.ID) {
	if l.pins == nil {
		l.pins = map[slab.ID]int{}
	}
	l.pins[id]++
	l.store.payloads.Retain(id.Set())
	l.addBytes(id.Set(), l.store.payloads.FootprintOf(id.Set()), +1)
}

// unpin undoes one pin. It reports false if the payload has none.
func (l *ledger) unpin(id slab.ID) bool {
	switch l.pins[id] {
	case 0:
		return false
	case 1:
		delete(l.pins, id)
	default:
		l.pins[id]--
	}
	l.release(id.Set())
	return true
}

// settleAll releases everything that is owed or pinned.
func (l *ledger) settleAll() {
	for s := range l.owed.sets() {
		l.settle(s)
	}
	for id, pins := range l.pins {
		for range pins {
			l.unpin(id)
		}
	}
}

func (l *ledger) release(s slab.Set) {
	l.addBytes(s, l.store.payloads.FootprintOf(s), -1)
	l.store.release(s)
}

// addBytes adds the bytes of some payloads to the totals, or with a sign of -1 subtracts them.
func (l *ledger) addBytes(s slab.Set, bytes, sign int) {
	l.bytes += sign * bytes
	if l.boundedBytes != nil {
		*l.boundedBytes += sign * bytes
		l.envelopeBytes += sign * l.store.envelopeBytes(s)
	}
}
