package pool

import (
	"cmp"
	"math/bits"
	"slices"
)

// SizeClass is a pool's slabs of one size of buffer.
type SizeClass struct {
	Size    int // the footprint of each buffer
	Slabs   int
	Buffers int
	InUse   int // buffers that are loaned or shared
}

// Classes returns the slabs that the pool has carved, smallest buffers first.
// It looks at every slab.
func (p *Pool) Classes() (classes []SizeClass) {
	count := func(s *slab) {
		i, found := slices.BinarySearchFunc(classes, s.stride, func(c SizeClass, size int) int { return cmp.Compare(c.Size, size) })
		if !found {
			classes = slices.Insert(classes, i, SizeClass{Size: s.stride})
		}
		classes[i].Slabs++
		classes[i].Buffers += bits.OnesCount64(s.all)
		classes[i].InUse += bits.OnesCount64(s.all &^ s.free)
	}
	for _, s := range p.slabs {
		if s.free != s.all {
			count(s)
		}
	}
	// Only the large class keeps the pages of its empty slabs.
	for s := p.large.first; s != nil; s = s.next {
		if s.free == s.all {
			count(s)
		}
	}
	return classes
}
