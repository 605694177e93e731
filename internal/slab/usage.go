package slab

import (
	"cmp"
	"math/bits"
	"slices"
)

// Size returns the most bytes that the pool's buffers can take, which is its budget.
func (p *Pool) Size() int { return p.pages.limit }

// InUse returns the bytes that loans and shared buffers occupy.
func (p *Pool) InUse() int { return p.taken - p.hole.bytes() }

// Idle returns the bytes that lie free between buffers, where only small loans fit.
func (p *Pool) Idle() int { return max(p.pages.used-p.InUse(), 0) }

// Footprint returns the bytes that a loan of a valid size occupies.
func (p *Pool) Footprint(size int) int {
	switch {
	case p.fixed:
		return p.blocks.byNumber[0].stride
	case size <= PageSize:
		return int(p.Units(max(size, 1))) * Align
	}
	return WholePages(size)
}

// SizeClass is a pool's buffers of one footprint.
type SizeClass struct {
	Size    int // the footprint
	Slabs   int // blocks that have such a buffer
	Buffers int // that those blocks could hold
	InUse   int // buffers that are loaned or shared
}

// Classes describes the buffers that are in use, smallest first. It looks at every one.
func (p *Pool) Classes() (classes []SizeClass) {
	bySize := func(c SizeClass, size int) int { return cmp.Compare(c.Size, size) }
	for _, b := range p.blocks.byNumber {
		var counted uint64 // a bit for each length in units
		for starts := b.starts; starts != 0; starts &= starts - 1 {
			units := bits.OnesCount64(p.unitsOf(b, starts&-starts))
			i, found := slices.BinarySearchFunc(classes, units*b.stride, bySize)
			if !found {
				classes = slices.Insert(classes, i, SizeClass{Size: units * b.stride})
			}
			classes[i].InUse++
			if counted&(1<<(units-1)) == 0 {
				counted |= 1 << (units - 1)
				classes[i].Slabs++
				classes[i].Buffers += bits.OnesCount64(b.all) / units
			}
		}
	}
	return classes
}
