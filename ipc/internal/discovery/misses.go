package discovery

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// missCounters reads what publishers count for a Ring that they have no link to: the samples that
// it has missed, and their own ends. There is one counter in each of the session's control blocks.
// Those of other kinds of queue stay at zero.
type missCounters struct {
	counters []wake.MissCounter
	final    uint64 // the samples that they had counted at detach
	// How many of the ends that they count have been reported.
	endedTaken, closedTaken uint64
}

func (m *missCounters) add(counter wake.MissCounter) { m.counters = append(m.counters, counter) }

// detach keeps the total and lets go of the counters, whose control blocks may then be unmapped.
func (m *missCounters) detach() {
	m.final = m.total()
	m.counters = nil
}

// total returns the samples missed.
func (m *missCounters) total() uint64 {
	missed := m.final
	for _, counter := range m.counters {
		missed += counter.Missed()
	}
	return missed
}

// pendingEnds returns how many publishers have called End, and Close, and have yet to be reported.
func (m *missCounters) pendingEnds() (ended, closed uint64) {
	for _, counter := range m.counters {
		moreEnded, moreClosed := counter.Ends()
		ended += moreEnded
		closed += moreClosed
	}
	return ended - min(ended, m.endedTaken), closed - min(closed, m.closedTaken)
}

// takeAnyEnd takes one of the pending ends and returns its cause, or zero if there is none.
func (m *missCounters) takeAnyEnd() fanin.Cause {
	switch ended, closed := m.pendingEnds(); {
	case closed > 0:
		m.closedTaken++
		return fanin.Closed
	case ended > 0:
		m.endedTaken++
		return fanin.Ended
	}
	return 0
}

// takeEnd is takeAnyEnd, unless the counters show that none of the ends is that publisher's.
func (m *missCounters) takeEnd(source uint64) fanin.Cause {
	if !slices.ContainsFunc(m.counters, func(c wake.MissCounter) bool { return c.MayHaveEnded(source) }) {
		return 0
	}
	return m.takeAnyEnd()
}
