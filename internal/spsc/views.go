package spsc

import (
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/release"
)

// These views are the least that it takes to move an entry, and are the same for a
// ring and a FIFO. They are documented where those export them.

// typedSlot is a slot whose size the compiler knows. T must be a multiple of 8 bytes.
type typedSlot[T any] struct {
	stamp uint64
	entry T
}

func checkSlotSize[T any](q *queue) {
	if unsafe.Sizeof(typedSlot[T]{}) != q.slotSize {
		panic("queue: the entry's size does not match the queue's slots")
	}
}

// Appender commits entries with plain stores and no checks. Its writer must have nothing staged.
type Appender[T any] struct{ w *Writer }

// NewAppender returns that view of a writer.
func NewAppender[T any](w *Writer) Appender[T] {
	checkSlotSize[T](&w.queue)
	return Appender[T]{w}
}

// Append commits an entry.
func (a Appender[T]) Append(entry T) {
	w := a.w
	head := w.head + 1
	s := (*typedSlot[T])(unsafe.Add(w.slots, uintptr(w.head&w.mask)*unsafe.Sizeof(typedSlot[T]{})))
	s.entry = entry
	w.head, w.next = head, head
	race.Release()
	release.Store64(&s.stamp, head) // pairs with the load in Taker.At
}

// AppendAll commits entries together, since the consumer reaches the others only by way of the first.
func (a Appender[T]) AppendAll(entries []T) {
	w := a.w
	slots, mask, head := w.slots, w.mask, w.head
	race.Release()
	for i := len(entries) - 1; i >= 0; i-- {
		position := head + uint64(i)
		s := (*typedSlot[T])(unsafe.Add(slots, uintptr(position&mask)*unsafe.Sizeof(typedSlot[T]{})))
		s.entry = entries[i]
		release.Store64(&s.stamp, position+1)
	}
	w.head = head + uint64(len(entries))
	w.next = w.head
}

// Cursors returns the positions of the oldest unread entry, as last loaded, and of the next to be committed.
func (a Appender[T]) Cursors() (tail, head uint64) { return a.w.tail, a.w.head }

// Prefetch starts to fetch n slots, from so many past the next.
func (a Appender[T]) Prefetch(ahead, n int) {
	prefetch.Lines(unsafe.Pointer(a.w.slot(a.w.head+uint64(ahead))), n*int(a.w.slotSize))
}

// Taker reads entries in place, by position.
type Taker[T any] struct{ r *Reader }

// NewTaker returns that view of a reader.
func NewTaker[T any](r *Reader) Taker[T] {
	checkSlotSize[T](&r.queue)
	return Taker[T]{r}
}

// Position returns how many entries come before the oldest one that the consumer knows of.
func (t Taker[T]) Position() uint64 { return t.r.tail }

// At returns the place of the entry at a position, and by how much the slot's stamp is
// ahead of that entry's. At zero the entry is there, and below zero it has yet to come.
func (t Taker[T]) At(position uint64) (entry *T, ahead int64) {
	s := (*typedSlot[T])(unsafe.Add(t.r.slots, uintptr(position&t.r.mask)*unsafe.Sizeof(typedSlot[T]{})))
	ahead = int64(atomic.LoadUint64(&s.stamp) - position - 1) // pairs with the store in Append
	race.Acquire()
	return &s.entry, ahead
}

// Prefetch starts to fetch n slots, from so many past the oldest.
func (t Taker[T]) Prefetch(ahead uint64, n int) {
	prefetch.ReadLines(unsafe.Pointer(t.r.slot(t.r.tail+ahead)), n*int(t.r.slotSize))
}

// Skip removes the n oldest entries of a FIFO.
func (t Taker[T]) Skip(n uint64) {
	r := t.r
	r.tail += n
	race.Release()
	release.Store64(&r.header.tail, r.tail) // pairs with the load in Refresh
}

// TrySkip removes the n oldest entries of a ring, unless any has been evicted.
func (t Taker[T]) TrySkip(n int) bool { return t.r.TryConsume(n) }
