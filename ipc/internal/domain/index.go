package domain

import (
	"iter"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Index finds values by key expression without a look at every concrete key.
type Index[T comparable] map[string]map[T]struct{}

// wild is the one shelf of all expressions with wildcards.
const wild = "**"

func shelf(key string) string {
	if keyexpr.IsConcrete(key) {
		return key
	}
	return wild
}

// Add files a value under a key expression.
func (x Index[T]) Add(key string, value T) {
	if key = shelf(key); x[key] == nil {
		x[key] = map[T]struct{}{}
	}
	x[key][value] = struct{}{}
}

// Delete undoes Add.
func (x Index[T]) Delete(key string, value T) {
	key = shelf(key)
	if delete(x[key], value); len(x[key]) == 0 {
		delete(x, key)
	}
}

// Candidates returns every value whose expression meets key, and perhaps others.
func (x Index[T]) Candidates(key string) iter.Seq[T] {
	return func(yield func(T) bool) {
		shelves := x
		if shelf(key) != wild {
			shelves = Index[T]{key: x[key], wild: x[wild]}
		}
		for _, values := range shelves {
			for value := range values {
				if !yield(value) {
					return
				}
			}
		}
	}
}
