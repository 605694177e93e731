package fanout

import (
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// cursor walks the unread samples of one ring lane.
type cursor struct {
	lane         *Lane
	next, unread int
	at           pool.Buffers // the sample at next, or none past the end
	sequence     uint64
}

// evict drops unread ring samples to make room for size bytes in from, and
// reports whether it is worth trying again. It drops nothing if even all that
// it could free would be too little, and a lane's newest sample only last.
func (f *Fanout) evict(from *pool.Pool, size int) bool {
	short := max(from.Footprint(size)-(from.Size()-from.InUse()), 1) // else the free space is in pieces
	if gained := f.chooseVictims(from, short, true); gained < short {
		if f.chooseVictims(from, short, false) < short {
			return false
		}
		if gained > 0 {
			f.chooseVictims(from, short, true)
		}
	}
	for _, c := range f.cursors {
		// Whatever is ahead of a victim has to go with it.
		for c.next > 0 && !f.isVictim(f.owed(c.lane.link, c.lane.out.Ring.At(c.next-1).Token, 1)) {
			c.next--
		}
		if c.next > 0 {
			if fault.Enabled {
				fault.At("evict/chosen")
			}
			c.lane.out.Ring.Keep(c.unread - c.next)
			if fault.Enabled {
				fault.At("evict/taken-back")
			}
			c.lane.link.sender.Signal()
			f.checkLane(c.lane)
		}
	}
	return true
}

// chooseVictims walks all ring lanes together, oldest first, until the victims
// add up to short bytes, and returns what they do add up to.
func (f *Fanout) chooseVictims(from *pool.Pool, short int, spareNewest bool) (gained int) {
	f.pass++
	f.cursors = f.cursors[:0]
	for _, l := range f.links {
		if l.kind != link.Ring || l.cut {
			continue
		}
		for _, ln := range l.lanes {
			c := cursor{lane: ln, unread: ln.out.Len()}
			f.load(&c, spareNewest)
			f.cursors = append(f.cursors, c)
		}
	}
	for gained < short {
		var oldest cursor
		for _, c := range f.cursors {
			if c.at.Count() != 0 && (oldest.lane == nil || c.sequence < oldest.sequence) {
				oldest = c
			}
		}
		if oldest.lane == nil {
			break
		}
		n := f.note(oldest.at.ID())
		if n.seenIn != f.pass {
			n.seenIn, n.seen = f.pass, 0
		}
		for i := range f.cursors {
			if c := &f.cursors[i]; c.at == oldest.at {
				n.seen++
				c.next++
				f.load(c, spareNewest)
			}
		}
		switch {
		case !f.isVictim(oldest.at):
		case from == f.payloads:
			gained += oldest.at.Footprint()
		case n.Envelope.Count() != 0:
			gained += (n.Envelope.Footprint()-1)/n.Envelope.References() + 1 // a batch shares one
		}
	}
	return gained
}

func (f *Fanout) load(c *cursor, spareNewest bool) {
	c.at = pool.Buffers{}
	if c.next < c.unread-1 || c.next < c.unread && !spareNewest {
		d := c.lane.out.Ring.At(c.next)
		c.at, c.sequence = f.owed(c.lane.link, d.Token, 1), d.Sequence
	}
}

// isVictim reports whether the walk met every reference to a sample, so that
// evicting it frees it.
func (f *Fanout) isVictim(b pool.Buffers) bool {
	return b.Count() != 0 && f.note(b.ID()).seenIn == f.pass && f.note(b.ID()).seen >= b.References()
}
