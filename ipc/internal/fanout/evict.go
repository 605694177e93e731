package fanout

import (
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// evictor frees memory by taking unread samples back from rings.
type evictor struct {
	store   *store
	links   *Links
	cursors []cursor
	met     []uint32  // by ID: how many references the walk has met
	marked  []pool.ID // where that is not zero
}

// cursor walks the unread samples of one ring lane.
type cursor struct {
	lane         *Lane
	next, unread int
	live         bool // there is a sample at next
	id           pool.ID
	sequence     uint64
}

// evict drops unread ring samples to make room for size bytes in from, and
// reports whether it is worth trying again. It drops nothing if even all that
// it could free would be too little, and a lane's newest sample only last.
func (v *evictor) evict(from *pool.Pool, size int) bool {
	short := max(from.Footprint(size)-(from.Size()-from.InUse()), 1) // else the free space is in pieces
	if gained := v.chooseVictims(from, short, true); gained < short {
		if v.chooseVictims(from, short, false) < short {
			return false
		}
		if gained > 0 {
			v.chooseVictims(from, short, true)
		}
	}
	for _, c := range v.cursors {
		// Whatever is ahead of a victim has to go with it.
		for ; c.next > 0; c.next-- {
			if e, run := c.lane.out.At(c.next - 1); v.isVictim(run.ID(e)) {
				break
			}
		}
		if c.next == 0 {
			continue
		}
		if fault.Enabled {
			fault.At("evict/chosen")
		}
		v.links.takeBackEvicted(c.lane, c.lane.out.Ring.Keep(c.unread-c.next))
		if fault.Enabled {
			fault.At("evict/taken-back")
		}
		c.lane.signalEviction()
	}
	return true
}

// chooseVictims walks all ring lanes together, oldest first, until the victims
// add up to short bytes, and returns what they do add up to.
func (v *evictor) chooseVictims(from *pool.Pool, short int, spareNewest bool) (gained int) {
	for _, id := range v.marked {
		v.met[id] = 0
	}
	v.cursors, v.marked = v.cursors[:0], v.marked[:0]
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
				v.meet(c.id)
				c.next++
				c.load(spareNewest)
			}
		}
		if v.isVictim(oldest.id) {
			gained += v.gain(from, oldest.id)
		}
	}
	return gained
}

func (c *cursor) load(spareNewest bool) {
	c.live = c.next < c.unread-1 || c.next < c.unread && !spareNewest
	if c.live {
		e, run := c.lane.out.At(c.next)
		c.id, c.sequence = run.ID(e), run.Sequence+e.Index()
		c.live = c.lane.link.owes.hasAll(c.id.Set())
	}
}

func (v *evictor) meet(id pool.ID) {
	if short := int(id) + 1 - len(v.met); short > 0 {
		v.met = append(v.met, make([]uint32, short)...)
	}
	v.met[id]++
	v.marked = append(v.marked, id)
}

// isVictim reports whether the walk met every reference to a sample, so that evicting it frees it.
func (v *evictor) isVictim(id pool.ID) bool {
	return int(id) < len(v.met) && v.met[id] > 0 && int(v.met[id]) >= v.store.payloads.References(id)
}

func (v *evictor) gain(from *pool.Pool, id pool.ID) int {
	if from == v.store.payloads {
		return from.Bytes(id.Set())
	}
	if s := v.store.sample(id); s != nil && s.envelope.Valid() {
		return (s.envelope.Footprint()-1)/from.References(s.envelope.ID()) + 1 // a batch shares one
	}
	return 0
}
