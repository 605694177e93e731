package slab

import "math/bits"

const (
	// Align is the alignment of every buffer, and the least that one occupies.
	Align = 64
	// PageSize is the unit in which a pool is carved, and the alignment of
	// buffers that are at least as large.
	PageSize = 4096
	// BlockUnits is the most units in a block, and so the most buffers in a [Set].
	BlockUnits = PageSize / Align

	unitShift = 6 // the logarithm of both Align and BlockUnits
)

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// WholePages rounds a number of bytes up to a multiple of [PageSize].
func WholePages(bytes int) int { return (bytes + PageSize - 1) &^ (PageSize - 1) }

// lowBits returns a mask of n bits, for n from 1 to 64.
func lowBits(n int) uint64 { return ^uint64(0) >> (uint(-n) % 64) }

// block is up to 64 adjacent units of equal size, of which each buffer takes one or more.
// Each of its masks has a bit for each unit.
type block struct {
	all, free uint64
	starts    uint64 // the first unit of each buffer, which also stands for its first reference
	// extra counts each buffer's further references in binary, with a mask for each digit.
	extra []uint64

	offset, stride int // where the block starts in the pool's memory, and the bytes in a unit
	first          ID  // of the first unit
	pool           *Pool

	longest    int // the units of its longest hole while the block is in a bin, and else zero
	prev, next *block
}

// pageBytes returns the bytes of the pages that a block takes from an arena.
func (b *block) pageBytes() int { return max(b.stride, PageSize) }

// unitsOf returns all the units of the buffers with those starts. A buffer ends before a start, a free
// unit or holeStart. Adding its start to its units other than the last carries through to that last.
func (b *block) unitsOf(starts, holeStart uint64) uint64 {
	inner := ^((holeStart | b.starts | b.free | ^b.all) >> 1) &^ (1 << 63)
	return (inner + starts) ^ inner
}

// retain adds one to the counts of the buffers with those starts, all at once, as an adder would.
func (b *block) retain(starts uint64) {
	carry := starts
	for i := 0; carry != 0; i++ {
		if i == len(b.extra) {
			b.extra = append(b.extra, 0)
		}
		b.extra[i] ^= carry
		carry &^= b.extra[i]
	}
}

// release takes one from the counts of the buffers with those starts. It returns those
// that had only one reference, for the caller to free.
func (b *block) release(starts uint64) (last uint64) {
	last = starts
	for _, digit := range b.extra {
		last &^= digit
	}
	borrow := starts &^ last
	for i := 0; borrow != 0; i++ {
		b.extra[i] ^= borrow
		borrow &= b.extra[i]
	}
	return last
}

// lowestHole returns the start and length of the first stretch of set bits, which must exist.
func lowestHole(free uint64) (start, units int) {
	start = bits.TrailingZeros64(free)
	return start, bits.TrailingZeros64(^(free >> start))
}

// withoutLowestHole clears the first stretch of set bits.
func withoutLowestHole(free uint64) uint64 { return free & (free + free&-free) }

func longestHole(free uint64) (longest int) {
	for ; free != 0; free = withoutLowestHole(free) {
		_, units := lowestHole(free)
		longest = max(longest, units)
	}
	return longest
}

// blockTable numbers a pool's blocks, and keeps the empty ones for reuse.
type blockTable struct {
	byNumber []*block
	unused   *block // a list, through next
}

// add returns an empty block for some memory.
func (t *blockTable) add(p *Pool, offset, stride, units int) *block {
	b := t.unused
	if b != nil {
		t.unused = b.next
	} else {
		b = &block{pool: p, first: ID(len(t.byNumber) * BlockUnits)}
		t.byNumber = append(t.byNumber, b)
	}
	b.all = lowBits(units)
	b.free = b.all
	b.offset = offset
	b.stride = stride
	return b
}

// recycle keeps a block that has given up its memory, for add to return.
func (t *blockTable) recycle(b *block) {
	b.next = t.unused
	t.unused = b
}

// of returns the block of some buffers. It panics if any of them has no reference.
func (t *blockTable) of(s Set) *block {
	b := t.byNumber[s.Block]
	if s.Units&^b.starts != 0 {
		panic("pool: use of a Buffer after its last Release")
	}
	return b
}
