package pool

import "math/bits"

const (
	// Align is the alignment of every buffer, and the least that one occupies.
	Align = 64
	// PageSize is the unit in which a pool is carved, and the alignment of
	// buffers that are at least as large.
	PageSize = 4096
	// MaxRow is the most buffers in a slab, and so in one [Buffers].
	MaxRow = PageSize / Align

	maxSmall = PageSize / 2
)

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// slab is a row of equal buffers. A large buffer is a row of one. Each mask has
// a bit for each buffer, so that a whole row changes hands at once.
type slab struct {
	free, all uint64
	shared    uint64 // have a reference
	// extra counts the references beyond that one in binary, a mask for each digit.
	extra      []uint64
	cells      []cell
	memory     []byte
	offset     int
	stride     int
	id         ID // of its first buffer
	pool       *Pool
	class      *class
	prev, next *slab
}

// cell is the state of one buffer's loan.
type cell struct {
	generation uint64
	data       []byte
	slab       *slab
	index      int
}

func (s *slab) lend(index, size int) Loan {
	c := &s.cells[index]
	c.data = s.memory[index*s.stride:][:size:size]
	return Loan{c, c.generation}
}

// class lists the slabs that have room for sizes from least to most.
type class struct {
	first       *slab
	least, most int
	stride      int
}

func (c *class) serves(size int) bool { return c.least <= size && size <= c.most }

func (c *class) add(s *slab) {
	s.prev, s.next = nil, c.first
	if c.first != nil {
		c.first.prev = s
	}
	c.first = s
}

// keep puts an empty slab last, unless enough are kept. A stream then goes round
// the same few buffers in the same order, which its readers can anticipate.
func (c *class) keep(s *slab) bool {
	const enough, enoughBytes = 3, 64 << 10
	end, kept := &c.first, 0
	for s.prev, s.next = nil, nil; *end != nil; kept++ {
		s.prev, end = *end, &(*end).next
	}
	if kept >= enough && kept*c.stride >= enoughBytes {
		return false
	}
	*end = s
	return true
}

func (c *class) remove(s *slab) {
	if s.prev != nil {
		s.prev.next = s.next
	} else {
		c.first = s.next
	}
	if s.next != nil {
		s.next.prev = s.prev
	}
}

// spares returns the unused records for slabs of so many buffers. Records keep
// their cells, because stale loans point at them.
func (p *Pool) spares(buffers int) **slab { return &p.spareSlabs[bits.Len(uint(buffers-1))] }

func (p *Pool) addSlab(c *class, offset, buffers int) {
	spares := p.spares(buffers)
	s := *spares
	if s != nil {
		*spares = s.next
	} else {
		s = &slab{pool: p, id: ID(len(p.slabs) * MaxRow)}
		s.cells = make([]cell, 1<<bits.Len(uint(buffers-1)))
		for i := range s.cells {
			s.cells[i] = cell{slab: s, index: i}
		}
		p.slabs = append(p.slabs, s)
	}
	s.all = ^uint64(0) >> (MaxRow - buffers)
	s.free, s.class, s.offset, s.stride = s.all, c, offset, c.stride
	s.memory = p.mem[offset:][:buffers*c.stride]
	c.add(s)
}

// dropSlab gives back the pages of an empty slab that is in no list.
func (p *Pool) dropSlab(s *slab) {
	p.pages.give(extent{int32(s.offset / PageSize), int32(roundUp(len(s.memory), PageSize) / PageSize)})
	spares := p.spares(len(s.cells))
	s.next, *spares = *spares, s
}

func (p *Pool) free(s *slab, mask uint64, n int) {
	p.inUse -= n * s.stride
	s.shared &^= mask
	c, listed := s.class, s.free != 0
	s.free |= mask
	switch {
	case s.free != s.all || p.fixed:
		if !listed {
			c.add(s)
		}
	case c == &p.large && s.stride == c.stride && c.keep(s):
	default:
		if listed {
			c.remove(s)
		}
		p.dropSlab(s)
	}
}
