package fanout

import (
	"fmt"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Link is the publisher's state for the link to one subscriber. It outlives its target until its
// connection closes, because the subscriber may still hold samples.
type Link struct {
	ledger ledger
	sender *link.Sender
	target *Target // nil once nothing more is sent
	lanes  []*Lane
	group  *group // nil unless the subscriber is a member

	kind         link.Kind
	capacity     int           // of each lane, as the subscriber asked
	laneCapacity int           // capacity, and room for the history that the link began with
	maxBlock     time.Duration // how long a publish waits for room; negative if without end
	timestamps   bool
	inCountGroup bool

	skipped uint64 // samples that it has missed, and that no run's header has told it of yet

	finished        bool // the subscriber has been told that nothing will follow
	stoppedReading  bool // the subscriber reads no more, so its unread jobs go back to their group
	cutOff          bool // it has corrupted the link; what it owes stays reserved until it disconnects
	awaitsHeartbeat bool // it is a remote Ring, whose session may not have run since the link was made

	index      int // in Links.all; negative unless connected
	peer       *domain.Peer
	subscriber uint64 // its ID
	who        string // describes the subscriber, for errors and reports
	errFull    error  // made on first use, since a caller may poll TryPublish
	addLaneErr error  // why the last lane could not be added
}

// mayStillRead reports whether the subscriber may still read the link's lanes, and can be believed.
func (l *Link) mayStillRead() bool { return !l.cutOff && !l.stoppedReading }

// fullError returns the error for a publish that gave up waiting for room in the link.
func (l *Link) fullError(key string) error {
	if l.errFull == nil {
		l.errFull = fmt.Errorf("%w: key %q: %s has no room; have it receive sooner, or give it a larger FIFO or a Ring",
			errs.ErrFull, key, l.who)
	}
	return l.errFull
}

// indeterminateError returns the error for a publish during which the subscriber was cut off.
func (l *Link) indeterminateError(key string) error {
	return fmt.Errorf("%w: key %q: %s corrupted its lane and was cut off; it may have the sample",
		errs.ErrIndeterminate, key, l.who)
}

// Links is every link whose connection is open. This file has their lives, lane.go their
// lanes, and reclaim.go the taking back of what they have been given.
type Links struct {
	all []*Link

	// Since the last reclaim.
	sentBytes  int
	grownBytes int // of pages that loans have touched for the first time

	boundedBytes int    // in the ledgers of links that block for a bounded time
	lanesMade    uint64 // gives each lane its ID
	rounds       uint64 // see newRound

	config      *Config
	phase       *phase
	store       *sampleStore
	targets     *Targets
	router      *Router
	writer      *Writer
	backlog     *Backlog
	redeliverer *Redeliverer
	drops       *dropLog
}

// maxBuffers returns the most payloads that can exist at once.
func (ls *Links) maxBuffers() int { return ls.store.payloads.Size() / ls.store.payloads.Footprint(1) }

// newLink returns a link for a target, not yet connected.
func (ls *Links) newLink(t *Target) *Link {
	l := &Link{
		ledger:       ledger{store: ls.store},
		target:       t,
		group:        t.group,
		kind:         t.Queue,
		capacity:     min(t.Capacity, ls.maxBuffers()),
		maxBlock:     t.MaxBlock,
		timestamps:   t.Timestamps || ls.config.Timestamps,
		inCountGroup: t.group != nil && t.group.name == ls.config.CountGroup,
		index:        -1,
		peer:         t.Peer,
		subscriber:   t.ID,
		who:          t.Who,
	}
	if l.maxBlock >= 0 {
		l.ledger.boundedBytes = &ls.boundedBytes
	}
	return l
}

// open sends a new link to its subscriber and adds it. Its lanes get room for so many samples beyond their capacity.
func (ls *Links) open(l *Link, extraCapacity int) (err error) {
	l.laneCapacity = l.capacity + extraCapacity
	// With room for all that the link can owe, and for the return that stays open, a release never waits.
	returns := l.laneCapacity + l.target.MaxHeld + maxUnreclaimed
	if l.group == nil {
		returns = min(returns, ls.maxBuffers()) + 1
	} else { // a job can come back in two steps, and be given again between them
		returns *= 2
	}
	l.sender, err = ls.config.SendLink(l.target, l, link.LaneConfig{Kind: l.kind, Capacity: l.laneCapacity, ReturnCapacity: returns})
	if err != nil {
		return err
	}
	l.target.link = l
	l.awaitsHeartbeat = l.isRemoteRing()
	l.index = len(ls.all)
	ls.all = append(ls.all, l)
	return nil
}

// skip counts a sample that a subscriber should have had, and will not get.
func (ls *Links) skip(l *Link) {
	ls.writer.closeRun() // the next run's header tells the subscriber where the gap is
	l.skipped++
	if fault.Enabled {
		fault.At("publish/skipping")
	}
	l.sender.CountSkipped()
}

// finish stops sending on a link, and tells the subscriber that nothing will follow.
func (ls *Links) finish(l *Link, state link.State) {
	if t := l.target; t != nil {
		t.link = nil
		l.target = nil
		ls.router.invalidate()
	}
	if !l.finished {
		l.finished = true
		l.sender.Finish(state)
	}
}

// stopSending finishes a link and forgets its target, so that the subscriber is not linked again.
func (ls *Links) stopSending(l *Link) {
	if l.target != nil {
		ls.targets.remove(l.target)
	}
}

// stopSendingToLeaver is stopSending for a link whose subscriber is no longer Open. If its state is
// not one that a subscriber may have, it is cut off.
func (ls *Links) stopSendingToLeaver(l *Link) {
	if state := l.sender.SubscriberState(); state == link.Draining || state == link.Closed {
		ls.stopSending(l)
	} else {
		ls.cutOff(l)
	}
}

// cutOff stops sending on a link that its subscriber has corrupted, and stops believing anything in it.
func (ls *Links) cutOff(l *Link) {
	if !l.cutOff {
		l.cutOff = true
		ls.stopSending(l)
		ls.config.OnCutOff(l.who)
	}
}

// Arm asks every subscriber to flag the publisher when it takes or releases.
func (ls *Links) Arm() {
	for _, l := range ls.all {
		l.sender.Arm()
	}
}

// Review acts on each subscriber's state. Call it when a flag has been raised, which does not say by whom.
func (ls *Links) Review() {
	for _, l := range ls.all {
		if !l.mayStillRead() {
			continue
		}
		switch l.sender.SubscriberState() {
		case link.Open:
			if l.group != nil { // a job that it has given back goes ahead of later ones
				ls.reclaimFrom(l)
			}
		case link.Draining:
			ls.stopSending(l)
		case link.Closed:
			ls.stopSending(l)
			ls.reclaimUnread(l)
		default:
			ls.cutOff(l)
		}
	}
}

// HandleEvent acts on an event on a link's connection. A subscriber may only hang up or,
// as a member, send a wake-up to say that it has given a job back.
func (ls *Links) HandleEvent(l *Link, hangup bool) {
	if l.index < 0 {
		return
	}
	if hangup {
		ls.disconnect(l)
		return
	}
	onlyWakeUps := false
	if l.group != nil {
		onlyWakeUps = l.sender.TakeWakeUps()
	}
	if onlyWakeUps {
		ls.reclaimFrom(l)
	} else {
		ls.cutOff(l)
	}
	ls.backlog.Advance()
}

// disconnect closes and removes a link, and frees all that it owes. A member's jobs go back to its group first.
func (ls *Links) disconnect(l *Link) {
	ls.stopSending(l)
	if l.group != nil && *ls.phase == running {
		ls.redeliverer.takeBackJobs(l)
	}
	ls.backlog.Advance() // sends the orphans to other members, and withdraws offers while the lanes are still mapped
	fault.At("close/link-retired")
	l.ledger.settleAll()
	l.sender.Close()

	last := len(ls.all) - 1
	ls.all[last].index = l.index
	ls.all[l.index] = ls.all[last]
	ls.all = slices.Delete(ls.all, last, last+1)
	l.index = -1
}
