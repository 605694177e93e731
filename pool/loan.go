package pool

import "fmt"

// Loan is the sole right to write a buffer. It is a small value; once any copy
// has been shared or discarded, all are stale, as is the zero Loan.
type Loan struct {
	cell       *cell
	generation uint64
}

// Stale reports whether the loan has ended.
func (l Loan) Stale() bool { return l.cell == nil || l.cell.generation != l.generation }

// Pool returns the pool that made the loan, or nil for the zero Loan.
func (l Loan) Pool() *Pool {
	if l.cell == nil {
		return nil
	}
	return l.cell.slab.pool
}

const staleMessage = "pool: use of a Loan that has been published, shared or discarded, or was never made"

// Bytes returns the memory on loan. It panics if the loan is stale.
func (l Loan) Bytes() []byte {
	if l.Stale() {
		panic(staleMessage)
	}
	return l.cell.data
}

// Truncate keeps only the first n bytes; whole pages past them are freed when
// the loan is shared. It panics if the loan is stale or shorter than n.
func (l Loan) Truncate(n int) {
	data := l.Bytes()
	if n < 0 || n > len(data) {
		panic(fmt.Sprintf("pool: cannot truncate a Loan of %d bytes to %d", len(data), n))
	}
	l.cell.data = data[:n:n]
}

// Relocate makes the loan, and its buffer once shared, give their bytes at the
// address of a second mapping of them. It panics unless the lengths are equal.
func (l Loan) Relocate(same []byte) {
	if len(same) != len(l.Bytes()) {
		panic(fmt.Sprintf("pool: cannot relocate a Loan of %d bytes to %d", len(l.Bytes()), len(same)))
	}
	l.cell.data = same
}

// Share ends the loan and returns its buffer with one reference, or no buffers
// if the loan is stale.
func (l Loan) Share() Buffers {
	if l.Stale() {
		return Buffers{}
	}
	c := l.cell
	c.generation++
	s := c.slab
	s.shared |= 1 << (uint(c.index) % MaxRow)
	s.pool.loans--
	if s.stride-len(c.data) >= PageSize {
		s.pool.shrink(s, len(c.data))
	}
	return Buffers{s, c.index, 1}
}

// ShareRow shares the first loan, and as many of those after it as are its
// neighbours in one slab and have its length.
func ShareRow(loans []Loan) Buffers {
	b := loans[0].Share()
	if b.count == 0 {
		return b
	}
	s, size := b.slab, b.Len()
	cells := s.cells[b.first:]
	n := 1
	for limit := min(len(loans), len(cells)); n < limit; n++ {
		c := &cells[n]
		if loans[n] != (Loan{c, c.generation}) || len(c.data) != size {
			break
		}
		c.generation++
	}
	b.count = n
	s.shared |= b.mask()
	s.pool.loans -= n - 1
	return b
}

// Discard frees the buffer. On a stale loan it does nothing.
func (l Loan) Discard() {
	if b := l.Share(); b.count != 0 {
		b.Release()
	}
}
