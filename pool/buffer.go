package pool

import "github.com/samepage-ipc/samepage/internal/slab"

// Buffer is a loan that has been shared. It is a small value, and its copies share one
// reference count. It must not be used after its last Release, since the pool then lends
// its memory again. Retain and Release panic at such a use, unless the memory has been lent already.
type Buffer struct{ buffer slab.Buffer }

// Valid is false for the zero Buffer, which has no other use.
func (b Buffer) Valid() bool { return b.buffer.Valid() }

// Offset returns where the bytes start in the pool's memory.
func (b Buffer) Offset() int { return b.buffer.Offset() }

// Len returns the number of bytes.
func (b Buffer) Len() int { return b.buffer.Len() }

// Bytes returns the memory. Others may be reading it, so it must not be written.
func (b Buffer) Bytes() []byte { return b.buffer.Bytes() }

// Footprint returns how much of the pool the buffer occupies.
func (b Buffer) Footprint() int { return b.buffer.Footprint() }

// Retain adds a reference.
func (b Buffer) Retain() { b.buffer.Retain() }

// Release drops a reference, and reports whether that was the last.
func (b Buffer) Release() (freed bool) { return b.buffer.Release() }
