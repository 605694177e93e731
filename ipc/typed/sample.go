package typed

import "github.com/samepage-ipc/samepage/ipc"

// Sample is an [ipc.Sample] whose payload is values of type T. They are
// read-only, and valid until Release. The embedded sample supplies the rest, such as
// Key, Missed, Release, and a job's Acknowledge, Forfeit and Decline.
type Sample[T any] struct {
	ipc.Sample
}

// Value returns the first value, or nil if the publisher sent an empty slice.
func (s Sample[T]) Value() *T { return firstIn[T](s.Payload()) }

// Values returns all the values.
func (s Sample[T]) Values() []T { return valuesIn[T](s.Payload()) }

// Retain returns a second handle on the sample, to be released on its own.
func (s Sample[T]) Retain() Sample[T] { return Sample[T]{s.Sample.Retain()} }
