package fanout

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Link is the way to one subscriber. It outlives its target until its
// connection closes, because the subscriber may still hold samples.
type Link struct {
	ledger
	sender       *link.Sender
	target       *Target // nil once nothing more is sent
	who          string
	kind         link.Kind
	capacity     int
	laneCapacity int // also has room for history
	patience     time.Duration
	timestamps   bool
	lanes        []*Lane
	skipped      uint64 // not yet reported in a run
	finished     bool   // the subscriber has been told that nothing will follow
	abandoned    bool   // the subscriber reads no more, and its unread samples are back
	cut          bool   // what it owes stays reserved until it disconnects
	index        int    // in Links.all; negative unless connected
	full         error
	subscriber   uint64 // its ID, for reports
	group        *group
	counted      bool // it is a member of the CountGroup
	peer         *domain.Peer
	unseen       bool  // it is a Ring's, whose session may not have run since it was made
	unmapped     error // why the last lane could not be added
}

// Lane is one priority of a link.
type Lane struct {
	out       link.LaneWriter
	link      *Link
	id        uint64 // tells it from every other lane that the publisher has had
	priority  int
	waiting   int // deliveries that wait for this lane
	strikes   int // misses in a row
	unread    int // at the last of them; fewer means that the subscriber has taken one
	blockedIn uint64
	offered   bool // a member's: a delivery has yet to learn what became of its offer

	// For a seat.
	seatOf   *group
	avoids   uint64 // the member that forfeited these orphans, if one did
	orphans  []orphan
	unsorted bool
	unwanted map[*Target]bool // members known to match none of the orphans
}

// Links is every link that may owe something.
type Links struct {
	f            *Fanout
	all          []*Link
	unharvested  int // bytes sent since the last harvest
	boundedBytes int // owed by links of bounded patience
}

func (ls *Links) connect(t *Target) error {
	f := ls.f
	maxBuffers := f.store.payloads.Size() / f.store.payloads.Footprint(1)
	l := &Link{
		ledger: ledger{store: &f.store}, target: t, index: -1, who: t.Who, subscriber: t.ID, kind: t.Queue,
		capacity: min(t.Capacity, maxBuffers), patience: t.MaxBlock, timestamps: t.Timestamps || f.config.Timestamps,
		group: t.group, counted: t.group != nil && t.group.name == f.config.CountGroup, peer: t.Peer,
	}
	if l.patience >= 0 {
		l.boundedBytes = &ls.boundedBytes
	}
	history := sync.OnceValue(func() []*sample { return f.firstHistory(t) })
	geometry := link.LaneConfig{Kind: l.kind, Capacity: l.capacity}
	if l.kind != link.Ring {
		geometry.Capacity += len(history())
	}
	l.laneCapacity = geometry.Capacity
	// With room for all that the link can owe, and the return that stays open, a release never waits.
	geometry.ReturnCapacity = geometry.Capacity + t.MaxHeld + maxUnharvested
	if l.group == nil {
		geometry.ReturnCapacity = min(geometry.ReturnCapacity, maxBuffers) + 1
	} else { // a job can come back in two steps, and be given again between them
		geometry.ReturnCapacity *= 2
	}

	var err error
	if l.sender, err = f.config.Connect(t, l, geometry); errors.Is(err, errs.ErrGone) {
		f.Router.drop(t)
		return nil
	}
	if err != nil && l.kind == link.Ring && f.Router.refuse(t, err) == nil {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w: key %q: cannot link to %s: %w", errs.ErrShortage, f.config.Key, t.Who, err)
	}
	t.link, l.index, l.unseen = l, len(ls.all), l.tallied()
	ls.all = append(ls.all, l)
	delete(f.Router.unlinked, t)
	f.Router.reroute()
	if t.refusal != nil {
		f.Router.replayAfterRefusal(t, history())
	} else {
		f.replay(l, history(), t.served)
	}
	f.Router.giveBeforeDeliveries(t)
	return nil
}

// laneOf returns a link's lane for a priority. It is nil if the link takes no more,
// if another cannot be mapped, or else if every lane of a FIFO is busy with another priority.
func (ls *Links) laneOf(l *Link, priority int) *Lane {
	if l.target == nil {
		return nil
	}
	for _, ln := range l.lanes {
		if ln.priority == priority {
			return ln
		}
	}
	if len(l.lanes) == link.MaxLanes {
		return ls.reassign(l, priority)
	}
	out, err := l.sender.AddLane()
	if errors.Is(err, link.ErrCorrupt) {
		ls.cutOff(l)
	}
	if l.unmapped = err; err != nil {
		return nil
	}
	ln := &Lane{out: out, link: l, id: ls.f.nextPass(), priority: priority}
	l.lanes = append(l.lanes, ln)
	if l.sender.SubscriberState() != link.Open {
		ls.part(l)
		return nil
	}
	return ln
}

// reassign gives an empty lane another priority, which its runs tell the subscriber.
// A ring that has none loses what is in its shortest.
func (ls *Links) reassign(l *Link, priority int) *Lane {
	var (
		shortest *Lane
		least    = math.MaxInt
	)
	for _, ln := range slices.Backward(l.lanes) { // so that those first used keep theirs
		if ln.waiting > 0 || ln.offered {
			continue
		}
		if unread := ln.out.Len(); unread < least || unread == least && ln.priority < shortest.priority {
			shortest, least = ln, unread
		}
		if least == 0 {
			break
		}
	}
	if shortest == nil || least > 0 && l.kind != link.Ring {
		return nil
	}
	ls.f.Router.reroute()
	if least > 0 {
		ls.takeBackEvicted(shortest, shortest.out.Ring.Keep(0))
		shortest.signalEviction()
	}
	if l.target == nil { // its cursor was corrupt
		return nil
	}
	shortest.priority, shortest.strikes = priority, 0
	return shortest
}

