package spsc

import (
	"context"
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/release"
)

// commitsAhead is far enough for a cache line to arrive before a producer at full speed does.
const commitsAhead = 12

// Writer is the producing end.
type Writer struct {
	queue
	tail          uint64 // the read cursor as last loaded
	head          uint64 // entries committed
	next          uint64 // entries committed or staged
	first         uint64 // the stamp of the first staged entry
	ringAnswered  uint64
	yieldAnswered uint64
	err           error // why nothing more can be committed
	waiter        waiter
}

// AttachWriter points w at a queue, after whatever an earlier producer committed.
func AttachWriter[T any](w *Writer, kind Kind, mem []byte) (err error) {
	w.queue, err = attach[T](kind, mem)
	if err != nil {
		return err
	}
	w.tail = atomic.LoadUint64(&w.header.tail)
	w.head = w.end(w.tail)
	w.next = w.head
	if earlier := w.header.attached.Swap(1); earlier != 0 {
		// An earlier producer may have died with entries staged.
		for i := range w.mask + 1 {
			stamp := &w.slot(i).stamp
			if old := atomic.LoadUint64(stamp); old&sealed != 0 {
				w.err = ErrClosed
			} else if old > w.head {
				atomic.StoreUint64(stamp, w.head) // not zero, which a Seal under way may have loaded
			}
		}
	}
	if w.header.writerClosed.Load() != 0 || w.ReaderClosed() {
		w.err = ErrClosed
	}
	w.header.filled.Ring() // an earlier producer may have died before it could
	return nil
}

// Err returns why the queue takes no more entries, or nil.
func (w *Writer) Err() error { return w.err }

// Unread returns the committed entries that were unread at the last Refresh.
func (w *Writer) Unread() int { return int(w.head - w.tail) }

// Staged returns the entries that the next Commit will publish.
func (w *Writer) Staged() int { return int(w.next - w.head) }

// Free returns the capacity less the unread and staged entries.
func (w *Writer) Free() int { return int(w.capacity - (w.next - w.tail)) }

// Refresh loads the read cursor. It pairs with the store in Consume or the swap
// in TryConsume: the consumer has finished with the slots before it.
func (w *Writer) Refresh() {
	if tail := atomic.LoadUint64(&w.header.tail); tail-w.tail <= w.head-w.tail {
		w.tail = tail
	} else {
		w.MarkCorrupt()
	}
	race.Acquire()
}

// Prefetch asks for the slot that Stage will return.
func (w *Writer) Prefetch() { prefetch.ForWrite(unsafe.Pointer(w.slot(w.next))) }

// Stage returns the next slot's entry, which the consumer cannot see yet. The
// caller has made sure that the slot is free.
func (w *Writer) Stage() unsafe.Pointer {
	s := w.slot(w.next)
	w.next++
	if w.next-1 == w.head {
		w.first = w.next
	} else {
		s.stamp = w.next // the consumer reaches it only by way of the first
	}
	return s.entry()
}

// Repeat makes the entry just staged fill n more positions, for which the caller
// has made sure of room.
func (w *Writer) Repeat(n int) {
	last := w.next - 1
	w.next += uint64(n)
	if last == w.head {
		w.first = w.next
	} else {
		w.slot(last).stamp = w.next
	}
}

// Commit publishes all staged entries, or none of them.
func (w *Writer) Commit() error {
	if w.err != nil || w.next == w.head {
		w.next = w.head
		return w.err
	}
	if fault.Enabled {
		fault.At("queue/staged")
	}
	race.Release()
	// Pairs with the loads in repeats and Front, and decides the race with Seal. As
	// a full barrier it also precedes the look at the bell. Dying before it
	// leaves the whole batch invisible.
	stamp := &w.slot(w.head).stamp
	if !atomic.CompareAndSwapUint64(stamp, atomic.LoadUint64(stamp)&^sealed, w.first) {
		w.next = w.head
		w.err = ErrClosed
		return ErrClosed
	}
	// The consumer read these slots a lap ago, so they are in its cache.
	prefetch.ForWrite(unsafe.Pointer(w.slot(w.next + commitsAhead*(w.next-w.head))))
	w.head = w.next
	if fault.Enabled {
		fault.At("queue/stamped")
	}
	w.header.filled.RingOnce(&w.ringAnswered)
	return nil
}

// CommitQuietly publishes at least one staged entry with no barrier, bell or
// regard for a seal.
func (w *Writer) CommitQuietly() {
	race.Release()
	release.Store64(&w.slot(w.head).stamp, w.first)
	w.head = w.next
}

// At returns the entry i places after the oldest unread one. A negative i
// reaches entries just evicted, until the next Stage.
func (w *Writer) At(i int) unsafe.Pointer { return w.slot(w.tail + uint64(i)).entry() }

// Repeats returns how many positions the entry at i fills from there on, within Unread.
func (w *Writer) Repeats(i int) int { return min(int(w.repeats(w.tail+uint64(i))), w.Unread()-i) }

// Evict takes back the n oldest entries. It fails if the consumer has moved
// since the last Refresh; the swap decides the race with TryConsume.
func (w *Writer) Evict(n int) bool {
	if !atomic.CompareAndSwapUint64(&w.header.tail, w.tail, w.tail+uint64(n)) {
		return false
	}
	if fault.Enabled {
		fault.At("queue/evicted")
	}
	w.tail += uint64(n)
	return true
}

// AskedToYield reports, once for each time, that the consumer lost to Evict.
func (w *Writer) AskedToYield() bool { return w.header.yield.Take(&w.yieldAnswered) }

// ReaderClosed reports whether the consumer has called Close.
func (w *Writer) ReaderClosed() bool { return w.header.readerClosed.Load() != 0 }

// Await waits until ready reports true, looking whenever the consumer moves.
func (w *Writer) Await(ctx context.Context, ready func() bool) error {
	return w.waiter.await(ctx, &w.header.drained, ready)
}

// Close tells the consumer that no entry will follow.
func (w *Writer) Close() {
	if w.err == nil {
		w.err = ErrClosed
		race.Release()
		w.header.writerClosed.Swap(1) // pairs with the load in Reader.Pop
		w.header.filled.Ring()
	}
	w.waiter.sleeper.Forget()
}

// Corrupt reports whether the consumer has been caught with an impossible cursor.
func (w *Writer) Corrupt() bool { return errors.Is(w.err, ErrCorrupt) }

// MarkCorrupt records that the consumer has been caught so.
func (w *Writer) MarkCorrupt() { w.err = ErrCorrupt }

// Cursors returns the positions of the oldest unread entry and of the next to
// be committed.
func (w *Writer) Cursors() (tail, head uint64) {
	w.Refresh()
	return w.tail, w.head
}
