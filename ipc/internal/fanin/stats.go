package fanin

import (
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Stats is a subscriber's counts of samples.
type Stats struct {
	Received, Missed uint64
	Waiting, Held    int
}

// Received returns how many samples have been taken.
func (q *Queue) Received() uint64 { return q.received + q.Cursor.taken() }

// HasMissed reports whether the queue has found any sample to be lost.
func (q *Queue) HasMissed() bool { return q.missed != 0 }

// countMissed counts samples of a link as lost, and has the next one from that link report them.
func (q *Queue) countMissed(l *Link, n uint64) {
	q.missed += n
	l.missedSinceTake += n
}

// Stats brings the queue up to date, as a receive would, and returns its counts.
func (q *Queue) Stats() Stats {
	q.closeRun()
	q.merger.update()
	stats := Stats{Received: q.Received(), Held: q.holdings.count}
	for _, l := range q.Links.all {
		stats.Missed += l.receiver.Skipped()
		for _, ln := range l.lanes {
			waiting := uint64(q.merger.countUnread(ln))
			evicted := ln.evicted
			q.merger.refreshFront(ln) // may find that some of them have been evicted since
			stats.Waiting += int(waiting - min(waiting, ln.evicted-evicted))
		}
	}
	stats.Missed += q.missed
	return stats
}

// Inspect returns the counts that Stats would, for an inspector. It drops none of a Ring's excess,
// since that may yet be delivered if a publisher takes other samples back.
func (q *Queue) Inspect() inspect.SubscriberCounts {
	q.closeRun()
	q.CatchUp(q.Generation) // attaches new lanes
	counts := inspect.SubscriberCounts{Received: q.Received(), Missed: q.missed, Held: q.holdings.count}
	addWaiting := func(n int) {
		counts.Waiting += n
		counts.Fullest = max(counts.Fullest, n)
	}
	unreadByPriority := map[int]int{} // of a Ring
	for _, l := range q.Links.all {
		counts.Missed += l.receiver.Skipped()
		for _, ln := range l.lanes {
			switch q.config.Kind {
			case link.FIFO:
				addWaiting(ln.reader.Len())
			case link.Rendezvous:
				unread, _, _ := ln.reader.Observe()
				addWaiting(unread)
			case link.Ring:
				unread, priority, evicted := ln.reader.Observe()
				counts.Missed += evicted - ln.evicted
				unreadByPriority[priority] += unread
			}
		}
	}
	for _, unread := range unreadByPriority {
		kept := min(unread, q.config.Capacity)
		counts.Missed += uint64(unread - kept)
		addWaiting(kept)
	}
	return counts
}
