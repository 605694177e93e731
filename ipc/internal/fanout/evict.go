package fanout

import (
	"math"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// evictor frees memory by taking unread samples back from rings.
type evictor struct {
	store   *store
	links   *Links
	cursors []cursor

	// What evicting all that the walk has met would free.
	payloads, envelopes prospect
}

// prospect counts the references that a walk meets to one pool's buffers.
type prospect struct {
	met    []uint32  // by ID
	marked []slab.ID // where that is not zero
	freed  bitmap    // the buffers of which it has met all
}

func (p *prospect) reset() {
	for _, id := range p.marked {
		p.met[id] = 0
		p.freed.remove(id.Set())
	}
	p.marked = p.marked[:0]
}

// meet counts a reference, and reports whether it is the buffer's last.
func (p *prospect) meet(in *slab.Pool, id slab.ID) bool {
	if short := int(id) + 1 - len(p.met); short > 0 {
		p.met = append(p.met, make([]uint32, short)...)
	}
	p.met[id]++
	p.marked = append(p.marked, id)
	return int(p.met[id]) == in.References(id)
}

// gain returns what the buffers that are freed in a block would do for a loan of a size.
func (p *prospect) gain(in *slab.Pool, block uint32, size int) int {
	return in.RoomGained(p.freed.within(slab.Set{Block: block, Units: ^uint64(0)}), size)
}

// free adds a buffer, and returns how much that adds to the gain.
func (p *prospect) free(in *slab.Pool, id slab.ID, size int) int {
	before := p.gain(in, id.Block(), size)
	p.freed.add(id.Set())
	return p.gain(in, id.Block(), size) - before
}

// cursor walks the unread samples of one ring lane.
type cursor struct {
	lane         *Lane
	next, unread int
	live         bool // there is a sample at next
	id           slab.ID
	sequence     uint64
}

// evict drops unread ring samples to make room for size bytes in from, and
// reports whether it is worth trying again. It drops nothing if even all that
// it could free would be too little, and a lane's newest sample only last.
func (v *evictor) evict(from *slab.Pool, size int) bool {
	from.CloseHole()
	if size > slab.PageSize && from.BudgetAllows(size) { // the budget has room, and the arena cannot grow
		v.reset()
		v.chooseVictims(from, size, math.MaxInt, false)
		if !from.WouldHaveGap(v.prospectOf(from).freed.sets(), size) {
			return false
		}
	}
	for _, spareNewest := range []bool{true, false} {
		v.reset()
		if short := from.Shortfall(size); v.chooseVictims(from, size, short, spareNewest) >= short {
			return v.takeBack(from, size)
		}
	}
	return false
}

// evictSparse is evict for the pages that history could then empty.
func (v *evictor) evictSparse(h *history, size int) bool {
	from := v.store.payloads
	short, wholePages := from.Shortfall(size)+slab.PageSize, max(size, slab.PageSize+1)
	v.reset()
	for block := range h.buffers.sets() {
		if bytes := packedBytes(from, block, h.payloadOf); bytes <= maxSparse {
			for id := range block.All() {
				v.meet(from, id, wholePages)
			}
			short += bytes
		}
	}
	return v.chooseVictims(from, wholePages, short, false) >= short && v.takeBack(from, wholePages)
}

func (v *evictor) reset() {
	v.payloads.reset()
	v.envelopes.reset()
}

func (v *evictor) prospectOf(in *slab.Pool) *prospect {
	if in == v.store.payloads {
		return &v.payloads
	}
	return &v.envelopes
}

// takeBack evicts the victims that have been chosen, and reports whether there were any.
func (v *evictor) takeBack(from *slab.Pool, size int) bool {
	for i := range v.cursors { // before any eviction changes the pool
		// Whatever is ahead of a victim has to go with it.
		for c := &v.cursors[i]; c.next > 0; c.next-- {
			if e, run := c.lane.out.EntryAt(c.next - 1); v.helps(from, run.BufferID(e), size) {
				break
			}
		}
	}
	evicted := false
	for _, c := range v.cursors {
		if c.next == 0 {
			continue
		}
		evicted = true
		if fault.Enabled {
			fault.At("evict/chosen")
		}
		v.links.takeBackEvicted(c.lane, c.lane.out.Ring.Keep(c.unread-c.next))
		if fault.Enabled {
			fault.At("evict/taken-back")
		}
		c.lane.signalEviction()
	}
	return evicted
}

// chooseVictims walks all ring lanes together, oldest first, until the victims
// add up to short bytes, and returns what they do add up to.
func (v *evictor) chooseVictims(from *slab.Pool, size, short int, spareNewest bool) (gained int) {
	v.cursors = v.cursors[:0]
	for _, l := range v.links.all {
		if l.kind != link.Ring || l.cut || l.abandoned {
			continue
		}
		for _, ln := range l.lanes {
			c := cursor{lane: ln, unread: ln.out.Len()}
			c.load(spareNewest)
			v.cursors = append(v.cursors, c)
		}
	}
	for gained < short {
		var oldest cursor
		for _, c := range v.cursors {
			if c.live && (!oldest.live || c.sequence < oldest.sequence) {
				oldest = c
			}
		}
		if !oldest.live {
			break
		}
		for i := range v.cursors {
			if c := &v.cursors[i]; c.live && c.id == oldest.id {
				gained += v.meet(from, c.id, size)
				c.next++
				c.load(spareNewest)
			}
		}
	}
	return gained
}

func (c *cursor) load(spareNewest bool) {
	c.live = c.next < c.unread-1 || c.next < c.unread && !spareNewest
	if c.live {
		e, run := c.lane.out.EntryAt(c.next)
		c.id, c.sequence = run.BufferID(e), run.Sequence+e.Index()
		c.live = c.lane.link.owes.hasAll(c.id.Set())
	}
}

// meet counts a lane's reference to a sample, and returns what that adds to the gain in from.
func (v *evictor) meet(from *slab.Pool, id slab.ID, size int) int {
	switch {
	case !v.payloads.meet(v.store.payloads, id):
		return 0
	case from == v.store.payloads:
		return v.payloads.free(from, id, size)
	}
	v.payloads.freed.add(id.Set())
	if envelope, has := v.envelopeOf(id); has && v.envelopes.meet(from, envelope) { // a batch shares one
		return v.envelopes.free(from, envelope, size)
	}
	return 0
}

func (v *evictor) envelopeOf(id slab.ID) (envelope slab.ID, has bool) {
	if s := v.store.sample(id); s != nil && s.envelope.Valid() {
		return s.envelope.ID(), true
	}
	return 0, false
}

// helps reports whether evicting a sample is part of the gain.
func (v *evictor) helps(from *slab.Pool, id slab.ID, size int) bool {
	if !v.payloads.freed.hasAll(id.Set()) {
		return false
	}
	if from == v.store.payloads {
		return v.payloads.gain(from, id.Block(), size) > 0
	}
	envelope, has := v.envelopeOf(id)
	return has && v.envelopes.freed.hasAll(envelope.Set()) && v.envelopes.gain(from, envelope.Block(), size) > 0
}
