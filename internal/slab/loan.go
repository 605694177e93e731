package slab

import (
	"fmt"
	"unsafe"
)

// Loan is the sole right to write a buffer. It is a small value; once any copy
// has been shared or discarded, all are stale, as is the zero Loan.
type Loan struct {
	record *record
	tag    uint64
}

// record is the state of a loan, and is reused for later ones. It stores no new pointer
// for each, which would cost a write barrier.
type record struct {
	// tag is zero unless there is a loan. Its low 12 bits are the loan's [Span], and
	// the others number the hole that it was cut from.
	tag          uint64
	base         unsafe.Pointer // the pool's memory, unless the loan has been relocated
	offset, size int            // from base
	block        ID             // of its first unit
	edits        uint64
	lead         int // bytes trimmed from the buffer's start
	pool         *Pool
}

// The edits of a record.
const (
	trimmed = 1 << iota // it has a lead
	relocated
)

// Span is where a buffer lies in its block: the first unit in the low six bits, and
// one less than the number of units in the next six.
type Span uint16

const spanBits = 12

func (p *Pool) nextCut() uint64 {
	p.cuts++
	return p.cuts << spanBits
}

func (p *Pool) nextRecord() *record { return p.records[p.turn&p.lastRecord] }

// findRecord moves on to a free record. After each round that has met any in use, it
// doubles them if half are, so that passing over them costs each loan little.
func (p *Pool) findRecord() {
	for p.nextRecord().tag != 0 {
		if p.turn >= p.recount {
			if 2*p.Loans() >= len(p.records) {
				p.addRecords()
			}
			p.recount = p.turn + uint64(len(p.records))
		}
		p.turn++
	}
}

func (p *Pool) addRecords() {
	more := make([]record, max(len(p.records), 4))
	for i := range more {
		more[i] = record{pool: p, base: unsafe.Pointer(&p.mem[0])}
		p.records = append(p.records, &more[i])
	}
	p.lastRecord = uint64(len(p.records) - 1)
}

// moveTo has later loans lie in another mapping. A record that is in use may be read
// by whoever fills its loan, so it is left as it is, and never used again.
func (p *Pool) moveTo(mem []byte) {
	p.mem = mem
	for i, r := range p.records {
		if r.tag != 0 {
			p.outdated = append(p.outdated, r)
			p.records[i] = &record{pool: p}
		}
		p.records[i].base = unsafe.Pointer(&mem[0])
	}
}

// lendsOutdated reports whether a loan from an earlier mapping is still live.
func (p *Pool) lendsOutdated() bool {
	for last := len(p.outdated) - 1; last >= 0 && p.outdated[last].tag == 0; last-- {
		p.outdated = p.outdated[:last]
	}
	return len(p.outdated) > 0
}

func (p *Pool) usesOldMappings() bool { return p.lendsOutdated() || len(p.reserved) > 0 }

// Stale reports whether the loan has ended.
func (l Loan) Stale() bool { return l.record == nil || l.record.tag != l.tag }

// Pool returns the pool that made the loan, or nil for the zero Loan.
func (l Loan) Pool() *Pool {
	if l.record == nil {
		return nil
	}
	return l.record.pool
}

func (l Loan) live() *record {
	if l.Stale() {
		panic("pool: use of a Loan that has been published, shared or discarded, or was never made")
	}
	return l.record
}

// Bytes returns the memory on loan. It panics if the loan is stale.
func (l Loan) Bytes() []byte {
	r := l.live()
	// Not unsafe.Slice, whose checks would cost as much as all the rest.
	return (*[MaxBytes]byte)(unsafe.Add(r.base, r.offset))[:r.size:r.size]
}

// Offset returns where the loan starts in the pool's memory. It panics if the loan is stale.
func (l Loan) Offset() int { return l.Peek().Offset() }

// Peek returns the buffer that the loan would become, which has no reference of its own yet.
func (l Loan) Peek() Buffer { return l.live().buffer() }

