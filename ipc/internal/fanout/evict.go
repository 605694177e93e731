package fanout

import (
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
	"github.com/samepage-ipc/samepage/pool"
)

// cursor walks the unread samples of one ring lane.
type cursor struct {
	lane         *Lane
	next, unread int
	at           *pool.Buffer // the sample at next, or nil past the end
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
		for c.next > 0 && !f.isVictim(c.lane.link.buffer(c.lane.out.At(c.next-1).Token)) {
			c.next--
		}
		if c.next > 0 {
			c.lane.out.Ring.Keep(c.unread - c.next)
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
		if l.kind != lane.Ring || l.cut {
			continue
		}
		for _, ln := range l.lanes {
			c := cursor{lane: ln, unread: ln.out.Len()}
			c.load(spareNewest)
			f.cursors = append(f.cursors, c)
		}
	}
	for gained < short {
		var oldest *pool.Buffer
		for _, c := range f.cursors {
			if c.at != nil && (oldest == nil || f.samples[c.at.ID()].sequence < f.samples[oldest.ID()].sequence) {
				oldest = c.at
			}
		}
		if oldest == nil {
			break
		}
		s := &f.samples[oldest.ID()]
		if s.seenIn != f.pass {
			s.seenIn, s.seen = f.pass, 0
		}
		for i := range f.cursors {
			if c := &f.cursors[i]; c.at == oldest {
				s.seen++
				c.next++
				c.load(spareNewest)
			}
		}
		switch {
		case !f.isVictim(oldest):
		case from == f.payloads:
			gained += oldest.Footprint()
		case s.envelope != nil:
			gained += (s.envelope.Footprint()-1)/s.envelope.References() + 1 // a batch shares one
		}
	}
	return gained
}

func (c *cursor) load(spareNewest bool) {
	c.at = nil
	if c.next < c.unread-1 || c.next < c.unread && !spareNewest {
		c.at = c.lane.link.buffer(c.lane.out.At(c.next).Token)
	}
}

// isVictim reports whether the walk met every reference to a sample, so that
// evicting it frees it.
func (f *Fanout) isVictim(b *pool.Buffer) bool {
	return b != nil && f.samples[b.ID()].seenIn == f.pass && f.samples[b.ID()].seen >= b.References()
}
