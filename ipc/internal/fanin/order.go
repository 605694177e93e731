package fanin

import (
	"container/heap"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

const (
	// pollBudget is about how many polls cost as much as arming a link and being
	// flagged. The links that are watched share it, and one that has used up its
	// share without bringing anything is armed and left alone.
	pollBudget = 256
	// maxSealTries is far more than an honest publisher can cause once it has
	// been told to stop.
	maxSealTries = 1000
)

// level is the lanes of one priority that have a sample in sight, as a heap
// with the oldest first.
type level struct {
	heap     []*Lane
	priority int
	lanes    int
	waiting  int
}

func (v *level) Len() int           { return len(v.heap) }
func (v *level) Less(i, j int) bool { return v.heap[i].head[0].Order < v.heap[j].head[0].Order }

func (v *level) Swap(i, j int) {
	v.heap[i], v.heap[j] = v.heap[j], v.heap[i]
	v.heap[i].index, v.heap[j].index = i, j
}

func (v *level) Push(x any) {
	ln := x.(*Lane)
	ln.index = len(v.heap)
	v.heap = append(v.heap, ln)
}

func (v *level) Pop() any {
	last := len(v.heap) - 1
	v.heap[last].index, v.heap[last] = -1, nil
	v.heap = v.heap[:last]
	return nil
}

func (q *Queue) joinLevel(priority int) *level {
	i, found := slices.BinarySearchFunc(q.levels, priority, func(v *level, p int) int { return p - v.priority })
	if !found {
		q.levels = slices.Insert(q.levels, i, &level{priority: priority})
	}
	q.levels[i].lanes++
	return q.levels[i]
}

func (q *Queue) leaveLevel(v *level) {
	if v.lanes--; v.lanes == 0 {
		q.levels = slices.DeleteFunc(q.levels, func(other *level) bool { return other == v })
	}
}

func (q *Queue) watch(l *Link) {
	if l.idle = 0; !l.watched {
		l.watched = true
		q.watched = append(q.watched, l)
	}
}

// Arm stops watching every link, and has each flag the queue at its next push.
// The caller must look once more before it sleeps.
func (q *Queue) Arm() {
	if q.solo != nil {
		q.solo.link.receiver.Arm()
		return
	}
	q.poll(0)
}

// poll looks at the watched links, arms those that have been idle for their share
// of the budget, and retires those that are spent.
func (q *Queue) poll(budget int) {
	for i := len(q.watched) - 1; i >= 0 && q.solo == nil; i-- {
		l := q.watched[i]
		if !l.retired {
			if l.idle++; l.idle*(len(q.watched)-1) >= budget {
				l.receiver.Arm() // before the last look, which covers what it does not
				l.watched = false
			}
			q.pollLink(l)
		}
		if l.retired || !l.watched {
			last := len(q.watched) - 1
			q.watched[i], q.watched[last] = q.watched[last], nil
			q.watched = q.watched[:last]
		}
	}
}

func (q *Queue) pollLink(l *Link) {
	for _, ln := range l.lanes {
		if ln.index < 0 && !q.draining && ln.in.Bare() {
			continue
		}
		if q.config.Kind == link.Ring {
			if waiting := q.count(ln); waiting != ln.waiting {
				ln.setWaiting(waiting)
				l.idle = 0
			}
		} else if ln.index >= 0 && q.config.Kind == link.FIFO {
			continue // its head cannot have changed
		}
		q.look(ln)
	}
	q.retireIfSpent(l)
}

func (q *Queue) retireIfSpent(l *Link) {
	if l.corrupt {
		q.CutOff(l, link.ErrCorrupt)
	} else if l.filled == 0 && (l.finished || q.draining) && !l.retired {
		q.retire(l)
	}
}

// count returns a lane's unread samples. The lane must be looked at afterwards.
func (q *Queue) count(ln *Lane) int {
	n := ln.in.Len()
	q.countEvicted(ln)
	return n
}

func (q *Queue) countEvicted(ln *Lane) {
	if q.config.Kind != link.Ring { // a withdrawn offer is no loss
		return
	}
	if lost := ln.in.Ring.Missed() - ln.evicted; lost != 0 {
		ln.evicted += lost
		q.lose(ln.link, lost)
		ln.setWaiting(ln.waiting - int(min(lost, uint64(ln.waiting))))
	}
}

func (q *Queue) lose(l *Link, n uint64) {
	q.missed += n
	l.unreported += n
}

func (ln *Lane) setWaiting(n int) {
	ln.level.waiting += n - ln.waiting
	ln.waiting = n
}

// look puts a lane in its place by its oldest sample, and reports whether
// it has one.
func (q *Queue) look(ln *Lane) bool {
	if ln == q.solo {
		return false
	}
	found := ln.in.Peek(&ln.head)
	for tries := 0; !found && q.draining && tries < maxSealTries && !ln.in.Seal(); tries++ {
		found = ln.in.Peek(&ln.head)
	}
	q.countEvicted(ln)
	switch {
	case !found:
		if q.empty(ln); ln.in.Corrupt() {
			ln.link.corrupt = true
			q.watch(ln.link)
		}
		return false
	case ln.index < 0:
		heap.Push(ln.level, ln)
		ln.link.filled++
		ln.link.idle = 0
	case len(ln.level.heap) > 1:
		heap.Fix(ln.level, ln.index)
	}
	return true
}

func (q *Queue) empty(ln *Lane) {
	ln.setWaiting(0)
	if ln.index >= 0 {
		heap.Remove(ln.level, ln.index)
		ln.link.filled--
	}
}

// took follows the taking of a lane's head, or an attempt that failed.
func (q *Queue) took(ln *Lane, n int) {
	ln.setWaiting(max(ln.waiting-n, 0))
	q.look(ln)
	q.retireIfSpent(ln.link)
}

// trim keeps a ring's bound across publishers.
func (q *Queue) trim() {
	for i := len(q.levels) - 1; i >= 0; i-- {
		for i < len(q.levels) && q.levels[i].waiting > q.config.Capacity {
			ln, n := q.levels[i].heap[0], 0
			if ln.in.Ring.Take(1) {
				n = 1
				if fault.Enabled {
					fault.At("take/trimmed")
				}
				q.lose(ln.link, 1)
				kind := link.Released
				if q.config.Member {
					kind = link.Overflowed
				}
				q.giveBack(ln, ln.head[0].Token, 1, kind)
			}
			if !ln.link.retired {
				q.took(ln, n)
			}
		}
	}
}

// Settle takes in what has arrived, and lets go of what is spent.
func (q *Queue) Settle() {
	if q.solo == nil {
		q.poll(pollBudget)
		q.trim()
	}
}

// pick returns the lane whose head is next, or nil. A solo lane may be empty.
func (q *Queue) pick() *Lane {
	q.Settle()
	// Whatever was published before a head that is in sight has to be in sight
	// too. Lanes with a head are in order; one that looked empty may not be now.
	for again := true; again && q.solo == nil; {
		again = false
		for _, l := range q.watched {
			if l.retired || l.filled == len(l.lanes) {
				continue
			}
			for _, ln := range l.lanes {
				again = ln.index < 0 && !ln.in.Bare() && q.look(ln) || again
			}
		}
	}
	for _, v := range q.levels {
		if len(v.heap) > 0 {
			return v.heap[0]
		}
	}
	return q.solo
}
