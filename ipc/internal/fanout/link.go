package fanout

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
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
	detailed     bool   // its descriptors need a time or marks
	marks        uint16 // for the sample that is being sent
	lanes        []*Lane
	skipped      uint64 // not yet reported in a descriptor
	finished     bool   // the subscriber has been told that nothing will follow
	abandoned    bool   // the subscriber has closed, and its unread samples are back
	cut          bool   // what it owes stays reserved until it disconnects
	index        int    // in Fanout.links; negative unless connected
	full         error
	subscriber   uint64 // its ID, for reports
	group        *group
	counted      bool // it is a member of the CountGroup
}

// Lane is one priority of a link.
type Lane struct {
	out       link.Out
	link      *Link
	alone     [1]*Lane // a route of just this lane
	priority  int
	credit    int // pushes known to fit
	waiting   int // deliveries that wait for this lane
	strikes   int // misses in a row
	unread    int // at the last of them; fewer means that the subscriber has taken one
	blockedIn uint64
	offered   bool // a member's: a delivery has yet to learn what became of its offer

	// For a seat.
	seatOf   *group
	orphans  []orphan
	unsorted bool
	unwanted map[*Target]bool // members known to match none of the orphans
}

func (f *Fanout) connect(t *Target) error {
	l := &Link{
		target: t, index: -1, who: t.Who, subscriber: t.ID, kind: t.Queue,
		capacity: min(t.Capacity, f.maxBuffers()), patience: t.Patience, timestamps: t.Timestamps || f.config.Timestamps,
	}
	l.group, l.detailed = t.group, l.timestamps
	l.counted = t.group != nil && t.group.name == f.config.CountGroup
	replay := f.historyFor(t.matches)
	geometry := link.Geometry{Kind: l.kind, Capacity: l.capacity}
	if l.kind != link.Ring {
		geometry.Capacity += len(replay)
	}
	l.laneCapacity = geometry.Capacity
	// With room for all that the link can owe, a release never waits.
	geometry.Returns = geometry.Capacity + t.MaxHeld + link.MaxBatch + maxUnharvested
	if l.group == nil {
		geometry.Returns = min(geometry.Returns, f.maxBuffers())
	} else { // a job can come back in two steps, and be given again between them
		geometry.Returns *= 2
	}

	var err error
	if l.sender, err = f.config.Connect(t, l, geometry); errors.Is(err, errs.ErrGone) {
		f.drop(t)
		return nil
	} else if err != nil {
		return fmt.Errorf("%w: key %q: cannot link to %s: %w", errs.ErrLimit, f.config.Key, t.Who, err)
	}
	t.link, l.index = l, len(f.links)
	f.links = append(f.links, l)
	delete(f.unlinked, t)
	f.reroute()
	f.replay(l, replay, t.matches)
	return nil
}

func (f *Fanout) maxBuffers() int {
	if f.config.Slots > 0 {
		return f.config.Slots
	}
	return f.payloads.Size() / pool.Align
}

// laneOf returns a link's lane for a priority, or nil if the link takes no more.
func (f *Fanout) laneOf(l *Link, priority int) *Lane {
	if l.target == nil {
		return nil
	}
	for _, ln := range l.lanes {
		if ln.priority == priority {
			return ln
		}
	}
	out, err := l.sender.AddLane(uint16(priority), func(d *link.Descriptor) { f.takeBack(l, d.Token, 1) })
	if err != nil {
		f.cutOff(l)
		return nil
	}
	ln := &Lane{out: out, link: l, priority: priority}
	ln.alone[0] = ln
	l.lanes = append(l.lanes, ln)
	if l.sender.SubscriberState() != link.Open {
		f.part(l)
		return nil
	}
	return ln
}

// finish tells the subscriber that nothing will follow, and stops sending.
func (f *Fanout) finish(l *Link, state link.State) {
	if t := l.target; t != nil {
		t.link, l.target = nil, nil
		f.reroute()
	}
	if !l.finished {
		l.finished = true
		l.sender.Finish(state)
	}
}

// retire finishes a link whose subscriber is not to be linked again.
func (f *Fanout) retire(l *Link) {
	if l.target != nil {
		f.drop(l.target)
	}
}

// part follows a sign that a subscriber wants no more, which its state must bear out.
func (f *Fanout) part(l *Link) {
	if state := l.sender.SubscriberState(); state == link.Draining || state == link.Closed {
		f.retire(l)
	} else {
		f.cutOff(l)
	}
}

func (f *Fanout) cutOff(l *Link) {
	if !l.cut {
		l.cut = true
		f.retire(l)
		f.config.CutOff(l.who)
	}
}

// checkLane cuts a subscriber off if it was caught with an impossible cursor.
func (f *Fanout) checkLane(ln *Lane) {
	if errors.Is(ln.out.Err(), link.ErrCursor) {
		f.cutOff(ln.link)
	}
}

// Review looks at each subscriber's state. It follows a flag.
func (f *Fanout) Review() {
	for _, l := range f.links {
		if l.cut || l.abandoned {
			continue
		}
		switch l.sender.SubscriberState() {
		case link.Open:
			if l.group != nil { // a job that it has given back goes ahead of later ones
				f.harvestLink(l)
			}
		case link.Draining:
			f.retire(l)
		case link.Closed:
			if f.retire(l); l.group != nil {
				f.reclaim(l)
				continue
			}
			f.Advance() // decides a rendezvous before its offer is taken back
			f.takeBackUnread(l)
		default:
			f.cutOff(l)
		}
	}
}

// takeBack settles samples on the word of a descriptor, which the subscriber can write.
func (f *Fanout) takeBack(l *Link, first link.Token, count int) {
	if l.cut {
		return
	}
	switch b := f.owed(l, first, count); {
	case l.group == nil || b.Count() == 0:
	case l.abandoned:
		f.adopt(l.group, b, link.Redelivered)
	case l.kind == link.Ring: // which evicts one at a time
		f.overflow(l.group, b)
	}
	f.settle(l, first, count)
}

func (f *Fanout) takeBackUnread(l *Link) {
	l.abandoned = true
	for _, ln := range l.lanes {
		if ln.out.Ring != nil {
			ln.out.Ring.Keep(0)
			continue
		}
		for d, left := range ln.out.FIFO.Unread() {
			f.takeBack(l, d.Token+link.Token(d.Samples()-left), left)
		}
	}
}

// Heard follows an event on a link's connection, over which a subscriber only
// hangs up or, as a member, says that it has given a job back.
func (f *Fanout) Heard(l *Link, hangup bool) {
	switch {
	case l.index < 0:
	case hangup:
		f.disconnect(l)
	case l.group != nil && l.sender.TakeWakeUps():
		f.harvestLink(l)
		f.Advance()
	default:
		f.cutOff(l)
		f.Advance()
	}
}

// disconnect frees all that a link owes.
func (f *Fanout) disconnect(l *Link) {
	if f.retire(l); l.group != nil && !f.closed {
		f.bequeath(l)
	}
	f.Advance() // while the lanes are still mapped
	fault.At("close/link-retired")
	f.settleAll(l)
	l.sender.Close()
	last := f.links[len(f.links)-1]
	f.links[l.index], last.index = last, l.index
	f.links, l.index = slices.Delete(f.links, len(f.links)-1, len(f.links)), -1
}
