package pool

import "github.com/samepage-ipc/samepage/internal/slab"

// Loan is the sole right to write a piece of a pool. It is a small value. Once any
// copy has been shared or discarded all copies are stale, as is the zero Loan.
type Loan struct{ loan slab.Loan }

// Stale reports whether the loan has ended.
func (l Loan) Stale() bool { return l.loan.Stale() }

// Bytes returns the memory, which may be written until the loan ends. It panics if the loan is stale.
func (l Loan) Bytes() []byte { return l.loan.Bytes() }

// Offset returns where the loan's bytes start in the pool's memory. It panics if the loan is stale.
func (l Loan) Offset() int { return l.loan.Offset() }

// Truncate keeps only the first n bytes. Unless the pool is fixed, whole pages past them
// are freed when the loan is shared. It panics if the loan is stale or shorter than n.
func (l Loan) Truncate(n int) { l.loan.Truncate(n) }

// Trim keeps only Bytes()[from:to], and frees pages as [Loan.Truncate] does. It panics if
// the loan is stale or has no such range.
func (l Loan) Trim(from, to int) { l.loan.Trim(from, to) }

// Share ends the loan and returns its buffer, with one reference. For a stale loan it
// returns the zero Buffer.
func (l Loan) Share() Buffer { return Buffer{l.loan.Share()} }

// Discard ends the loan and frees its memory. On a stale loan it does nothing, so it can be deferred.
func (l Loan) Discard() { l.loan.Discard() }
