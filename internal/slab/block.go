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
)

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// lowBits returns a mask of n bits, for n from 1 to 64.
func lowBits(n int) uint64 { return ^uint64(0) >> (uint(-n) % 64) }

// block is a row of equal units, of which each buffer takes one or more. Each mask
// has a bit for each unit.
type block struct {
	all, free uint64
	starts    uint64 // the first unit of each buffer, which has a reference
	// extra counts the references beyond that one in binary, a mask for each digit.
	extra []uint64

	offset, stride int
	first          ID
	pool           *Pool

	longest    int // hole, while the block is in a bin; else zero
	prev, next *block
}

// unitsOf returns all the units of the buffers with those starts, given where else
// buffers stop. Adding a buffer's start to its inner units carries through to its last.
func (b *block) unitsOf(starts, stops uint64) uint64 {
	inner := ^((stops | b.starts | b.free | ^b.all) >> 1) &^ (1 << 63)
	return (inner + starts) ^ inner
}

// retain counts up the references of some buffers.
func (b *block) retain(carry uint64) {
	for i := 0; carry != 0; i++ {
		if i == len(b.extra) {
			b.extra = append(b.extra, 0)
		}
		b.extra[i] ^= carry
		carry &^= b.extra[i]
	}
}

// release counts down the references of some buffers, and returns those that had only one.
func (b *block) release(starts uint64) (last uint64) {
	last = starts
	for _, digit := range b.extra {
		last &^= digit
	}
	for i, borrow := 0, starts&^last; borrow != 0; i++ {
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

// withoutLowestHole clears that stretch.
func withoutLowestHole(free uint64) uint64 { return free & (free + free&-free) }

func longestHole(free uint64) (longest int) {
	for ; free != 0; free = withoutLowestHole(free) {
		_, units := lowestHole(free)
		longest = max(longest, units)
	}
	return longest
}

// bins lists the blocks that have room, by their longest hole.
type bins struct {
	first  [BlockUnits + 1]*block
	filled uint64 // a bit for each list that has a block, from 1
	roomy  int    // blocks with a hole of at least roomyUnits
}

const roomyUnits = BlockUnits / 4

func (s *bins) add(b *block) {
	b.longest = longestHole(b.free)
	if b.longest == 0 {
		return
	}
	if b.longest >= roomyUnits {
		s.roomy++
	}
	b.prev, b.next = nil, s.first[b.longest]
	if b.next != nil {
		b.next.prev = b
	}
	s.first[b.longest] = b
	s.filled |= 1 << (b.longest - 1)
}

func (s *bins) remove(b *block) {
	if b.longest == 0 {
		return
	}
	if b.longest >= roomyUnits {
		s.roomy--
	}
	if b.next != nil {
		b.next.prev = b.prev
	}
	if b.prev != nil {
		b.prev.next = b.next
	} else {
		s.first[b.longest] = b.next
	}
	if s.first[b.longest] == nil {
		s.filled &^= 1 << (b.longest - 1)
	}
	b.longest = 0
}

// takeTightest removes the block whose longest hole is the shortest that has enough units, or returns nil.
func (s *bins) takeTightest(units int) *block {
	enough := s.filled >> (units - 1)
	if enough == 0 {
		return nil
	}
	b := s.first[units+bits.TrailingZeros64(enough)]
	s.remove(b)
	return b
}

// take removes the block with the longest hole, or returns nil if that has too few units.
func (s *bins) take(units int) *block {
	longest := bits.Len64(s.filled)
	if longest < units {
		return nil
	}
	b := s.first[longest]
	s.remove(b)
	return b
}
