package fifo

import (
	"context"

	"github.com/samepage-ipc/samepage/internal/spsc"
)

// Consumer is the reading end of a FIFO.
type Consumer[T any] struct {
	r   spsc.Reader
	one [1]T
}

// NewConsumer attaches to memory formatted by [Init].
func NewConsumer[T any](mem []byte) (*Consumer[T], error) {
	c := new(Consumer[T])
	if err := spsc.AttachReader[T](&c.r, kind, mem); err != nil {
		return nil, err
	}
	return c, nil
}

// TryPop removes the oldest entry, or returns [ErrEmpty].
func (c *Consumer[T]) TryPop() (T, error) { return c.result(c.r.Pop(c.takeOne)) }

// Pop removes the oldest entry. While there is none it waits, until the context ends.
func (c *Consumer[T]) Pop(ctx context.Context) (T, error) {
	return c.result(c.r.AwaitPop(ctx, c.takeOne))
}

func (c *Consumer[T]) takeOne() bool {
	if c.Peek(c.one[:]) == 0 {
		return false
	}
	c.Take(1)
	return true
}

func (c *Consumer[T]) result(err error) (entry T, _ error) {
	if err == nil {
		entry = c.one[0]
	}
	return entry, err
}

// Peek copies the oldest entries without removing them, and returns their number.
func (c *Consumer[T]) Peek(into []T) int { return spsc.Peek(&c.r, into) }

// Take removes the first n of the entries that [Consumer.Peek] has just returned.
func (c *Consumer[T]) Take(n int) { c.r.ConsumeAndWake(n) }

// Prefetch starts to fetch the cache line that [Consumer.Front] will read.
func (c *Consumer[T]) Prefetch() { c.r.Prefetch() }

// Front returns the oldest entry in place, and the number of entries that it still
// counts as (see [Producer.Repeat]). If that is not positive, there is no entry.
func (c *Consumer[T]) Front() (entry *T, n int) {
	front, n := c.r.Front()
	return (*T)(front), n
}

// TakeQuietly removes n of the repetitions that [Consumer.Front] has just counted.
// It is Take without the atomic instruction, for a producer that does not block in Push.
func (c *Consumer[T]) TakeQuietly(n int) { c.r.Consume(n) }

// Len returns the number of unread entries.
func (c *Consumer[T]) Len() int { return c.r.Len() }

// Corrupt reports whether the FIFO looks empty only because the producer has
// written something impossible.
func (c *Consumer[T]) Corrupt() bool { return c.r.Corrupt() }

// Seal closes the FIFO only if it is empty, and reports whether it is closed.
// Every push has then either been read or returned [ErrClosed].
func (c *Consumer[T]) Seal() bool { return c.r.Seal() }

// Close abandons what is unread, and makes pushing return [ErrClosed].
func (c *Consumer[T]) Close() { c.r.Close() }
