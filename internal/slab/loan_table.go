package slab

import (
	"iter"
	"unsafe"
)

// record is the state of a loan, and is reused for later ones. Making a loan stores no
// pointer in it, since that would cost a write barrier.
type record struct {
	// tag is zero unless there is a loan. Its low 12 bits are the loan's [Span], and the others its [Row].
	tag          uint64
	base         unsafe.Pointer // the pool's memory, unless the loan has been relocated
	offset, size int            // from base
	block        ID             // of the block's first unit
	edits        uint64
	lead         int // bytes trimmed from the buffer's start
	pool         *Pool
}

// The bits of record.edits, each of which keeps a loan off the fast path.
const (
	trimmed = 1 << iota // it has a lead
	relocated
)

func (r *record) buffer() Buffer {
	return Buffer{r.pool.blocks.byNumber[r.block.Block()], r.lead, r.size, Span(r.tag % (1 << spanBits))}
}

// LoanTable keeps track of a pool's loans that are neither shared nor discarded, and of their reservations.
type LoanTable struct {
	// Loans take the records round robin, and skip any that is still in use.
	records []*record
	cursor  uint64 // only grows; the next record is cursor&mask
	mask    uint64 // one less than the number of records, which is a power of two

	pool      *Pool
	recountAt uint64    // the cursor at which to see whether there are enough records
	outdated  []*record // of loans that lie in an earlier mapping
	reserved  map[Loan]Buffer
}

func (t *LoanTable) init(p *Pool) {
	t.pool = p
	t.doubleRecords()
}

func (t *LoanTable) nextRecord() *record { return t.records[t.cursor&t.mask] }

// seekFreeRecord moves the cursor to a free record. Once in each round that meets any in use, it
// doubles the records if half are, so that skipping them costs each loan little.
func (t *LoanTable) seekFreeRecord() {
	for t.nextRecord().tag != 0 {
		if t.cursor >= t.recountAt {
			if 2*t.Count() >= len(t.records) {
				t.doubleRecords()
			}
			t.recountAt = t.cursor + uint64(len(t.records))
		}
		t.cursor++
	}
}

func (t *LoanTable) doubleRecords() {
	more := make([]record, max(len(t.records), 4))
	for i := range more {
		more[i] = record{pool: t.pool, base: unsafe.Pointer(&t.pool.mem[0])}
		t.records = append(t.records, &more[i])
	}
	t.mask = uint64(len(t.records) - 1)
}

// rebase makes later loans lie in another mapping. A record that is in use may be read by
// whoever fills its loan, so it is left as it is, and never used again.
func (t *LoanTable) rebase(mem []byte) {
	for i, r := range t.records {
		if r.tag != 0 {
			t.outdated = append(t.outdated, r)
			t.records[i] = &record{pool: t.pool}
		}
		t.records[i].base = unsafe.Pointer(&mem[0])
	}
}

// hasOutdated reports whether a loan that lies in an earlier mapping is still live.
func (t *LoanTable) hasOutdated() bool {
	for last := len(t.outdated) - 1; last >= 0 && t.outdated[last].tag == 0; last-- {
		t.outdated = t.outdated[:last]
	}
	return len(t.outdated) > 0
}

// live yields the record of each loan.
func (t *LoanTable) live() iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for _, records := range [...][]*record{t.records, t.outdated} {
			for _, r := range records {
				if r.tag != 0 && !yield(r) {
					return
				}
			}
		}
	}
}

// Count returns the number of loans. It takes time in proportion to the most that there have been at once.
func (t *LoanTable) Count() (loans int) {
	for range t.live() {
		loans++
	}
	return loans
}

// Bytes returns how much of the pool the loans occupy. It takes as long as Count.
func (t *LoanTable) Bytes() (bytes int) {
	for r := range t.live() {
		bytes += r.buffer().Footprint()
	}
	return bytes
}

// Any reports whether there is a loan. It leaves the cursor at the one that it finds, so
// asking again as each loan ends costs little.
func (t *LoanTable) Any() bool {
	for range t.records {
		if t.nextRecord().tag != 0 {
			return true
		}
		t.cursor++
	}
	return t.hasOutdated()
}

// ReservedBytes returns how much of the pool is kept by [Loan.Reserve].
func (t *LoanTable) ReservedBytes() (bytes int) {
	for _, b := range t.reserved {
		bytes += b.Footprint()
	}
	return bytes
}
