package typed

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// Loan is room for values in a publisher's pool, to be filled and then published
// or discarded. The values are not zeroed. It goes stale as an [ipc.Loan] does.
type Loan[T any] struct {
	raw ipc.Loan
}

// Value returns the first value, or nil for a loan of none.
func (l Loan[T]) Value() *T { return firstIn[T](l.raw.Bytes()) }

// Values returns all the values.
func (l Loan[T]) Values() []T { return valuesIn[T](l.raw.Bytes()) }

// Truncate makes only the first n values be published. It panics if there are fewer.
func (l Loan[T]) Truncate(n int) {
	if count := len(l.Values()); n < 0 || n > count {
		panic(fmt.Sprintf("typed: cannot truncate a Loan of %d values to %d", count, n))
	}
	l.raw.Truncate(n * sizeOf[T]())
}

// Trim makes only Values()[from:to] be published. It panics if there is no such range.
func (l Loan[T]) Trim(from, to int) {
	if count := len(l.Values()); from < 0 || from > to || to > count {
		panic(fmt.Sprintf("typed: cannot trim a Loan of %d values to [%d:%d]", count, from, to))
	}
	l.raw.Trim(from*sizeOf[T](), to*sizeOf[T]())
}

// Discard gives the memory back unpublished. On a stale loan it does nothing.
func (l Loan[T]) Discard() { l.raw.Discard() }
