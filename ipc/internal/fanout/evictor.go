package fanout

import (
	"math"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// evictor frees memory by taking unread samples back from Rings. Evicting a sample frees nothing while
// someone else refers to it or to its page. So the evictor first makes a dry run over the lanes, oldest
// sample first, and evicts only if that has found enough.
type evictor struct {
	cursors             []ringCursor
	payloads, envelopes dryRun

	store *sampleStore
	links *Links
}

// dryRun works out which of one pool's buffers would be freed if some references to them were dropped.
type dryRun struct {
	dropped []uint32  // references, by ID
	touched []slab.ID // where that is not zero
	freed   bitmap    // the buffers that would have none left
}

func (d *dryRun) reset() {
	for _, id := range d.touched {
		d.dropped[id] = 0
		d.freed.remove(id.Set())
	}
	d.touched = d.touched[:0]
}

// drop counts a reference as dropped, and reports whether it was the buffer's last.
func (d *dryRun) drop(pool *slab.Pool, id slab.ID) (last bool) {
	if short := int(id) + 1 - len(d.dropped); short > 0 {
		d.dropped = append(d.dropped, make([]uint32, short)...)
	}
	d.dropped[id]++
	d.touched = append(d.touched, id)
	return int(d.dropped[id]) == pool.References(id)
}

// free counts a buffer as freed, and returns how much that adds to the room for a loan of a size.
func (d *dryRun) free(pool *slab.Pool, id slab.ID, size int) int {
	before := d.roomGained(pool, id.Block(), size)
	d.freed.add(id.Set())
	return d.roomGained(pool, id.Block(), size) - before
}

// roomGained returns what the freed buffers of one block would gain for a loan of a size.
func (d *dryRun) roomGained(pool *slab.Pool, block uint32, size int) int {
	return pool.RoomGained(d.freed.intersect(slab.Set{Block: block, Units: ^uint64(0)}), size)
}

// ringCursor walks the unread samples of one lane of a Ring.
type ringCursor struct {
	lane    *Lane
	victims int // how many of the oldest it has passed
	unread  int

	// The sample that comes next.
	valid    bool
	id       slab.ID
	sequence uint64
}

// load looks at the sample after the victims. With spareNewest, the lane's last one does not count.
func (c *ringCursor) load(spareNewest bool) {
	c.valid = c.victims < c.unread-1 || c.victims < c.unread && !spareNewest
	if c.valid {
		e, run := c.lane.out.EntryAt(c.victims)
		c.id = run.BufferID(e)
		c.sequence = run.Sequence + e.Index()
		c.valid = c.lane.link.ledger.owes(c.id) // the subscriber can write the entry
	}
}

// evict drops unread samples to make room for size bytes in a pool, and reports whether it dropped any. It
// drops nothing if even all that it could free would be too little, and a lane's newest sample only last.
func (v *evictor) evict(from *slab.Pool, size int) bool {
	from.CloseHole()
	if size > slab.PageSize && from.BudgetAllows(size) { // so the arena cannot grow, and only a gap will do
		v.reset()
		v.chooseVictims(from, size, math.MaxInt, false)
		if !from.WouldHaveGap(v.dryRunOf(from).freed.sets(), size) {
			return false
		}
	}
	for _, spareNewest := range []bool{true, false} {
		v.reset()
		shortfall := from.Shortfall(size)
		gained := v.chooseVictims(from, size, shortfall, spareNewest)
		if gained >= shortfall {
			return v.evictVictims(from, size)
		}
	}
	return false
}

// evictForRepack is evict for the sparse pages that only Rings and history refer to, which history can then empty.
func (v *evictor) evictForRepack(h *history, size int) bool {
	from := v.store.payloads
	shortfall := from.Shortfall(size) + slab.PageSize
	largeSize := max(size, slab.PageSize+1) // so that only whole pages count as room
	v.reset()
	for block := range h.payloads.sets() {
		if bytes := packedBytes(from, block, h.payloadOf); bytes <= maxSparse {
			for id := range block.All() {
				v.dropReference(from, id, largeSize) // history's own
			}
			shortfall += bytes // for the copies
		}
	}
	gained := v.chooseVictims(from, largeSize, shortfall, false)
	if gained < shortfall {
		return false
	}
	return v.evictVictims(from, largeSize)
}

func (v *evictor) reset() {
	v.payloads.reset()
	v.envelopes.reset()
}

func (v *evictor) dryRunOf(pool *slab.Pool) *dryRun {
	if pool == v.store.payloads {
		return &v.payloads
	}
	return &v.envelopes
}

// chooseVictims is the dry run. It walks the lanes of all Rings together, oldest sample first, until the
// victims would gain shortfall bytes for a loan of a size. It returns what they would gain.
func (v *evictor) chooseVictims(from *slab.Pool, size, shortfall int, spareNewest bool) (gained int) {
	v.cursors = v.cursors[:0]
	for _, l := range v.links.all {
		if l.kind != link.Ring || !l.mayStillRead() {
			continue
		}
		for _, ln := range l.lanes {
			c := ringCursor{lane: ln, unread: ln.out.Len()}
			c.load(spareNewest)
			v.cursors = append(v.cursors, c)
		}
	}
	for gained < shortfall {
		var oldest ringCursor
		for _, c := range v.cursors {
			if c.valid && (!oldest.valid || c.sequence < oldest.sequence) {
				oldest = c
			}
		}
		if !oldest.valid {
			break
		}
		for i := range v.cursors {
			if c := &v.cursors[i]; c.valid && c.id == oldest.id {
				gained += v.dropReference(from, c.id, size)
				c.victims++
				c.load(spareNewest)
			}
		}
	}
	return gained
}

// dropReference counts one reference to a payload as dropped, and returns what that gains in a pool for a loan of a size.
func (v *evictor) dropReference(from *slab.Pool, id slab.ID, size int) int {
	if last := v.payloads.drop(v.store.payloads, id); !last {
		return 0
	}
	if from == v.store.payloads {
		return v.payloads.free(from, id, size)
	}
	v.payloads.freed.add(id.Set())
	envelope, ok := v.envelopeOf(id)
	if !ok {
		return 0
	}
	if last := v.envelopes.drop(from, envelope); !last { // a batch shares one
		return 0
	}
	return v.envelopes.free(from, envelope, size)
}

func (v *evictor) envelopeOf(id slab.ID) (envelope slab.ID, ok bool) {
	if s := v.store.metaOf(id); s != nil && s.envelope.Valid() {
		return s.envelope.ID(), true
	}
	return 0, false
}

// evictVictims evicts what the dry run has chosen, and reports whether that was anything.
func (v *evictor) evictVictims(from *slab.Pool, size int) (evicted bool) {
	// A ring evicts in order, so each lane loses all up to its last victim that
	// helps. Those are found before any eviction changes the pool.
	for i := range v.cursors {
		for c := &v.cursors[i]; c.victims > 0; c.victims-- {
			e, run := c.lane.out.EntryAt(c.victims - 1)
			if v.helps(from, run.BufferID(e), size) {
				break
			}
		}
	}
	for _, c := range v.cursors {
		if c.victims == 0 {
			continue
		}
		evicted = true
		if fault.Enabled {
			fault.At("evict/chosen")
		}
		v.links.evictAllBut(c.lane, c.unread-c.victims)
		if fault.Enabled {
			fault.At("evict/taken-back")
		}
		c.lane.signalEviction()
	}
	return evicted
}

// helps reports whether evicting a sample is part of the room that the dry run has gained.
func (v *evictor) helps(from *slab.Pool, id slab.ID, size int) bool {
	if !v.payloads.freed.hasAll(id.Set()) {
		return false
	}
	if from == v.store.payloads {
		return v.payloads.roomGained(from, id.Block(), size) > 0
	}
	envelope, ok := v.envelopeOf(id)
	return ok && v.envelopes.freed.hasAll(envelope.Set()) && v.envelopes.roomGained(from, envelope.Block(), size) > 0
}
