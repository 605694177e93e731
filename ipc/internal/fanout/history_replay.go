package fanout

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// replayer sends samples from history to a subscriber.
type replayer struct {
	history     *history
	links       *Links
	writer      *Writer
	backlog     *Backlog
	redeliverer *Redeliverer
}

// hasHistoryOf reports whether a key's history has been sent to the target, or will be as its link is made.
func (t *Target) hasHistoryOf(key string) bool {
	return t.exprs[key] != nil || t.replayedKeys[key] || matchesAny(t.patterns, key)
}

// wasGiven reports whether a link owes a sample, or its group has ever had it.
func (l *Link) wasGiven(s *sampleMeta) bool {
	return l.ledger.owes(s.payload.ID()) || l.group != nil && s.recordOf(l.group.name) != nil
}

// forNewLink returns the samples that a target's new link begins with. It leaves out what a search is to find.
func (r *replayer) forNewLink(t *Target) []*sampleMeta {
	var keys []*keyHistory
	for expr, matcher := range t.exprs {
		if slices.Contains(t.searching, matcher) {
			continue
		}
		keys = append(keys, r.history.candidates(expr)...)
		if len(keys) >= len(r.history.keys) {
			keys = r.history.keys
			break
		}
	}
	return oldestFirst(filterKeys(keys, t.hasHistoryOf))
}

// replay sends a link some history, and has the pending deliveries of the wanted keys follow that.
func (r *replayer) replay(l *Link, samples []*sampleMeta, wanted func(key string) bool) {
	if r.history.depth > 0 {
		r.send(l, samples, func(*Lane) int { return l.capacity })
		r.backlog.include(l, wanted)
	}
}

// replayLate sends a link history that newer samples may have overtaken. It does not evict those from a Ring.
func (r *replayer) replayLate(l *Link, samples []*sampleMeta) {
	r.send(l, samples, func(ln *Lane) int { return l.capacity - ln.out.Len() })
}

// send pushes samples to a link without waiting. A new link's lanes are made to fit them. On an old one,
// what does not fit is missed, oldest first, or else waits for the link's group. Of each lane, a
// Ring that is in no group gets only the newest ringRoom.
func (r *replayer) send(l *Link, samples []*sampleMeta, ringRoom func(*Lane) int) {
	r.links.reclaimFrom(l)
	left := map[int]int{} // by priority
	for _, s := range samples {
		left[s.priority]++
	}
	for _, s := range samples {
		ln := r.links.laneFor(l, s.priority)
		switch {
		case l.target == nil:
			return
		case l.wasGiven(s):
		case ln != nil && l.kind == link.Ring && l.group == nil && left[s.priority] > ringRoom(ln):
			r.links.skip(l) // later samples need its place
		case ln != nil && ln.takesHistory(left[s.priority]):
			outcome := r.writer.sendTo(ln, s, asFirstDelivery)
			if outcome.Reached > 0 && l.group != nil {
				s.markGiven(l.group.name)
			}
		case l.group != nil:
			r.redeliverer.requeue(l.group, s, asFirstDelivery)
		default:
			r.links.skip(l)
		}
		left[s.priority]--
	}
}

// takesHistory reports whether a lane has room for n samples, and nothing waits that they would pass.
func (ln *Lane) takesHistory(n int) bool {
	l := ln.link
	if l.kind == link.Ring {
		return true
	}
	if ln.deliveries > 0 || n > l.laneCapacity-ln.out.Len() {
		return false
	}
	return l.group == nil || len(l.group.queue(ln.priority).orphans) == 0
}
