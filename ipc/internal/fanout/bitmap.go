package fanout

import (
	"iter"
	"math/bits"

	"github.com/samepage-ipc/samepage/internal/slab"
)

// bitmap is a set of one pool's buffers, with a word for each block.
type bitmap []uint64

func (b *bitmap) add(s slab.Set) {
	for int(s.Block) >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[s.Block] |= s.Units
}

func (b bitmap) remove(s slab.Set) {
	if int(s.Block) < len(b) {
		b[s.Block] &^= s.Units
	}
}

// intersect returns those of some buffers that the bitmap has.
func (b bitmap) intersect(s slab.Set) slab.Set {
	if int(s.Block) >= len(b) {
		return slab.Set{}
	}
	s.Units &= b[s.Block]
	return s
}

// hasAll reports whether the bitmap has each of some buffers. It is false for the empty set, which
// no honest subscriber returns.
func (b bitmap) hasAll(s slab.Set) bool { return s.Units != 0 && b.intersect(s) == s }

// sets yields the buffers, block by block.
func (b bitmap) sets() iter.Seq[slab.Set] {
	return func(yield func(slab.Set) bool) {
		for block, units := range b {
			if units != 0 && !yield(slab.Set{Block: uint32(block), Units: units}) {
				return
			}
		}
	}
}

// countCommon returns how many buffers two bitmaps both have.
func (b bitmap) countCommon(other bitmap) (n int) {
	for i := range min(len(b), len(other)) {
		n += bits.OnesCount64(b[i] & other[i])
	}
	return n
}