// Truncate keeps only the first n bytes; whole pages past them are freed when
// the loan is shared. It panics if the loan is stale or shorter than n.
func (l Loan) Truncate(n int) {
	r := l.live()
	if uint(n) > uint(r.size) {
		panic(fmt.Sprintf("pool: cannot truncate a Loan of %d bytes to %d", r.size, n))
	}
	r.size = n
}

// Trim keeps only what Bytes()[from:to] gives, and frees pages as Truncate does. It panics if the loan is stale or has no such range.
func (l Loan) Trim(from, to int) {
	r := l.live()
	if from < 0 || from > to || to > r.size {
		panic(fmt.Sprintf("pool: cannot trim a Loan of %d bytes to [%d:%d]", r.size, from, to))
	}
	if from == to { // so that even an empty buffer starts within the memory
		from, to = 0, 0
	}
	r.offset, r.lead, r.size = r.offset+from, r.lead+from, to-from
	if from != 0 {
		r.edits |= trimmed
	}
}

// Relocate makes the loan give its bytes at the address of a second mapping of them.
// It panics unless the lengths are equal.
func (l Loan) Relocate(same []byte) {
	r := l.live()
	if len(same) != r.size {
		panic(fmt.Sprintf("pool: cannot relocate a Loan of %d bytes to %d", r.size, len(same)))
	}
	r.base, r.offset, r.edits = unsafe.Pointer(unsafe.SliceData(same)), 0, r.edits|relocated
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
	r, p := l.record, l.record.pool
	b := r.buffer()
	if b.block.stride-r.size >= PageSize && !p.fixed {
		b.lead -= p.shrink(b.block, r.lead, r.size)
	}
	r.tag = 0
	if r.edits != 0 {
		r.base, r.lead, r.edits = unsafe.Pointer(&p.mem[0]), 0, 0
	}
	return b
}

func (r *record) buffer() Buffer {
	return Buffer{r.pool.blocks[r.block.Block()], r.lead, r.size, Span(r.tag % (1 << spanBits))}
}

// Row is the loans that were cut one after another from one hole. They lie in one block.
type Row uint64

// Row returns the row of a loan.
func (l Loan) Row() Row { return Row(l.tag >> spanBits) }

// Doubt is zero if a loan is live and in the row, and still starts where it was cut. The
// loan must be of the row's pool. Hot paths combine such words, and so branch only once.
func (row Row) Doubt(l Loan) uint64 {
	return (l.tag>>spanBits ^ uint64(row)) | (l.record.tag ^ l.tag) | l.record.edits
}

// Lent reports whether a loan, live or not, is this pool's.
func (p *Pool) Lent(l Loan) bool { return l.record != nil && l.record.pool == p }

// End is the quick path of [Loan.Share], for a loan that a row has besides an earlier one.
func (l Loan) End() (span Span, size int) {
	l.record.tag = 0
	return Span(l.tag % (1 << spanBits)), l.record.size
}

// Discard frees the buffer. On a stale loan it does nothing.
func (l Loan) Discard() {
	if b := l.Share(); b.Valid() {
		b.Release()
	}
}

// Reserve gives the buffer a reference that outlasts the loan. On a loan that is
// stale or reserved already, it does nothing.
func (l Loan) Reserve() {
	if l.Stale() || l.Pool().reserved[l].Valid() {
		return
	}
	p, b := l.Pool(), l.record.buffer()
	if p.reserved == nil {
		p.reserved = map[Loan]Buffer{}
	}
	p.reserved[l] = b
	b.Retain()
}

// Unreserve ends the loan's reservation, if it has one, and returns the buffer with
// that reference for the caller to release. The loan may be stale.
func (l Loan) Unreserve() Buffer {
	if l.record == nil {
		return Buffer{}
	}
	b := l.Pool().reserved[l]
	delete(l.Pool().reserved, l)
	return b
}
