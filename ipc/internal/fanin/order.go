package fanin

import (
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// pollBudget is about how many polls cost as much as arming a link and being
// flagged. The links that are watched share it, and one that has used up its
// share without bringing anything is armed and left alone.
const pollBudget = 256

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

// prioritize moves a lane to the level of its head, if that is another.
func (q *Queue) prioritize(ln *Lane) {
	if int(ln.head.Run.Priority) != ln.level.priority {
		q.changeLevel(ln)
	}
}

func (q *Queue) changeLevel(ln *Lane) {
	waiting := ln.waiting
	q.empty(ln)
	q.leaveLevel(ln.level)
	ln.level = q.joinLevel(int(ln.head.Run.Priority))
	ln.setWaiting(waiting)
	ln.topics.reset()
}

func (q *Queue) watch(l *Link) {
	if l.idle = 0; !l.watched {
		l.watched = true
		q.watched = append(q.watched, l)
	}
}

// Arm stops watching every link, and has each flag the queue at its next push.
// The caller must look once more before it sleeps, and sleep no longer than [Queue.LookAgain].
func (q *Queue) Arm() {
	q.lookAgain = 0
	if q.solo == nil {
		q.closeRun()
		q.poll(0)
	}
	if q.solo != nil {
		q.arm(q.solo.link)
	}
}

// LookAgain returns the time by which to arm and look again, or zero if a flag is certain.
func (q *Queue) LookAgain() time.Time {
	if q.lookAgain == 0 {
		return time.Time{}
	}
	return time.Now().Add(q.lookAgain)
}

// arm reports whether the link is certain to raise a flag.
func (q *Queue) arm(l *Link) bool {
	within := l.receiver.Arm()
	if within != 0 && (q.lookAgain == 0 || within < q.lookAgain) {
		q.lookAgain = within
	}
	return within == 0
}

// poll looks at the watched links, arms those that have been idle for their share
// of the budget, and retires those that are spent.
func (q *Queue) poll(budget int) {
	for i := len(q.watched) - 1; i >= 0 && q.solo == nil; i-- {
		l := q.watched[i]
		if !l.retired {
			if l.idle++; l.idle*(len(q.watched)-1) >= budget {
				l.watched, l.idle = !q.arm(l), 0 // before the last look, which covers what it does not
			}
			if l.attention || q.draining || (l.filled < len(l.lanes) || q.config.Kind != link.FIFO) && l.mayHaveChanged() {
				q.pollLink(l)
			}
		}
		if l.retired || !l.watched {
			last := len(q.watched) - 1
			q.watched[i], q.watched[last] = q.watched[last], nil
			q.watched = q.watched[:last]
		}
	}
}

// mayHaveChanged reports whether a link has an entry past those that are known. It misses
// a ring's evictions, which a take or a recount finds.
func (l *Link) mayHaveChanged() bool {
	for _, ln := range l.lanes {
		if _, ahead := ln.in.Queue.At(ln.in.Queue.Position() + uint64(ln.waiting)); ahead >= 0 {
			return true
		}
	}
	return false
}

func (q *Queue) pollLink(l *Link) {
	l.attention = l.finished
	for _, ln := range l.lanes {
		if ln.index < 0 && ln.in.Empty() {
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
	}
	if l.filled > 0 || l.retired || l.unmapped != nil {
		return
	}
	if q.draining && !l.finished && !l.receiver.EndDrain() {
		l.finish(0) // but for one last push
		for _, ln := range l.lanes {
			q.look(ln)
		}
	}
	if l.filled == 0 && (l.finished || q.draining) {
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
	q.countEvicted(ln)
	if found {
		q.prioritize(ln)
	}
	switch {
	case !found:
		if q.empty(ln); ln.in.Corrupt() {
			ln.link.corrupt, ln.link.attention = true, true
			q.watch(ln.link)
		}
		return false
	case ln.index < 0:
		ln.level.push(ln)
		ln.link.filled++
		ln.link.idle = 0
	case len(ln.level.heap) > 1:
		ln.level.fix(ln)
	}
	return true
}

func (q *Queue) empty(ln *Lane) {
	ln.setWaiting(0)
	if ln.index >= 0 {
		ln.level.remove(ln)
		ln.link.filled--
	}
}

// took follows the taking of a lane's head, or an attempt that failed.
func (q *Queue) took(ln *Lane, n int) {
	if ln == q.solo {
		if n == 0 { // a glance may have missed the cause
			q.lookAtSolo()
		}
		return
	}
	ln.setWaiting(max(ln.waiting-n, 0))
	if n > 0 && ln.in.Empty() {
		q.empty(ln)
	} else {
		q.look(ln)
	}
	if l := ln.link; l.finished || l.corrupt || q.draining {
		q.retireIfSpent(l)
	}
}

// trim keeps a ring's bound across publishers.
func (q *Queue) trim() {
	if !slices.ContainsFunc(q.levels, func(v *level) bool { return v.waiting > q.config.Capacity }) {
		return
	}
	for _, l := range q.watched { // since a publisher may have taken samples back
		if !l.retired && q.solo == nil {
			q.pollLink(l)
		}
	}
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
				q.giveBack(ln, ln.head.Run.BufferID(ln.head.Entry).Set(), kind)
			}
			if !ln.link.retired {
				q.took(ln, n)
			}
		}
	}
}

// Settle takes in what has arrived, and lets go of what is spent.
func (q *Queue) Settle() {
	q.closeRun()
	if q.solo == nil {
		q.poll(pollBudget)
		q.trim()
	}
}

// mayReplaceHeads reports whether a head that is in sight may give way to one of another
// priority. A publisher that has run out of lanes can take back what is in one, and reuse it.
func (q *Queue) mayReplaceHeads(l *Link) bool {
	return len(l.lanes) == link.MaxLanes && l.filled > 0 && q.config.Kind != link.FIFO
}

// pick returns the lane whose head is next, or nil. A solo lane may be empty.
func (q *Queue) pick() *Lane {
	if q.solo != nil {
		return q.solo
	}
	q.Settle()
	// Whatever was published before a head that is in sight has to be in sight
	// too. Lanes with a head are in order; one that looked empty may not be now.
	for again := true; again && q.solo == nil; {
		again = false
		for _, l := range q.watched {
			replaces := q.mayReplaceHeads(l)
			if l.retired || l.filled == len(l.lanes) && !replaces {
				continue
			}
			for _, ln := range l.lanes {
				if ln.index < 0 {
					again = !ln.in.Empty() && q.look(ln) || again
				} else if replaces {
					was := ln.level.priority
					again = q.look(ln) && ln.level.priority != was || again
				}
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
