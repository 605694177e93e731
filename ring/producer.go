package ring

import (
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/spin"
	"github.com/samepage-ipc/samepage/internal/spsc"
)

// yieldTime covers the few cache misses of one Peek and Take.
const yieldTime = time.Microsecond

// Producer is the writing end of a ring.
type Producer[T any] struct {
	w       spsc.Writer
	evicted func(*T)
}

// NewProducer attaches to memory formatted by [Init]. If evicted is not nil,
// the producer calls it with each entry that the consumer will never read. It
// must not keep the pointer or call the producer.
func NewProducer[T any](mem []byte, evicted func(*T)) (*Producer[T], error) {
	p := &Producer[T]{evicted: evicted}
	if err := spsc.AttachWriter[T](&p.w, kind, mem); err != nil {
		return nil, err
	}
	p.Trim() // an earlier producer may have died before it could
	return p, nil
}

// Push appends an entry, and evicts the oldest if the ring was full.
func (p *Producer[T]) Push(entry T) error {
	if p.w.ReaderClosed() {
		return ErrClosed
	}
	if p.w.Staged() == MaxBatch {
		_ = p.Commit() // an error stands, and the next Commit returns it
	}
	*(*T)(p.w.Stage()) = entry
	return p.Commit()
}

// Prefetch starts to fetch the next entry's cache line, some 10 ns before it is staged.
func (p *Producer[T]) Prefetch() { p.w.Prefetch() }

// Stage returns the next entry to fill in place, or nil if [MaxBatch] are staged.
// The entry holds old data, and the consumer sees it after [Producer.Commit].
func (p *Producer[T]) Stage() *T {
	if p.w.Staged() == MaxBatch {
		return nil
	}
	return (*T)(p.w.Stage())
}

// Commit publishes the staged entries together, and evicts down to the
// capacity. On [ErrClosed] it publishes none.
func (p *Producer[T]) Commit() error {
	if err := p.w.Commit(); err != nil || p.w.Free() >= 0 {
		return err
	}
	p.Trim()
	return p.w.Err()
}

// Trim evicts down to the capacity, and returns how many entries that took.
func (p *Producer[T]) Trim() int {
	p.w.Refresh()
	if fault.Enabled {
		fault.At("queue/trimming")
	}
	// Both ends want the oldest entry, and a producer that runs flat out would
	// win every time.
	if p.w.Free() < 0 && p.w.AskedToYield() {
		spin.For(yieldTime)
	}
	return p.Keep(p.w.Capacity())
}

// Keep evicts all but the newest n committed entries, and returns how many it
// evicted. The consumer may take some of the others first.
func (p *Producer[T]) Keep(n int) int {
	// Each failure means that the consumer took an entry, unless it is
	// toying with the cursor.
	for tries := p.w.Unread(); tries >= 0; tries-- {
		excess := p.Len() - max(n, 0)
		if excess <= 0 || p.w.Corrupt() {
			return 0
		}
		if p.w.Evict(excess) {
			for i := -excess; i < 0 && p.evicted != nil; i++ {
				p.evicted((*T)(p.w.At(i)))
			}
			return excess
		}
	}
	p.w.MarkCorrupt()
	return 0
}

// Err returns what Commit would fail with, as far as is known.
func (p *Producer[T]) Err() error { return p.w.Err() }

// Len returns the number of committed entries that are unread.
func (p *Producer[T]) Len() int {
	p.w.Refresh()
	return p.w.Unread()
}

// At returns the ith oldest of the entries that the last [Producer.Len] counted.
// A negative i reaches those just evicted.
func (p *Producer[T]) At(i int) T { return *(*T)(p.w.At(i)) }

// Close ends the stream: the consumer reads what is left and then gets [ErrClosed].
func (p *Producer[T]) Close() { p.w.Close() }

// Cursors returns how many entries have been taken or evicted, and how many committed.
func (p *Producer[T]) Cursors() (tail, head uint64) { return p.w.Cursors() }
