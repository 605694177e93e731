package fanin

import (
	"slices"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// merger decides which lane has the next sample: the highest priority first, and within that the
// earliest ticket. It copies the front of each lane that has one, and keeps those lanes in a heap for
// each priority. On the way it retires links that have been read to their end, and holds a Ring to
// its capacity. The order is modelled in models/order.pml.
//
// No run may be open while its methods run, unless there is an onlyLane.
type merger struct {
	// onlyLane is the lane of a queue that has just one, and nothing else to attend to. There is
	// nothing to merge then, and the heaps and the poll list are out of use.
	onlyLane *Lane

	queue    *Queue
	kind     link.Kind
	capacity int
	draining bool
	levels   levels
	pollList pollList
}

// addLane takes in a lane that has just been attached.
func (m *merger) addLane(ln *Lane) {
	ln.heapIndex = noFront
	ln.level = m.levels.join(0)
	m.countEvicted(ln) // before it was attached
}

// removeLane undoes addLane.
func (m *merger) removeLane(ln *Lane) {
	ln.clearFront()
	m.levels.leave(ln.level)
}

// setOnlyLane stops merging, or with nil starts again.
func (m *merger) setOnlyLane(only *Lane) {
	previous := m.onlyLane
	if only == previous {
		return
	}
	m.onlyLane = only
	if only != nil {
		only.clearFront()
	}
	if previous != nil && !previous.link.retired {
		m.pollSoon(previous.link)
	}
}

// pollSoon has the next poll look at a link, even if that has no new entry.
func (m *merger) pollSoon(l *Link) {
	l.mustPoll = true
	m.pollList.add(l)
}

// next returns the lane with the next sample, or nil if there is none. The onlyLane is returned
// without a look, so it may be empty, and its front has yet to be copied.
func (m *merger) next() *Lane {
	if m.onlyLane != nil {
		return m.onlyLane
	}
	return m.merge()
}

// merge is next for a queue that has no onlyLane, though it may end up with one.
func (m *merger) merge() *Lane {
	m.update()
	// Whatever was published before a front that has been seen must be seen too. Lanes with a
	// front are in order, but one that looked empty may have been pushed to since.
	for changed := true; changed && m.onlyLane == nil; {
		changed = false
		for _, l := range m.pollList.links {
			mayReuse := m.mayReuseLanes(l)
			if l.retired || l.lanesWithFront == len(l.lanes) && !mayReuse {
				continue
			}
			for _, ln := range l.lanes {
				switch {
				case !ln.hasFront() && !ln.reader.Empty():
					found := m.refreshFront(ln)
					changed = changed || found
				case ln.hasFront() && mayReuse:
					priority := ln.level.priority
					found := m.refreshFront(ln)
					changed = changed || found && ln.level.priority != priority
				}
			}
		}
	}
	for _, v := range m.levels {
		if len(v.heap) > 0 {
			return v.heap[0]
		}
	}
	return m.onlyLane
}

// mayReuseLanes reports whether one of a link's fronts could give way to one of another priority.
// A publisher that has run out of lanes can take back what is in a ring, and reuse the lane.
func (m *merger) mayReuseLanes(l *Link) bool {
	return len(l.lanes) == link.MaxLanes && l.lanesWithFront > 0 && m.kind != link.FIFO
}

// update takes in the samples that have arrived, and lets go of spent links and of a Ring's excess.
func (m *merger) update() {
	if m.onlyLane == nil {
		m.poll(pollBudget)
		m.trim()
	}
}

// armAll arms every link that is not armed yet.
func (m *merger) armAll() {
	m.pollList.recheckWithin = 0
	m.poll(0)              // with no budget, each has used up its share
	if m.onlyLane != nil { // perhaps only since that poll
		m.pollList.arm(m.onlyLane.link)
	}
}

// poll looks at the links in the poll list. It arms those that have been idle for their share of a
// budget, and removes them from the list, along with those that are retired.
func (m *merger) poll(budget int) {
	for i := len(m.pollList.links) - 1; i >= 0 && m.onlyLane == nil; i-- {
		l := m.pollList.links[i]
		if !l.retired {
			l.idlePolls++
			others := len(m.pollList.links) - 1 // a link that is alone delays no other, and is armed only by armAll
			if l.idlePolls*others >= budget {
				// Arm before the look below, which finds any push that raises no flag.
				flagIsCertain := m.pollList.arm(l)
				l.polled = !flagIsCertain
				l.idlePolls = 0
			}
			// A new entry is of no interest in a FIFO whose lanes all have a front.
			if l.mustPoll || m.draining || (l.lanesWithFront < len(l.lanes) || m.kind != link.FIFO) && l.hasNewEntry() {
				m.pollLink(l)
			}
		}
		if l.retired || !l.polled {
			m.pollList.removeAt(i)
		}
	}
}

// pollLink brings the fronts and counts of a link's lanes up to date, and retires it if it is spent.
func (m *merger) pollLink(l *Link) {
	l.mustPoll = l.finished
	for _, ln := range l.lanes {
		if !ln.hasFront() && ln.reader.Empty() {
			continue
		}
		if m.kind == link.Ring {
			waiting := m.countUnread(ln)
			if waiting != ln.waiting {
				ln.setWaiting(waiting)
				l.idlePolls = 0
			}
		} else if ln.hasFront() && m.kind == link.FIFO {
			continue // its front cannot have changed
		}
		m.refreshFront(ln)
	}
	m.retireIfSpent(l)
}

// retireIfSpent retires a link that is empty and will bring no more, and cuts off one that is corrupt.
func (m *merger) retireIfSpent(l *Link) {
	if l.corrupt {
		m.queue.Links.CutOff(l, link.ErrCorrupt)
	}
	if l.lanesWithFront > 0 || l.retired || l.laneErr != nil {
		return
	}
	if m.draining && !l.finished {
		ended := l.receiver.EndDrain()
		if !ended { // one last push has got in
			l.finish(0)
			for _, ln := range l.lanes {
				m.refreshFront(ln)
			}
		}
	}
	if l.lanesWithFront == 0 && (l.finished || m.draining) {
		m.queue.Links.retire(l)
	}
}

// refreshFront copies a lane's front anew, puts the lane in its place by that, and reports whether
// it has one. For the onlyLane it does nothing, and reports false.
func (m *merger) refreshFront(ln *Lane) (found bool) {
	if ln == m.onlyLane {
		return false
	}
	found = ln.reader.Peek(&ln.front)
	m.countEvicted(ln)
	if !found {
		ln.clearFront()
		if ln.reader.Corrupt() {
			ln.link.corrupt = true
			m.pollSoon(ln.link)
		}
		return false
	}
	m.levels.follow(ln)
	switch {
	case !ln.hasFront():
		ln.level.push(ln)
		ln.link.lanesWithFront++
		ln.link.idlePolls = 0
	case len(ln.level.heap) > 1:
		ln.level.fix(ln)
	}
	return true
}

// refreshOnlyFront is refreshFront for the onlyLane.
func (m *merger) refreshOnlyFront() (found bool) {
	ln := m.onlyLane
	found = ln.reader.Peek(&ln.front)
	m.countEvicted(ln)
	if !found && ln.reader.Corrupt() {
		m.queue.Links.CutOff(ln.link, link.ErrCorrupt)
	}
	return found
}

// frontTaken moves on to a lane's next entry, after its front has been taken.
func (m *merger) frontTaken(ln *Lane) {
	if ln != m.onlyLane {
		m.nextFront(ln)
	}
}

// nextFront is frontTaken for a lane that is being merged.
func (m *merger) nextFront(ln *Lane) {
	ln.setWaiting(max(ln.waiting-1, 0))
	if ln.reader.Empty() {
		ln.clearFront()
	} else {
		m.refreshFront(ln)
	}
	if l := ln.link; l.finished || l.corrupt || m.draining {
		m.retireIfSpent(l)
	}
}

// frontEvicted looks at a ring again, after its publisher has turned out to have evicted its front.
func (m *merger) frontEvicted(ln *Lane) {
	if ln == m.onlyLane {
		m.refreshOnlyFront() // to move past the evictions, which PeekFast does not see
		return
	}
	m.refreshFront(ln)
	m.retireIfSpent(ln.link)
}

// countUnread returns how many entries a lane has. Call refreshFront afterwards, since counting
// moves past a ring's evictions.
func (m *merger) countUnread(ln *Lane) int {
	n := ln.reader.Len()
	m.countEvicted(ln)
	return n
}

// countEvicted counts as missed the evictions that a lane's reader has moved past since the last call.
func (m *merger) countEvicted(ln *Lane) {
	if m.kind != link.Ring { // what a rendezvous withdraws is no loss
		return
	}
	if lost := ln.reader.Ring.Missed() - ln.evicted; lost != 0 {
		ln.evicted += lost
		m.queue.countMissed(ln.link, lost)
		ln.setWaiting(ln.waiting - int(min(lost, uint64(ln.waiting))))
	}
}

// trim drops the oldest samples of each priority at which a Ring has more than its capacity. Each
// publisher keeps only its own lane within that, so several together can exceed it.
func (m *merger) trim() {
	if !slices.ContainsFunc(m.levels, func(v *level) bool { return v.waiting > m.capacity }) {
		return
	}
	for _, l := range m.pollList.links { // count again, since a publisher may have taken samples back
		if !l.retired && m.onlyLane == nil {
			m.pollLink(l)
		}
	}
	for i := len(m.levels) - 1; i >= 0; i-- {
		for i < len(m.levels) && m.levels[i].waiting > m.capacity { // dropping can remove levels
			m.dropFront(m.levels[i].heap[0])
		}
	}
}

// dropFront returns a ring's oldest sample to its publisher unread, and counts it as missed.
func (m *merger) dropFront(ln *Lane) {
	taken := ln.reader.Ring.Take(1)
	if !taken {
		m.frontEvicted(ln)
		return
	}
	if fault.Enabled {
		fault.At("take/trimmed")
	}
	q := m.queue
	q.countMissed(ln.link, 1)
	kind := link.Released
	if q.config.Member {
		kind = link.Overflowed
	}
	q.sendReturn(ln, ln.front.Run.BufferID(ln.front.Entry).Set(), kind)
	if !ln.link.retired { // or else the return has failed, and the link been cut off
		m.frontTaken(ln)
	}
}

// yieldToCursor takes a lane out of the merge so that the cursor can read on in its run, and reports
// whether that is allowed. It appends to others the lanes that the cursor must then watch: those
// that are empty and not armed, and so could get an earlier sample without a flag.
func (m *merger) yieldToCursor(ln *Lane, others *[]fifo.Taker[link.Entry]) bool {
	switch {
	case ln.link.finished, m.draining, m.kind == link.Rendezvous:
		return false
	case m.kind == link.Ring && len(ln.level.heap) > 1: // the capacity covers the other lanes too
		return false
	case slices.ContainsFunc(m.pollList.links, m.mayReuseLanes):
		return false
	}
	ln.clearFront()
	m.pollList.add(ln.link) // so that the next poll finds the lane again
	for _, l := range m.pollList.links {
		for _, other := range l.lanes {
			if other != ln && !other.hasFront() && !l.retired {
				*others = append(*others, other.reader.Queue)
			}
		}
	}
	return true
}
