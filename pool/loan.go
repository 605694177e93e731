package pool

import "fmt"

// Loan is the sole right to write a buffer. It is a small value; once any copy
// has been shared or discarded, all are stale, as is the zero Loan.
type Loan struct {
	buffer     *Buffer
	generation uint64
}

// Stale reports whether the loan has ended.
func (l Loan) Stale() bool { return l.buffer == nil || l.buffer.generation != l.generation }

const staleMessage = "pool: use of a Loan that has been published, shared or discarded, or was never made"

// Bytes returns the memory on loan. It panics if the loan is stale.
func (l Loan) Bytes() []byte {
	if l.Stale() {
		panic(staleMessage)
	}
	return l.buffer.Bytes()
}

// Truncate keeps only the first n bytes; whole pages past them are freed when
// the loan is shared. It panics if the loan is stale or shorter than n.
func (l Loan) Truncate(n int) {
	if size := len(l.Bytes()); n < 0 || n > size {
		panic(fmt.Sprintf("pool: cannot truncate a Loan of %d bytes to %d", size, n))
	}
	l.buffer.size = n
}

// Share ends the loan and returns its buffer with one reference, or nil if the
// loan is stale.
func (l Loan) Share() *Buffer {
	if l.Stale() {
		return nil
	}
	b := l.buffer
	b.generation++
	b.references = 1
	b.pool.loans--
	b.pool.loaned -= b.footprint
	if b.slab == nil {
		b.pool.shrink(b)
	}
	return b
}

// Discard frees the buffer. On a stale loan it does nothing.
func (l Loan) Discard() {
	if b := l.Share(); b != nil {
		b.Release()
	}
}

// ID names a buffer while it has references. IDs are reused, and stay below the
// peak number of buffers in use, so they can index a slice.
type ID uint32

// Buffer is shared memory with a reference count. The pool reuses it after the
// last [Buffer.Release].
type Buffer struct {
	pool                    *Pool
	generation              uint64
	offset, size, footprint int
	id                      ID
	references              int32
	slab                    *slab // nil for a run of pages
	bit                     uint64
	nextSpare               *Buffer
}

// Buffer returns the shared buffer with that ID, or nil if there is none.
func (p *Pool) Buffer(id ID) *Buffer {
	if int(id) >= len(p.buffers) || p.buffers[id].references == 0 {
		return nil
	}
	return p.buffers[id]
}

// ID returns the number by which [Pool.Buffer] finds b.
func (b *Buffer) ID() ID { return b.id }

// Offset returns where the buffer starts in the pool's memory.
func (b *Buffer) Offset() int { return b.offset }

// Len returns the buffer's length.
func (b *Buffer) Len() int { return b.size }

// Footprint returns how much of the pool the buffer occupies.
func (b *Buffer) Footprint() int { return b.footprint }

// Bytes returns the buffer's memory.
func (b *Buffer) Bytes() []byte { return b.pool.mem[b.offset:][:b.size:b.size] }

// References returns the reference count.
func (b *Buffer) References() int { return int(b.references) }

const freedMessage = "pool: use of a Buffer after its last Release"

// Retain adds a reference. It panics if there is none.
func (b *Buffer) Retain() {
	if b.references == 0 {
		panic(freedMessage)
	}
	b.references++
}

// Release drops a reference, and reports whether that freed the buffer. It
// panics if there is none.
func (b *Buffer) Release() bool {
	if b.references == 0 {
		panic(freedMessage)
	}
	if b.references--; b.references != 0 {
		return false
	}
	b.pool.free(b)
	return true
}