// knownRoom returns a lane's spare capacity as of the last look at its cursor. It is negative
// only for a ring, which may have to evict.
func (ln *Lane) knownRoom() int {
	tail, head := ln.out.Queue.Cursors()
	room := ln.link.capacity - int(head-tail)
	if ln.link.kind != link.Ring {
		return max(room, 0)
	}
	return room
}

// room returns how many samples a lane takes now. It loads the subscriber's cursor
// only if less than what is wanted is known to be free.
func (ls *Links) room(ln *Lane, wanted int) int {
	l := ln.link
	if l.kind == link.Ring || l.target == nil {
		return math.MaxInt
	}
	room := ln.knownRoom()
	if room < wanted {
		room = l.capacity - ln.out.Len()
		if ls.checkLane(ln); l.cut {
			return math.MaxInt
		}
	}
	if room <= 0 || l.patience < 0 {
		return max(room, 0)
	}
	// A queue that may be skipped must not make the publisher wait for memory instead.
	if ls.pinsItsShare(l) {
		ls.harvestLink(l)
		if ls.pinsItsShare(l) {
			return 0
		}
	}
	return 1
}

// pinsItsShare reports whether a link pins as much as such links leave between
// them: half the pool if it is alone, and never all of it however many there are.
func (ls *Links) pinsItsShare(l *Link) bool {
	payloads, envelopes := l.store.payloads, l.store.envelopes
	left := payloads.Size() - payloads.Idle() - min(ls.boundedBytes, payloads.InUse())
	return l.bytes > 0 && (l.bytes >= left || l.envelopeBytes >= envelopes.Size()-envelopes.InUse())
}

// skip counts a sample that a subscriber should have had.
func (ls *Links) skip(l *Link) {
	ls.f.Writer.closeRun()
	l.skipped++
	if fault.Enabled {
		fault.At("publish/skipping")
	}
	l.sender.CountSkipped()
}

// signalEviction tells a subscriber that asks that the lane has lost entries.
func (ln *Lane) signalEviction() {
	barrier.Own()
	ln.out.Signal()
}

// finish tells the subscriber that nothing will follow, and stops sending.
func (ls *Links) finish(l *Link, state link.State) {
	if t := l.target; t != nil {
		t.link, l.target = nil, nil
		ls.f.Router.reroute()
	}
	if !l.finished {
		l.finished = true
		l.sender.Finish(state)
	}
}

// retire finishes a link whose subscriber is not to be linked again.
func (ls *Links) retire(l *Link) {
	if l.target != nil {
		ls.f.Router.drop(l.target)
	}
}

// part follows a sign that a subscriber wants no more, which its state must bear out.
func (ls *Links) part(l *Link) {
	if state := l.sender.SubscriberState(); state == link.Draining || state == link.Closed {
		ls.retire(l)
	} else {
		ls.cutOff(l)
	}
}

func (ls *Links) cutOff(l *Link) {
	if !l.cut {
		l.cut = true
		ls.retire(l)
		ls.f.config.CutOff(l.who)
	}
}

// checkLane cuts a subscriber off if it was caught with an impossible cursor.
func (ls *Links) checkLane(ln *Lane) {
	if ln.out.Corrupt() {
		ls.cutOff(ln.link)
	}
}

// Arm asks every subscriber to flag the publisher when it takes or releases.
func (ls *Links) Arm() {
	for _, l := range ls.all {
		l.sender.Arm()
	}
}

// Review looks at each subscriber's state. It follows a flag.
func (ls *Links) Review() {
	for _, l := range ls.all {
		if l.cut || l.abandoned {
			continue
		}
		switch l.sender.SubscriberState() {
		case link.Open:
			if l.group != nil { // a job that it has given back goes ahead of later ones
				ls.harvestLink(l)
			}
		case link.Draining:
			ls.retire(l)
		case link.Closed:
			ls.retire(l)
			ls.reclaim(l)
		default:
			ls.cutOff(l)
		}
	}
}

// Heard follows an event on a link's connection, over which a subscriber only
// hangs up or, as a member, says that it has given a job back.
func (ls *Links) Heard(l *Link, hangup bool) {
	switch {
	case l.index < 0:
		return
	case hangup:
		ls.disconnect(l)
		return
	case l.group != nil && l.sender.TakeWakeUps():
		ls.harvestLink(l)
	default:
		ls.cutOff(l)
	}
	ls.f.Backlog.Advance()
}

// disconnect frees all that a link owes.
func (ls *Links) disconnect(l *Link) {
	ls.retire(l)
	if l.group != nil && !ls.f.closed {
		ls.f.Groups.requeueHeld(l)
	}
	ls.f.Backlog.Advance() // while the lanes are still mapped
	fault.At("close/link-retired")
	l.settleAll()
	l.sender.Close()
	last := ls.all[len(ls.all)-1]
	ls.all[l.index], last.index = last, l.index
	ls.all, l.index = slices.Delete(ls.all, len(ls.all)-1, len(ls.all)), -1
}

// settle takes payloads back from a link, which is cut off unless it owes them.
func (ls *Links) settle(l *Link, payloads slab.Set) {
	if !l.cut && !l.settle(payloads) {
		ls.cutOff(l)
	}
}
