package slab

import (
	"fmt"
	"unsafe"
)

// Loan is the sole right to write a buffer. It is a small value; once any copy
// has been shared or discarded, all are stale, as is the zero Loan.
type Loan struct {
	record *record
	tag    uint64 // the record's, for as long as the loan is live
}

// Stale reports whether the loan has ended.
func (l Loan) Stale() bool { return l.record == nil || l.record.tag != l.tag }

// Pool returns the pool that made the loan, or nil for the zero Loan.
func (l Loan) Pool() *Pool {
	if l.record == nil {
		return nil
	}
	return l.record.pool
}

// Owns reports whether the pool made a loan, which may be stale.
func (p *Pool) Owns(l Loan) bool { return l.record != nil && l.record.pool == p }

func (l Loan) liveRecord() *record {
	if l.Stale() {
		panic("pool: use of a Loan that has been published, shared or discarded, or was never made")
	}
	return l.record
}

// Bytes returns the memory on loan. It panics if the loan is stale.
func (l Loan) Bytes() []byte {
	r := l.liveRecord()
	// The checks of unsafe.Slice would cost as much as all the rest.
	return (*[MaxBytes]byte)(unsafe.Add(r.base, r.offset))[:r.size:r.size]
}

// Offset returns where the loan starts in the pool's memory. It panics if the loan is stale.
func (l Loan) Offset() int { return l.Preview().Offset() }

// Preview returns the buffer that the loan would become, and leaves the loan live. It panics if the loan is stale.
func (l Loan) Preview() Buffer { return l.liveRecord().buffer() }

// Truncate keeps only the first n bytes; whole pages past them are freed when
// the loan is shared. It panics if the loan is stale or shorter than n.
func (l Loan) Truncate(n int) {
	r := l.liveRecord()
	if uint(n) > uint(r.size) {
		panic(fmt.Sprintf("pool: cannot truncate a Loan of %d bytes to %d", r.size, n))
	}
	r.size = n
}

// Trim keeps only Bytes()[from:to], and frees pages as Truncate does. It panics if the loan is stale or has no such range.
func (l Loan) Trim(from, to int) {
	r := l.liveRecord()
	if from < 0 || from > to || to > r.size {
		panic(fmt.Sprintf("pool: cannot trim a Loan of %d bytes to [%d:%d]", r.size, from, to))
	}
	if from == to { // so that even an empty buffer starts within the memory
		from, to = 0, 0
	}
	r.offset += from
	r.lead += from
	r.size = to - from
	if from != 0 {
		r.edits |= trimmed
	}
}

// Relocate makes Bytes return a second mapping of the same bytes, which the caller can
// revoke once the loan has ended. It panics unless the lengths are equal.
func (l Loan) Relocate(same []byte) {
	r := l.liveRecord()
	if len(same) != r.size {
		panic(fmt.Sprintf("pool: cannot relocate a Loan of %d bytes to %d", r.size, len(same)))
	}
	r.base = unsafe.Pointer(unsafe.SliceData(same))
	r.offset = 0
	r.edits |= relocated
}

// Relocation returns the address that [Loan.Relocate] was given, or nil.
func (l Loan) Relocation() *byte {
	if l.Stale() || l.record.edits&relocated == 0 {
		return nil
	}
	return (*byte)(l.record.base)
}

// Share ends the loan and returns its buffer with one reference, or the zero Buffer
// if the loan is stale.
func (l Loan) Share() Buffer {
	if l.Stale() {
		return Buffer{}
	}
	r := l.record
	p := r.pool
	b := r.buffer()
	if b.block.stride-r.size >= PageSize && !p.fixed {
		b.lead -= p.shrink(b.block, r.lead, r.size)
	}
	r.tag = 0
	if r.edits != 0 {
		r.base = unsafe.Pointer(&p.mem[0])
		r.lead = 0
		r.edits = 0
	}
	return b
}

// Discard frees the buffer. On a stale loan it does nothing.
func (l Loan) Discard() {
	if b := l.Share(); b.Valid() {
		b.Release()
	}
}

// Row names the loans that were cut one after another from one hole. They lie in one block.
// A large loan is a row by itself.
type Row uint64

// Row returns the row of a loan.
func (l Loan) Row() Row { return Row(l.tag >> spanBits) }

// SlowBits returns zero if a loan is live and in the row, and still starts where it was cut. The
// loan must be of the row's pool. A fast path ORs several such words, and so branches only once.
func (row Row) SlowBits(l Loan) uint64 {
	return (l.tag>>spanBits ^ uint64(row)) | (l.record.tag ^ l.tag) | l.record.edits
}

// ShareInRow is the fast path of [Loan.Share], for a loan whose [Row.SlowBits] are zero. It returns
// only what tells the buffer from the others of its block.
func (l Loan) ShareInRow() (span Span, size int) {
	l.record.tag = 0
	return Span(l.tag % (1 << spanBits)), l.record.size
}

// Reserve gives the buffer a reference that outlasts the loan. On a loan that is
// stale or reserved already, it does nothing.
func (l Loan) Reserve() {
	if l.Stale() {
		return
	}
	table := &l.record.pool.Loans
	if table.reserved[l].Valid() {
		return
	}
	if table.reserved == nil {
		table.reserved = map[Loan]Buffer{}
	}
	b := l.record.buffer()
	b.Retain()
	table.reserved[l] = b
}

// Unreserve ends the loan's reservation, and returns the buffer with that reference for the caller
// to release. With no reservation it returns the zero Buffer. The loan may be stale.
func (l Loan) Unreserve() Buffer {
	if l.record == nil {
		return Buffer{}
	}
	reserved := l.record.pool.Loans.reserved
	b := reserved[l]
	delete(reserved, l)
	return b
}
