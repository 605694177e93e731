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

// First returns the lowest buffer, of which there must be one.
func (s Set) First() ID { return ID(s.Block*BlockUnits) + ID(bits.TrailingZeros64(s.Units)) }

// All yields the buffers in order of address.
func (s Set) All() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for rest := s; rest.Units != 0 && yield(rest.First()); {
			rest.Units &= rest.Units - 1
		}
	}
}

// Buffer is a loan that has been shared. The pool reuses it when its last reference is released.
type Buffer struct {
	block      *block
	lead, size int
	span       Span
}

// Valid is false for the zero Buffer.
func (b Buffer) Valid() bool { return b.block != nil }

// ID returns the buffer's name.
func (b Buffer) ID() ID { return b.block.first + ID(b.span%BlockUnits) }

// Offset returns where the bytes start in the pool's memory.
func (b Buffer) Offset() int { return b.block.offset + int(b.span%BlockUnits)*b.block.stride + b.lead }

// Trimmed reports whether the bytes start later than the buffer.
func (b Buffer) Trimmed() bool { return b.lead != 0 }

// Len returns the number of bytes.
func (b Buffer) Len() int { return b.size }

// Bytes returns the memory.
func (b Buffer) Bytes() []byte { return b.block.pool.mem[b.Offset():][:b.size:b.size] }

// Span returns where the buffer lies in its block, and the bytes in each of that block's units.
func (b Buffer) Span() (span Span, stride int) { return b.span, b.block.stride }

// Footprint returns how much of the pool the buffer occupies.
func (b Buffer) Footprint() int { return int(b.span/BlockUnits+1) * b.block.stride }

// Retain adds a reference. It panics if the buffer has none.
func (b Buffer) Retain() { b.block.pool.Retain(b.ID().Set()) }

// Release drops a reference, and reports whether that was the last. It panics if the buffer has none.
func (b Buffer) Release() bool { return b.block.pool.Release(b.ID().Set()).Units != 0 }

func (p *Pool) blockOf(s Set) *block {
	b := p.blocks[s.Block]
	if s.Units&^b.starts != 0 {
		panic("pool: use of a Buffer after its last Release")
	}
	return b
}

func (p *Pool) unitsOf(b *block, starts uint64) uint64 {
	var stops uint64
	if b == p.hole.block {
		stops = 1 << (p.hole.next % BlockUnits) // past the last unit this is the first, which stops nothing
	}
	return b.unitsOf(starts, stops)
}

// Retain adds a reference to each of some buffers. It panics if any has none.
func (p *Pool) Retain(s Set) { p.blockOf(s).retain(s.Units) }

// Release drops a reference from each of some buffers, and returns those that it has freed.
// It panics if any has none.
func (p *Pool) Release(s Set) (freed Set) {
	b := p.blockOf(s)
	if s.Units = b.release(s.Units); s.Units != 0 {
		units := p.unitsOf(b, s.Units)
		b.starts &^= s.Units
		p.free(b, units)
	}
	return s
}

// Bytes returns how much of the pool some buffers occupy. It panics if any has no reference.
func (p *Pool) Bytes(s Set) int {
	b := p.blockOf(s)
	return bits.OnesCount64(p.unitsOf(b, s.Units)) * b.stride
}

// References returns a buffer's reference count.
func (p *Pool) References(id ID) int {
	b := p.blocks[id.Block()]
	n := int(b.starts >> id.Unit() & 1)
	for i, digit := range b.extra {
		n += int(digit>>id.Unit()&1) << i
	}
	return n
}
