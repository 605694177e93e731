package ring

import (
	"context"

	"github.com/samepage-ipc/samepage/internal/spsc"
)

// Consumer is the reading end of a ring.
type Consumer[T any] struct {
	r      spsc.Reader
	missed uint64
	lostAt uint64 // one more than the entries taken at the last lostRace
	one    [1]T
}

// NewConsumer attaches to memory formatted by [Init].
func NewConsumer[T any](mem []byte) (*Consumer[T], error) {
	c := new(Consumer[T])
	if err := spsc.AttachReader[T](&c.r, kind, mem); err != nil {
		return nil, err
	}
	c.missed = c.r.Position()
	return c, nil
}

// TryPop removes the oldest entry, or returns [ErrEmpty].
func (c *Consumer[T]) TryPop() (T, error) { return c.result(c.r.Pop(c.takeOne)) }

// Pop removes the oldest entry. While there is none it waits, until the context ends.
func (c *Consumer[T]) Pop(ctx context.Context) (T, error) {
	return c.result(c.r.AwaitPop(ctx, c.takeOne))
}

func (c *Consumer[T]) takeOne() bool {
	for c.Peek(c.one[:]) != 0 {
		if c.Take(1) {
			return true
		}
	}
	return false
}

func (c *Consumer[T]) result(err error) (entry T, _ error) {
	if err == nil {
		entry = c.one[0]
	}
	return entry, err
}

// Peek copies the oldest entries without removing them, and returns their number.
func (c *Consumer[T]) Peek(into []T) int {
	// The cursor is loaded after the slots: if it has not moved, none was lapped.
	n := spsc.Peek(&c.r, into)
	for c.skipEvicted() != 0 {
		c.lostRace()
		n = spsc.Peek(&c.r, into)
	}
	return n
}

// Front returns the oldest entry in place, or nil if there is none. The producer
// may be overwriting it: copy what is needed, and trust that only once
// [Consumer.Take] succeeds.
func (c *Consumer[T]) Front() *T {
	if entry, n := c.r.Front(); n > 0 {
		return (*T)(entry)
	}
	return nil
}

// Take removes the n oldest entries, which the caller has just seen. If the
// producer evicted any meanwhile it removes none and returns false: look again.
func (c *Consumer[T]) Take(n int) bool {
	if !c.r.TryConsume(n) {
		c.lostRace()
		return false
	}
	return true
}

// lostRace catches up with the producer's evictions. The first time is an overrun;
// a second time with nothing taken between is a race that it would keep losing.
func (c *Consumer[T]) lostRace() {
	if c.lostAt == c.taken()+1 {
		c.r.AskToYield()
	}
	c.lostAt = c.taken() + 1
	c.skipEvicted()
}

// skipEvicted moves past evicted entries, and returns how many there were.
func (c *Consumer[T]) skipEvicted() uint64 {
	evicted := c.r.SkipEvicted()
	c.missed += evicted
	return evicted
}

func (c *Consumer[T]) taken() uint64 { return c.r.Position() - c.missed }

// Len returns the number of unread entries. It exceeds the capacity only while
// the producer is within a commit. An earlier Peek no longer counts after it.
func (c *Consumer[T]) Len() int {
	c.skipEvicted()
	n := c.r.Len()
	for c.skipEvicted() != 0 {
		n = c.r.Len()
		if n != 0 {
			break
		}
	}
	return n
}

// Missed returns how many of the ring's entries this consumer did not get, up
// to the one at which its last Pop, Peek, Take or Len looked.
func (c *Consumer[T]) Missed() uint64 { return c.missed }

// Corrupt reports whether the ring looks empty only because the producer has
// written something impossible.
func (c *Consumer[T]) Corrupt() bool { return c.r.Corrupt() }

// Seal closes the ring only if it is empty, and reports whether it is closed.
// Every push has then been read, been evicted or returned [ErrClosed].
func (c *Consumer[T]) Seal() bool {
	c.skipEvicted()
	return c.r.Seal()
}

// Close abandons what is unread, and makes pushing return [ErrClosed].
func (c *Consumer[T]) Close() { c.r.Close() }

// Observe returns what [Consumer.Len] and then [Consumer.Missed] would, and
// leaves an earlier Peek as it was.
func (c *Consumer[T]) Observe() (unread int, missed uint64) {
	tail, unread := c.r.Observe()
	return unread, tail - c.taken()
}
