package fanin

import (
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// Config describes a subscriber.
type Config struct {
	Kind       link.Kind
	Capacity   int
	MaxHeld    int
	ReportEnds bool
	Member     bool // of a group
	Waiter     *wake.Waiter
	// OnSuspended is called when a publisher has been added to [Links.Suspended].
	OnSuspended func()
	// OnCutOff is called when a publisher has broken the rules, and nothing more will be taken from it.
	OnCutOff func(who string, cause error)
}

// Queue is one subscriber's stream of samples, merged from all its links.
type Queue struct {
	// The fast paths touch only this first group of fields, and the start of the merger.

	Cursor Cursor
	// Generation is the session's as of the last CatchUp.
	Generation uint64
	waiter     *wake.Waiter
	// Owner is the subscriber, through which a sample finds the gate that guards it.
	Owner  any
	merger merger

	config   Config
	holdings holdings
	received uint64 // leaves out the open run; see Received
	missed   uint64 // leaves out what the publishers of present links have skipped

	Lag       Lag
	obstacles obstacles
	mapper    poolMapper
	topics    topicCache
	Ends      Ends
	Jobs      Jobs
	Links     Links

	linkAtLimit *Link // the one for which Take last said HoldsTooMuch
	mapErr      error // why Take last said Unmappable
}

// New returns a queue without links.
func New(config Config, owner any) *Queue {
	q := &Queue{config: config, waiter: config.Waiter, Owner: owner}
	q.merger = merger{queue: q, kind: config.Kind, capacity: config.Capacity}
	q.holdings = holdings{queue: q}
	q.Lag = Lag{cursor: &q.Cursor, capacity: config.Capacity}
	q.mapper = poolMapper{links: &q.Links}
	q.topics = topicCache{links: &q.Links, mapper: &q.mapper}
	q.Ends = Ends{queue: q}
	q.Jobs = Jobs{queue: q}
	q.Links = Links{queue: q, Suspended: map[uint64]string{}}
	return q
}

// CatchUp records the generation up to which the session has attached links, and looks at each
// link whose publisher has raised a flag.
func (q *Queue) CatchUp(generation uint64) {
	q.Generation = generation
	q.Links.refreshFlagged(q.waiter.TakeFlags())
}

// Arm asks every publisher to raise a flag at its next push. The caller must look once more before
// it sleeps, and sleep no later than [Queue.RecheckTime].
func (q *Queue) Arm() {
	if q.merger.onlyLane == nil {
		q.closeRun()
	}
	q.merger.armAll()
}

// RecheckTime returns when to arm and look again, in case an unfenced publisher has missed the
// last Arm. It returns the zero time if every publisher is certain to raise a flag.
func (q *Queue) RecheckTime() time.Time {
	if within := q.merger.pollList.recheckWithin; within != 0 {
		return time.Now().Add(within)
	}
	return time.Time{}
}

// updateOnlyLane lets the merger skip its work if the queue has one lane and nothing else to attend
// to, and otherwise makes it merge. Call it after changing anything that it tests.
func (q *Queue) updateOnlyLane() {
	q.closeRun()
	var only *Lane
	if len(q.Links.all) == 1 && q.Ends.Len() == 0 && !q.Draining() && !q.Obstructed() && !alias.Enabled {
		if l := q.Links.all[0]; len(l.lanes) == 1 && !l.finished {
			only = l.lanes[0]
		}
	}
	q.merger.setOnlyLane(only)
}

// Draining reports whether the queue takes no new samples.
func (q *Queue) Draining() bool { return q.merger.draining }

// Drain tells the publishers to send no more. Each link is retired once it has been read to its end.
func (q *Queue) Drain() {
	q.merger.draining = true
	q.updateOnlyLane()
	unfenced := false
	for _, l := range q.Links.all {
		l.receiver.Finish(link.Draining)
		if !l.finished && l.receiver.Unfenced() {
			unfenced = true
		}
	}
	if unfenced {
		barrier.Machine() // after it, each push either is visible or goes on to load the state
	}
	for _, l := range slices.Clone(q.Links.all) {
		q.Links.refresh(l)
	}
	q.merger.update()
}

// Discard retires all links, counts their unread samples as missed, and drops the ends that wait.
func (q *Queue) Discard() {
	q.merger.draining = true
	q.updateOnlyLane()
	q.Links.discardAll()
	q.Ends.pending = nil
}
