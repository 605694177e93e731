package spsc

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/race"
)

// Writer is the producing end.
type Writer[T any] struct {
	queue[T]
	tail    uint64 // the read cursor as last loaded
	head    uint64 // entries committed
	next    uint64 // entries committed or staged
	rung    uint64
	yielded uint64
	err     error // why nothing more can be committed
	waiter  waiter
}

// Attach points w at a queue, after whatever an earlier producer committed.
func (w *Writer[T]) Attach(kind Kind, mem []byte) (err error) {
	if w.queue, err = attach[T](kind, mem); err != nil {
		return err
	}
	w.tail = w.header.tail.Load()
	w.head = w.end(w.tail)
	w.next = w.head
	// A producer that died within Commit left stamps beyond the head.
	for position := w.end(w.head+1) - 1; position > w.head; position-- {
		atomic.StoreUint64(&w.slot(position).stamp, 0)
	}
	if w.header.writerClosed.Load() != 0 {
		w.err = ErrClosed
	}
	w.header.filled.Ring() // an earlier producer may have died before it could
	return nil
}

// Err returns why the queue takes no more entries, or nil.
func (w *Writer[T]) Err() error { return w.err }

// Unread returns the committed entries that were unread at the last Refresh.
func (w *Writer[T]) Unread() int { return int(w.head - w.tail) }

// Staged returns the entries that the next Commit will publish.
func (w *Writer[T]) Staged() int { return int(w.next - w.head) }

// Free returns the capacity less the unread and staged entries.
func (w *Writer[T]) Free() int { return int(w.capacity - (w.next - w.tail)) }

// Refresh loads the read cursor. It pairs with the store in Advance or the swap
// in Claim: the consumer has finished with the slots before it.
func (w *Writer[T]) Refresh() {
	if tail := w.header.tail.Load(); tail-w.tail <= w.head-w.tail {
		w.tail = tail
	} else {
		w.Condemn()
	}
	race.Acquire()
}

// Stage returns the next slot's entry, which the consumer cannot see yet. The
// caller has made sure that the slot is free.
func (w *Writer[T]) Stage() *T {
	w.next++
	return &w.slot(w.next - 1).entry
}

// Commit publishes all staged entries, or none of them.
func (w *Writer[T]) Commit() error {
	if w.err != nil || w.next == w.head {
		w.next = w.head
		return w.err
	}
	// The consumer reaches these stamps only by way of the first.
	for position := w.head + 1; position < w.next; position++ {
		w.slot(position).stamp = position + 1
	}
	race.Release()
	// Pairs with the stamp loads in Peek, and decides the race with Seal. As a
	// full barrier it also precedes the look at the bell. Dying before it
	// leaves the whole batch invisible.
	if atomic.SwapUint64(&w.slot(w.head).stamp, w.head+1) == (w.head+1)|sealed {
		// Put the seal back, or an end attached later would count these entries.
		atomic.StoreUint64(&w.slot(w.head).stamp, (w.head+1)|sealed)
		w.next, w.err = w.head, ErrClosed
		return ErrClosed
	}
	w.head = w.next
	w.header.filled.RingOnce(&w.rung)
	return nil
}

// At returns the entry i places after the oldest unread one. A negative i
// reaches entries just evicted, until the next Stage.
func (w *Writer[T]) At(i int) *T { return &w.slot(w.tail + uint64(i)).entry }

// Evict takes back the n oldest entries. It fails if the consumer has moved
// since the last Refresh; the swap decides the race with Claim.
func (w *Writer[T]) Evict(n int) bool {
	if !w.header.tail.CompareAndSwap(w.tail, w.tail+uint64(n)) {
		return false
	}
	w.tail += uint64(n)
	return true
}

// AskedToYield reports, once for each time, that the consumer lost to Evict.
func (w *Writer[T]) AskedToYield() bool { return w.header.yield.Take(&w.yielded) }

// ReaderClosed reports whether the consumer has called Close.
func (w *Writer[T]) ReaderClosed() bool { return w.header.readerClosed.Load() != 0 }

// Await waits until ready reports true, looking whenever the consumer moves.
func (w *Writer[T]) Await(ctx context.Context, ready func() bool) error {
	return w.waiter.await(ctx, &w.header.drained, ready)
}

// Close tells the consumer that no entry will follow.
func (w *Writer[T]) Close() {
	if w.err == nil {
		w.err = ErrClosed
		race.Release()
		w.header.writerClosed.Store(1) // pairs with the load in Reader.Pop
		w.header.filled.Ring()
	}
	w.waiter.sleeper.Forget()
}

// Corrupt reports whether the consumer has been caught with an impossible cursor.
func (w *Writer[T]) Corrupt() bool { return errors.Is(w.err, ErrCorrupt) }

// Condemn records that it has.
func (w *Writer[T]) Condemn() { w.err = ErrCorrupt }
