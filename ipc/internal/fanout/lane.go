package fanout

import (
	"errors"
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Lane is the queue for one priority of a link.
type Lane struct {
	out      link.LaneWriter
	link     *Link
	id       uint64 // tells it from every other lane that the publisher has had
	priority int

	deliveries   int    // that wait for this lane; those for a member wait in its groupQueue instead
	misses       int    // samples in a row for which a bounded wait ran out
	unreadAtMiss int    // at the last of those; fewer means that the subscriber has taken one since
	fullInRound  uint64 // the last round that found it without room
	offerPending bool   // it is a member's rendezvous, and a delivery has yet to learn whether its offer was taken
}

// knownRoom returns a lane's spare capacity as of the last look at its cursor. It is negative
// only for a Ring, which then has to evict.
func (ln *Lane) knownRoom() int {
	tail, head := ln.out.Queue.Cursors()
	room := ln.link.capacity - int(head-tail)
	if ln.link.kind != link.Ring {
		return max(room, 0)
	}
	return room
}

// signalEviction tells the subscriber, if it has asked for a flag, that the lane has lost entries.
func (ln *Lane) signalEviction() {
	barrier.Own()
	ln.out.Signal()
}

// newRound begins a round of handing out samples in order. A lane that is found full stays so for
// the rest of the round, even if room comes meanwhile, so that no later sample passes an earlier one.
func (ls *Links) newRound() uint64 {
	ls.rounds++
	return ls.rounds
}

// laneFor returns a link's lane for a priority, and adds it if need be. It returns nil if the link takes
// no more samples, if another lane cannot be mapped, or if every lane of a FIFO is busy with another priority.
func (ls *Links) laneFor(l *Link, priority int) *Lane {
	if l.target == nil {
		return nil
	}
	for _, ln := range l.lanes {
		if ln.priority == priority {
			return ln
		}
	}
	if len(l.lanes) == link.MaxLanes {
		return ls.reuseLane(l, priority)
	}
	out, err := l.sender.AddLane()
	l.addLaneErr = err
	if errors.Is(err, link.ErrCorrupt) {
		ls.cutOff(l)
	}
	if err != nil {
		return nil
	}
	ls.lanesMade++
	ln := &Lane{out: out, link: l, id: ls.lanesMade, priority: priority}
	l.lanes = append(l.lanes, ln)
	if l.sender.SubscriberState() != link.Open { // a draining subscriber may not have seen the lane
		ls.stopSendingToLeaver(l)
		return nil
	}
	return ln
}

// reuseLane gives an empty lane another priority, which the subscriber learns from the header of its next run.
// A Ring that has no empty lane loses the samples of its shortest.
func (ls *Links) reuseLane(l *Link, priority int) *Lane {
	ln, unread := l.shortestLane()
	if ln == nil || unread > 0 && l.kind != link.Ring {
		return nil
	}
	ls.router.invalidate()
	if unread > 0 {
		ls.evictAllBut(ln, 0)
		ln.signalEviction()
	}
	if l.target == nil { // its cursor was corrupt
		return nil
	}
	ln.priority = priority
	ln.misses = 0
	return ln
}

// shortestLane returns the lane with the fewest unread samples, of those that no delivery needs, or nil.
func (l *Link) shortestLane() (shortest *Lane, least int) {
	least = math.MaxInt
	for _, ln := range slices.Backward(l.lanes) { // so that the lanes used first keep their priorities
		if ln.deliveries > 0 || ln.offerPending {
			continue
		}
		if unread := ln.out.Len(); unread < least || unread == least && ln.priority < shortest.priority {
			shortest, least = ln, unread
		}
		if least == 0 {
			break
		}
	}
	return shortest, least
}

// room returns how many samples a lane takes now. A Ring takes any number, and a link that gets
// no more samples holds up nobody. The subscriber's cursor is loaded only if less than wanted is known to be free.
func (ls *Links) room(ln *Lane, wanted int) int {
	l := ln.link
	if l.kind == link.Ring || l.target == nil {
		return math.MaxInt
	}
	room := ln.knownRoom()
	if room < wanted {
		room = l.capacity - ln.out.Len()
		ls.checkCursor(ln)
		if l.cutOff {
			return math.MaxInt
		}
	}
	if room <= 0 || l.maxBlock < 0 {
		return max(room, 0)
	}
	// A queue that blocks for a bounded time must not make the publisher wait for memory
	// instead. So it takes one sample at a time, and none once it has its share.
	if ls.hasItsShare(l) {
		ls.reclaimFrom(l)
		if ls.hasItsShare(l) {
			return 0
		}
	}
	return 1
}

// hasItsShare reports whether a link that blocks for a bounded time owes as much memory as all such
// links leave between them. That is half the pool if it is alone, and never all of it however many there are.
func (ls *Links) hasItsShare(l *Link) bool {
	payloads, envelopes := ls.store.payloads, ls.store.envelopes
	left := payloads.Size() - payloads.Idle() - min(ls.boundedBytes, payloads.InUse())
	return l.ledger.bytes > 0 && (l.ledger.bytes >= left || l.ledger.envelopeBytes >= envelopes.Size()-envelopes.InUse())
}

// checkCursor cuts a subscriber off if a look at the lane has found its cursor impossible.
func (ls *Links) checkCursor(ln *Lane) {
	if ln.out.Corrupt() {
		ls.cutOff(ln.link)
	}
}
