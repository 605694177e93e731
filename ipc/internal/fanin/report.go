package fanin

import (
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Counts returns what Stats would, without its trimming of a ring:
// what looks like excess now may yet be delivered, if a publisher's samples go.
func (q *Queue) Counts() inspect.SubscriberCounts {
	q.closeRun()
	q.CatchUp(q.Seen) // attaches new lanes
	r := inspect.SubscriberCounts{Received: q.Received(), Missed: q.missed, Held: q.held}
	ringLevels := map[int]int{} // by priority
	for _, l := range q.links {
		r.Missed += l.receiver.Skipped()
		for _, ln := range l.lanes {
			var unread, priority int
			var evicted uint64
			if ln.in.FIFO != nil {
				unread = ln.in.FIFO.Len()
			} else {
				unread, priority, evicted = ln.in.Observe()
			}
			if q.config.Kind == link.Ring {
				r.Missed += evicted - ln.evicted
				ringLevels[priority] += unread
			} else {
				r.Waiting, r.Fullest = r.Waiting+unread, max(r.Fullest, unread)
			}
		}
	}
	for _, unread := range ringLevels {
		kept := min(unread, q.config.Capacity)
		r.Missed += uint64(unread - kept)
		r.Waiting, r.Fullest = r.Waiting+kept, max(r.Fullest, kept)
	}
	return r
}
