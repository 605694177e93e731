package fifo

import (
	"context"
	"errors"

	"github.com/samepage-ipc/samepage/internal/spsc"
)

// Producer is the writing end of a FIFO.
type Producer[T any] struct{ w spsc.Writer[T] }

// NewProducer attaches to memory formatted by [Init].
func NewProducer[T any](mem []byte) (*Producer[T], error) {
	p := new(Producer[T])
	if err := p.w.Attach(kind, mem); err != nil {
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
	if cause := p.w.Await(ctx, func() bool {
		err = p.TryPush(entry)
		return !errors.Is(err, ErrFull)
	}); cause != nil {
		return cause
	}
	return err
}

// Stage returns the next entry to fill in place, or nil if the FIFO is full.
// The entry holds old data, and the consumer sees it after [Producer.Commit].
func (p *Producer[T]) Stage() *T {
	if p.w.Free() <= 0 {
		if p.w.Refresh(); p.w.Free() <= 0 {
			return nil
		}
	}
	return p.w.Stage()
}

// Commit publishes the staged entries together. On an error it publishes none.
func (p *Producer[T]) Commit() error { return p.w.Commit() }

// Len returns the number of committed entries that are unread.
func (p *Producer[T]) Len() int {
	p.w.Refresh()
	return p.w.Unread()
}

// At returns the ith oldest of the entries that the last [Producer.Len] counted.
func (p *Producer[T]) At(i int) T { return *p.w.At(i) }

// Close ends the stream: the consumer reads what is left and then gets [ErrClosed].
func (p *Producer[T]) Close() { p.w.Close() }
