package slab

import "math/bits"

// bins lists the blocks that have room, by their longest hole.
type bins struct {
	first  [BlockUnits + 1]*block
	filled uint64 // bit n-1 is set while first[n] has a block
	roomy  int    // the number of blocks with a hole of at least roomyUnits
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
	b.prev = nil
	b.next = s.first[b.longest]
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

// takeRoomiest removes the block with the longest hole, or returns nil if that has too few units.
func (s *bins) takeRoomiest(units int) *block {
	longest := bits.Len64(s.filled)
	if longest < units {
		return nil
	}
	b := s.first[longest]
	s.remove(b)
	return b
}
