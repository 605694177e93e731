package fanin

import "github.com/samepage-ipc/samepage/ipc/internal/link"

// These tell a receive how close it is to the publisher that it last heard from.

// Backlogged reports whether at least n samples wait in that lane.
func (q *Queue) Backlogged(n int) bool {
	ln := q.last
	if ln == nil || ln.link.retired {
		return false
	}
	position := ln.in.Queue.Position() + uint64(max(n, 1))
	if _, ahead := ln.in.Queue.At(position - 1); ahead < 0 {
		return false
	}
	ln.horizon = max(ln.horizon, position)
	return true
}

// InSight follows a false [Queue.FarBehind], and counts the samples that wait in that lane.
func (q *Queue) InSight() (n int) {
	for queue := q.last.in.Queue; n < farBehind; n++ {
		if _, ahead := queue.At(queue.Position() + uint64(n)); ahead < 0 {
			break
		}
	}
	return n
}

// farBehind is more samples than the processor reads ahead.
const farBehind = 2 * link.MaxRun

// FarBehind reports whether the subscriber is well away from what its publishers are writing,
// or could not be. It seldom looks at shared memory, since it remembers how far they had got.
func (q *Queue) FarBehind() bool {
	ln, capacity := q.last, q.config.Capacity
	if ln == nil || ln.link.retired || q.Cursor.held == nil {
		return true
	}
	far := min(farBehind, capacity/4)
	return ln.horizon >= ln.in.Queue.Position()+uint64(far) || q.Backlogged(min(3*far, capacity/2)) || q.Backlogged(far)
}
