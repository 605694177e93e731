package slab

// Span is where a buffer lies in its block: the first unit in the low six bits, and
// one less than the number of units in the next six.
type Span uint16

const spanBits = 2 * unitShift

// Buffer is a loan that has been shared. The pool reuses it when its last reference is released.
type Buffer struct {
	block      *block
	lead, size int // the bytes start lead bytes into the first unit
	span       Span
}

// Valid is false for the zero Buffer.
func (b Buffer) Valid() bool { return b.block != nil }

// ID returns the name by which a [Set] refers to the buffer.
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
