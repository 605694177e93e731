package fifo

import (
	"context"
	"errors"
	"iter"

	"github.com/samepage-ipc/samepage/internal/spsc"
)

// Producer is the writing end of a FIFO.
type Producer[T any] struct{ w spsc.Writer }

// NewProducer attaches to memory formatted by [Init].
func NewProducer[T any](mem []byte) (*Producer[T], error) {
	p := new(Producer[T])
	if err := spsc.AttachWriter[T](&p.w, kind, mem); err != nil {
		return nil, err
	}
	return p, nil
}

// TryPush appends an entry, or returns [ErrFull].
func (p *Producer[T]) TryPush(entry T) error {
	if p.w.ReaderClosed() {
		return ErrClosed
	}
	slot := p.Stage()
	if slot != nil {
		*slot = entry
	}
	if err := p.Commit(); err != nil || slot != nil {
		return err
	}
	return ErrFull
}

// Push appends an entry. While the FIFO is full it waits, until the context ends.
func (p *Producer[T]) Push(ctx context.Context, entry T) (err error) {
	pushed := func() bool {
		err = p.TryPush(entry)
		return !errors.Is(err, ErrFull)
	}
	if cause := p.w.Await(ctx, pushed); cause != nil {
		return cause
	}
	return err
}

// Prefetch starts to fetch the next entry's cache line, some 10 ns before it is staged.
func (p *Producer[T]) Prefetch() { p.w.Prefetch() }

// Stage returns the next entry to fill in place, or nil if the FIFO is full.
// The entry holds old data, and the consumer sees it after [Producer.Commit].
func (p *Producer[T]) Stage() *T {
	if p.w.Free() <= 0 {
		p.w.Refresh()
		if p.w.Free() <= 0 {
			return nil
		}
	}
	return (*T)(p.w.Stage())
}

// Repeat makes the entry just staged count as n more, at no cost for each, and
// reports whether there was room. It suits an entry that describes several items.
func (p *Producer[T]) Repeat(n int) bool {
	if p.w.Free() < n {
		p.w.Refresh()
	}
	if n < 0 || p.w.Staged() == 0 || p.w.Free() < n {
		return false
	}
	p.w.Repeat(n)
	return true
}

// Commit publishes the staged entries together. On an error it publishes none.
func (p *Producer[T]) Commit() error { return p.w.Commit() }

// CommitQuietly is Commit without the atomic instruction, for a consumer that
// neither blocks in Pop nor seals. At least one entry must be staged.
func (p *Producer[T]) CommitQuietly() { p.w.CommitQuietly() }

// Err returns what Commit would fail with, as far as is known.
func (p *Producer[T]) Err() error { return p.w.Err() }

// Len returns the number of committed entries that are unread.
func (p *Producer[T]) Len() int {
	p.w.Refresh()
	return p.w.Unread()
}

// Unread returns the committed entries that are unread, each with the number of
// entries that it counts as (see [Producer.Repeat]).
func (p *Producer[T]) Unread() iter.Seq2[T, int] {
	return func(yield func(T, int) bool) {
		for i, unread := 0, p.Len(); i < unread; {
			n := max(p.w.Repeats(i), 1)
			if !yield(*(*T)(p.w.At(i)), n) {
				return
			}
			i += n
		}
	}
}

// Close ends the stream: the consumer reads what is left and then gets [ErrClosed].
func (p *Producer[T]) Close() { p.w.Close() }

// Cursors returns how many entries have been taken, and how many committed.
func (p *Producer[T]) Cursors() (tail, head uint64) { return p.w.Cursors() }
