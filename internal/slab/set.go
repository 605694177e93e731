package slab

import (
	"iter"
	"math/bits"
)

// ID names a buffer while it has references, by its block and its first unit there.
type ID uint32

// Block returns the block's number, which stays below the peak number of blocks in use.
func (id ID) Block() uint32 { return uint32(id / BlockUnits) }

// Unit returns the buffer's first unit in its block.
func (id ID) Unit() uint32 { return uint32(id % BlockUnits) }

func (id ID) bit() uint64 { return 1 << (id % BlockUnits) }

// Set returns the set of just this buffer.
func (id ID) Set() Set { return Set{id.Block(), id.bit()} }

// Set is some buffers of one block.
type Set struct {
	Block uint32
	Units uint64 // a bit for the first unit of each
}

// Len returns the number of buffers.
func (s Set) Len() int { return bits.OnesCount64(s.Units) }

// First returns the lowest buffer. The set must not be empty.
func (s Set) First() ID { return ID(s.Block*BlockUnits) + ID(bits.TrailingZeros64(s.Units)) }

// All yields the buffers in order of address.
func (s Set) All() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for rest := s; rest.Units != 0; rest.Units &= rest.Units - 1 {
			if !yield(rest.First()) {
				return
			}
		}
	}
}

// unitsOf returns all the units that a block's buffers with those first units occupy.
func (p *Pool) unitsOf(b *block, starts uint64) uint64 {
	var holeStart uint64
	if b == p.hole.block {
		holeStart = 1 << (p.hole.next % BlockUnits) // past the last unit this is the first, which ends no buffer
	}
	return b.unitsOf(starts, holeStart)
}

// Retain adds a reference to each of some buffers. It panics if any has none.
func (p *Pool) Retain(s Set) { p.blocks.of(s).retain(s.Units) }

// Release drops a reference from each of some buffers, and returns those that it has freed.
// It panics if any has none.
func (p *Pool) Release(s Set) (freed Set) {
	b := p.blocks.of(s)
	freed = Set{s.Block, b.release(s.Units)}
	if freed.Units != 0 {
		units := p.unitsOf(b, freed.Units)
		b.starts &^= freed.Units
		p.free(b, units)
	}
	return freed
}

// FootprintOf returns how much of the pool some buffers occupy. It panics if any has no reference.
func (p *Pool) FootprintOf(s Set) int {
	b := p.blocks.of(s)
	return bits.OnesCount64(p.unitsOf(b, s.Units)) * b.stride
}

// References returns a buffer's reference count.
func (p *Pool) References(id ID) int {
	b := p.blocks.byNumber[id.Block()]
	n := int(b.starts >> id.Unit() & 1)
	for i, digit := range b.extra {
		n += int(digit>>id.Unit()&1) << i
	}
	return n
}
