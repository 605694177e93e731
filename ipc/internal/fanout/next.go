package fanout

import (
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/pool"
)

// maxAhead is how far beyond its next loan a streaming publisher prefetches.
const maxAhead = 512

// nextLoan is a loan made in advance, while subscribers are busy with the last
// sample, for a publisher that keeps to one size. It is given up before anything
// counts the pool's use or finds it short.
type nextLoan struct {
	loan pool.Loan
	size int // of the last sample
}

// PrepareNext follows the sending of a sample of that size.
func (f *Fanout) PrepareNext(size int) {
	if size != f.next.size {
		f.dropNext()
		f.next.size = size
	} else if f.next.loan == (pool.Loan{}) {
		var ok bool
		if f.next.loan, ok = f.Reuse(size); ok && f.streaming && size <= maxAhead/4 {
			// Small buffers are lent in address order, and were last in a subscriber's cache.
			prefetch.Ahead(f.next.loan.Bytes(), maxAhead)
		}
	}
}

// TakeNext returns the loan made in advance, if there is one of that size.
func (f *Fanout) TakeNext(size int) (l pool.Loan, ok bool) {
	if l = f.next.loan; size != f.next.size || l == (pool.Loan{}) {
		return l, false
	}
	f.next.loan = pool.Loan{}
	return l, true
}

func (f *Fanout) dropNext() {
	f.next.loan.Discard()
	f.next.loan = pool.Loan{}
}
