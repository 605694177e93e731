package spsc

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/race"
)

// Reader is the consuming end.
type Reader[T any] struct {
	queue[T]
	tail   uint64 // the read cursor as this end knows it
	head   uint64 // entries before this position are known to be committed
	rung   uint64
	closed bool
	waiter waiter
}

// Attach points r at a queue, where an earlier consumer left off.
func (r *Reader[T]) Attach(kind Kind, mem []byte) (err error) {
	if r.queue, err = attach[T](kind, mem); err != nil {
		return err
	}
	r.closed = r.header.readerClosed.Load() != 0
	r.tail = r.header.tail.Load()
	// An earlier consumer may have died within Seal, or before it could ring.
	if atomic.LoadUint64(&r.slot(r.tail).stamp) == (r.tail+1)|sealed {
		r.Close()
	}
	r.header.drained.Ring()
	return nil
}

// Position returns how many entries have been read or evicted.
func (r *Reader[T]) Position() uint64 { return r.tail }

// Peek copies the oldest entries and returns how many there were.
func (r *Reader[T]) Peek(into []T) int {
	if r.closed {
		return 0
	}
	for i := range into {
		position := r.tail + uint64(i)
		s := r.slot(position)
		// Pairs with the swap in Commit. Reading the entry first could
		// return the previous lap's.
		if atomic.LoadUint64(&s.stamp) != position+1 {
			return i
		}
		race.Acquire()
		into[i] = s.entry
	}
	return len(into)
}

// Len returns the number of unread entries. It looks at each only once.
func (r *Reader[T]) Len() int {
	if r.closed {
		return 0
	}
	r.head = r.end(max(r.head, r.tail))
	return int(min(r.head-r.tail, r.mask+1))
}

// Advance consumes n entries of a queue whose producer never evicts.
func (r *Reader[T]) Advance(n int) {
	r.tail += uint64(n)
	race.Release()
	// Pairs with the load in Refresh, and as a full barrier precedes the look
	// at the bell.
	r.header.tail.Store(r.tail)
	r.header.drained.RingOnce(&r.rung)
}

// Claim consumes n entries unless the producer has evicted any of them. Success
// proves that the copies made by Peek are whole: a slot is only rewritten after
// the cursor has passed it.
func (r *Reader[T]) Claim(n int) bool {
	race.Release()
	if !r.header.tail.CompareAndSwap(r.tail, r.tail+uint64(n)) {
		return false
	}
	r.tail += uint64(n)
	return true
}

// Follow moves past evicted entries and returns how many there were.
func (r *Reader[T]) Follow() uint64 {
	evicted := r.header.tail.Load() - r.tail
	r.tail += evicted
	return evicted
}

// AskToYield tells the producer that its evictions keep this end from reading.
func (r *Reader[T]) AskToYield() { r.header.yield.Raise() }

// Seal closes the queue if it is empty, and reports whether it is closed. The
// swap decides the race with Commit, so no entry is accepted and left unread.
func (r *Reader[T]) Seal() bool {
	if r.closed {
		return true
	}
	stamp := &r.slot(r.tail).stamp
	// Only an earlier lap's stamp shows that this position is still to come.
	old := atomic.LoadUint64(stamp)
	if old > r.tail || !atomic.CompareAndSwapUint64(stamp, old, (r.tail+1)|sealed) {
		return false
	}
	r.Close()
	return true
}

// Pop calls take, which consumes an entry if there is one, and says why there
// was none: ErrEmpty or ErrClosed.
func (r *Reader[T]) Pop(take func() bool) error {
	// Before the slots: the producer's last entry precedes its Close.
	finished := r.closed || r.header.writerClosed.Load() != 0
	switch {
	case take():
		return nil
	case finished:
		race.Acquire()
		return ErrClosed
	}
	return ErrEmpty
}

// AwaitPop is Pop, but waits while the queue is empty.
func (r *Reader[T]) AwaitPop(ctx context.Context, take func() bool) (err error) {
	if cause := r.waiter.await(ctx, &r.header.filled, func() bool {
		err = r.Pop(take)
		return !errors.Is(err, ErrEmpty)
	}); cause != nil {
		return cause
	}
	return err
}

// Close tells the producer that nothing more will be read.
func (r *Reader[T]) Close() {
	if !r.closed {
		r.closed = true
		r.header.readerClosed.Store(1)
		r.header.drained.Ring()
	}
	r.waiter.sleeper.Forget()
}
