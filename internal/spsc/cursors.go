package spsc

import "sync/atomic"

// Cursors returns the positions of the oldest unread entry and of the next to
// be committed.
func (w *Writer) Cursors() (tail, head uint64) {
	w.Refresh()
	return w.tail, w.head
}

// Observe returns the position of the oldest unread entry and how many there
// are. Unlike Follow it leaves the reader where it is.
func (r *Reader) Observe() (tail uint64, unread int) {
	tail = max(atomic.LoadUint64(&r.header.tail), r.tail)
	r.head = r.end(max(r.head, tail))
	return tail, int(min(r.head-tail, r.mask+1))
}
