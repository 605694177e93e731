package domain

import (
	"iter"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Index finds values by key expression without a look at every concrete key.
type Index[T comparable] map[string]map[T]struct{}

// wildBucket holds the values of all expressions with wildcards. Each concrete key has a bucket of its own.
const wildBucket = "**"

func bucketOf(key string) string {
	if keyexpr.IsConcrete(key) {
		return key
	}
	return wildBucket
}

// Add puts a value under a key expression.
func (x Index[T]) Add(key string, value T) {
	bucket := bucketOf(key)
	if x[bucket] == nil {
		x[bucket] = map[T]struct{}{}
	}
	x[bucket][value] = struct{}{}
}

// Delete undoes Add.
func (x Index[T]) Delete(key string, value T) {
	bucket := bucketOf(key)
	delete(x[bucket], value)
	if len(x[bucket]) == 0 {
		delete(x, bucket)
	}
}

// Candidates returns every value whose expression meets key, and perhaps others.
func (x Index[T]) Candidates(key string) iter.Seq[T] {
	return func(yield func(T) bool) {
		buckets := x
		if bucketOf(key) != wildBucket {
			buckets = Index[T]{key: x[key], wildBucket: x[wildBucket]}
		}
		for _, values := range buckets {
			for value := range values {
				if !yield(value) {
					return
				}
			}
		}
	}
}
