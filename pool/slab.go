package pool

const (
	// Align is the alignment of every buffer, and the least that one occupies.
	Align = 64
	// PageSize is the unit in which a pool is carved, and the alignment of
	// buffers that are at least as large.
	PageSize = 4096

	maxSlabbed     = PageSize / 2
	buffersPerSlab = PageSize / Align // at most: one bit each
)

// classSize maps a size in units of Align to the largest that fits as many
// times in a page.
var classSize = func() (sizes [maxSlabbed/Align + 1]int) {
	for units := range sizes {
		perPage := buffersPerSlab / max(units, 1)
		sizes[units] = buffersPerSlab / perPage * Align
	}
	return sizes
}()

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// slab is a row of equal buffers.
type slab struct {
	free, all  uint64 // a bit for each buffer
	offset     int
	class      *class
	prev, next *slab
}

// class lists the slabs of one buffer size that have room.
type class struct {
	first *slab
	size  int
}

func (c *class) add(s *slab) {
	s.prev, s.next = nil, c.first
	if c.first != nil {
		c.first.prev = s
	}
	c.first = s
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

func (p *Pool) addSlab(c *class, offset, buffers int) {
	s := p.spareSlabs
	if s == nil {
		s = new(slab)
	} else {
		p.spareSlabs = s.next
	}
	all := ^uint64(0) >> (buffersPerSlab - buffers)
	*s = slab{free: all, all: all, offset: offset, class: c}
	c.add(s)
}

func (p *Pool) dropSlab(s *slab) {
	s.class.remove(s)
	p.pages.give(run{int32(s.offset / PageSize), 1})
	s.next, p.spareSlabs = p.spareSlabs, s
}
