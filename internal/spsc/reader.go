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

// Reader is the consuming end.
type Reader struct {
	queue
	tail         uint64 // the read cursor as this end knows it
	head         uint64 // entries before this position are known to be committed
	ringAnswered uint64 // see [shm.Bell.RingOnce]
	closed       bool
	// corrupt means that the producer stored a cursor past its last commit, or moved it back.
	corrupt bool
	waiter  waiter
}

// AttachReader points r at a queue, where an earlier consumer left off.
func AttachReader[T any](r *Reader, kind Kind, mem []byte) (err error) {
	r.queue, err = attach[T](kind, mem)
	if err != nil {
		return err
	}
	r.closed = r.header.readerClosed.Load() != 0
	r.tail = atomic.LoadUint64(&r.header.tail)
	// An earlier consumer may have died within Seal, or before it could ring.
	if atomic.LoadUint64(&r.slot(r.tail).stamp) == (r.tail+1)|sealed {
		r.Close()
	}
	r.header.drained.Ring()
	return nil
}

// Position returns how many entries have been read or evicted.
func (r *Reader) Position() uint64 { return r.tail }

// Front returns the slot at the read cursor, and a number that is positive if it
// has an entry. Unless it has been lapped, that is how many positions the entry fills.
func (r *Reader) Front() (unsafe.Pointer, int) {
	s := r.slot(r.tail)
	n := int(atomic.LoadUint64(&s.stamp) - r.tail) // pairs with the store in Commit; negative if sealed
	race.Acquire()
	return s.entry(), n
}

// Prefetch asks for the slot that Front will return.
func (r *Reader) Prefetch() { prefetch.ForRead(unsafe.Pointer(r.slot(r.tail))) }

// Peek copies the oldest entries and returns how many there were.
func Peek[T any](r *Reader, into []T) (n int) {
	for n < len(into) && !r.closed {
		position := r.tail + uint64(n)
		end := min(n+int(r.repeats(position)), len(into))
		if end == n {
			break
		}
		for ; n < end; n++ {
			into[n] = *(*T)(r.slot(position).entry())
		}
	}
	return n
}

// Len returns the number of unread entries. It looks at each only once.
func (r *Reader) Len() int {
	if r.closed {
		return 0
	}
	r.head = r.end(max(r.head, r.tail))
	return int(min(r.head-r.tail, r.mask+1))
}

// Consume removes n repetitions of the front entry, in a queue whose producer never
// evicts, with no barrier and no bell.
func (r *Reader) Consume(n int) {
	s := r.slot(r.tail)
	r.tail += uint64(n)
	if s.stamp > r.tail { // what is left of it moves up
		copy(unsafe.Slice((*byte)(unsafe.Pointer(r.slot(r.tail))), r.slotSize), unsafe.Slice((*byte)(unsafe.Pointer(s)), r.slotSize))
	}
	race.Release()
	release.Store64(&r.header.tail, r.tail) // pairs with the load in Refresh
}

// ConsumeAndWake removes n entries of such a queue, and wakes the producer.
func (r *Reader) ConsumeAndWake(n int) {
	for n > 0 {
		step := min(n, max(int(r.repeats(r.tail)), 1))
		r.Consume(step)
		n -= step
	}
	atomic.SwapUint64(&r.header.tail, r.tail) // as a full barrier, it precedes the look at the bell
	r.header.drained.RingOnce(&r.ringAnswered)
}

// TryConsume removes n entries unless the producer has evicted any of them. Success
// proves that the copies made by Peek are whole: a slot is only rewritten after
// the cursor has passed it.
func (r *Reader) TryConsume(n int) bool {
	race.Release()
	if !atomic.CompareAndSwapUint64(&r.header.tail, r.tail, r.tail+uint64(n)) {
		return false
	}
	r.tail += uint64(n)
	return true
}

// SkipEvicted moves past evicted entries and returns how many there were.
func (r *Reader) SkipEvicted() uint64 {
	if tail := atomic.LoadUint64(&r.header.tail); tail != r.tail {
		return r.skipTo(tail)
	}
	return 0
}

func (r *Reader) skipTo(tail uint64) (evicted uint64) {
	// Only what was committed can be evicted, and a slot's stamp never falls.
	if tail < r.tail || atomic.LoadUint64(&r.slot(tail-1).stamp)&^sealed < tail {
		r.corrupt = true
		r.closed = true
		return 0
	}
	evicted = tail - r.tail
	r.tail = tail
	return evicted
}

// Corrupt reports whether the producer has stored an impossible cursor or stamp.
func (r *Reader) Corrupt() bool {
	// A slot is lapped only after the cursor has passed it.
	_, n := r.Front()
	return r.corrupt || n > int(r.mask+1) && atomic.LoadUint64(&r.header.tail) == r.tail
}

// AskToYield tells the producer that its evictions keep this end from reading.
func (r *Reader) AskToYield() { r.header.yield.Raise() }

// Seal closes the queue if it is empty, and reports whether it is closed. The
// swap decides the race with Commit, so no entry is accepted and left unread.
func (r *Reader) Seal() bool {
	if r.closed {
		return true
	}
	stamp := &r.slot(r.tail).stamp
	// Only an earlier lap's stamp shows that this position is still to come.
	old := atomic.LoadUint64(stamp)
	if old > r.tail || !atomic.CompareAndSwapUint64(stamp, old, (r.tail+1)|sealed) {
		return false
	}
	if fault.Enabled {
		fault.At("queue/sealed")
	}
	r.Close()
	return true
}

// Pop calls take, which consumes an entry if there is one, and says why there
// was none: ErrEmpty or ErrClosed.
func (r *Reader) Pop(take func() bool) error {
	// Before the slots: the producer's last entry precedes its Close.
	finished := r.closed || r.header.writerClosed.Load() != 0
	switch {
	case take():
		return nil
	case r.corrupt:
		return ErrCorrupt
	case finished:
		race.Acquire()
		return ErrClosed
	}
	return ErrEmpty
}

// AwaitPop is Pop, but waits while the queue is empty.
func (r *Reader) AwaitPop(ctx context.Context, take func() bool) (err error) {
	popped := func() bool {
		err = r.Pop(take)
		return !errors.Is(err, ErrEmpty)
	}
	if cause := r.waiter.await(ctx, &r.header.filled, popped); cause != nil {
		return cause
	}
	return err
}

// Close tells the producer that nothing more will be read.
func (r *Reader) Close() {
	if !r.closed {
		r.closed = true
		r.header.readerClosed.Swap(1)
		r.header.drained.Ring()
	}
	r.waiter.sleeper.Forget()
}

// Observe returns the position of the oldest unread entry and how many there
// are. Unlike SkipEvicted it leaves the reader where it is.
func (r *Reader) Observe() (tail uint64, unread int) {
	tail = max(atomic.LoadUint64(&r.header.tail), r.tail)
	r.head = r.end(max(r.head, tail))
	return tail, int(min(r.head-tail, r.mask+1))
}
