package fanin

import (
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
)

// Link is the subscriber's state for one publisher. It is first open, then finished once its
// publisher pushes no more, and then retired once it has nothing left to take. It stays mapped
// after that for as long as any of its samples is held.
type Link struct {
	receiver *link.Receiver
	pool     []byte // the publisher's pool, as far as it is mapped
	arenaAt  uint64 // the offset of the pool's arena
	laneErr  error  // why some of its lanes are not attached
	lanes    []*Lane

	// These are the merger's.
	lanesWithFront int
	polled         bool // it is in the poll list; otherwise it is armed
	mustPoll       bool // the next poll must look at it, even if it has no new entry
	idlePolls      int  // since it last brought anything
	corrupt        bool // it is cut off at the next poll, when nobody is walking its lanes

	finished  bool
	suspended bool  // its publisher has given it up, and may make another
	cause     Cause // why its publisher has gone, or zero if that goes on
	retired   bool
	index     int // in Links.all

	missedSinceTake uint64 // for the next sample to report

	// The samples that the user holds of its pool, their bytes, and the limits on those.
	// They leave out the open run.
	held                                int
	heldPayloadBytes, heldEnvelopeBytes uint64
	maxPayloadBytes, maxEnvelopeBytes   uint64
}

func newLink(r *link.Receiver) *Link {
	return &Link{
		receiver:         r,
		pool:             r.Pool.Bytes(),
		arenaAt:          uint64(r.Hello.ArenaOffset()),
		maxPayloadBytes:  uint64(r.Hello.PayloadBytes) * 3 / 4,
		maxEnvelopeBytes: uint64(r.Hello.EnvelopeBytes) * 3 / 4,
	}
}

// source returns the publisher's ID.
func (l *Link) source() uint64 { return l.receiver.Hello.Source }

// finish notes that the publisher pushes no more, unless that is known. The cause is zero if the publisher goes on.
func (l *Link) finish(cause Cause) {
	if !l.finished {
		l.finished = true
		l.cause = max(cause, l.cause) // it may have a cause from its publisher's other link; see Links.reportRetired
	}
}

// countsAsPublisher reports whether the link stands for one of the subscriber's publishers, present
// or gone. It does not once its publisher has unlinked it and gone on.
func (l *Link) countsAsPublisher() bool { return !l.finished || l.cause != 0 || l.suspended }

// hasNewEntry reports whether any lane has an entry past those that have been counted. It does not
// see a ring's evictions, which the next take or count finds.
func (l *Link) hasNewEntry() bool {
	for _, ln := range l.lanes {
		if _, ahead := ln.reader.Queue.At(ln.reader.Queue.Position() + uint64(ln.waiting)); ahead >= 0 {
			return true
		}
	}
	return false
}

// inPool reports whether a range lies within the pool, mapped or not.
func (l *Link) inPool(start, n uint64) bool {
	size := uint64(l.receiver.Pool.Size())
	return start <= size && n <= size-start
}

// envelopeRange returns where in the pool a run's envelope lies.
func (l *Link) envelopeRange(header *link.RunHeader) (start, n uint64) {
	return l.arenaAt + uint64(header.Envelope)*link.Unit, uint64(header.EnvelopeSize) * link.Unit
}

// growView maps the pool's first n bytes if the process can afford that, and reports whether they are mapped.
func (l *Link) growView(n uint64) bool {
	if n > uint64(len(l.pool)) && l.inPool(0, n) && mapping.Affordable(max(int(n), 2*len(l.pool))) {
		view := l.receiver.Pool
		_ = link.GrowPool(view, int(l.arenaAt), int(n), l.held > 0) // a window will say why, if that fails too
		l.pool = view.Bytes()
	}
	return n <= uint64(len(l.pool))
}

// unmapOldViews unmaps the views that growView has replaced, once no held sample lies in them.
// A run may be open meanwhile, since that lies in the newest view.
func (l *Link) unmapOldViews() {
	if l.held == 0 && l.receiver.Pool.HasOld() {
		l.receiver.Pool.UnmapOld()
	}
}

// forgetTopics empties the topic tables of all its lanes.
func (l *Link) forgetTopics() {
	for _, ln := range l.lanes {
		ln.topics.reset()
	}
}

// Lane is the subscriber's state for one priority of a link. Once a lane is empty, its publisher
// may reuse it for another priority.
type Lane struct {
	reader link.LaneReader
	link   *Link
	topics topicTable

	evicted    uint64 // a ring's evictions, as last counted
	pushedUpTo uint64 // a position up to which entries are known to have been pushed
	predictor  payloadPredictor
	front      link.Front // a copy of the oldest entry and its run's header
	level      *level     // that of the front's priority

	// These are unused while the lane is the merger's onlyLane.
	heapIndex int // its place in the level's heap, or noFront
	waiting   int // how many entries it has at least, as last counted
}

// noFront is the heapIndex of a lane that was empty at the last look.
const noFront = -1

// hasFront reports whether the lane is in its level's heap, ordered by its front.
func (ln *Lane) hasFront() bool { return ln.heapIndex >= 0 }

// clearFront takes the lane out of its level's heap and count, as if it were empty.
func (ln *Lane) clearFront() {
	ln.setWaiting(0)
	if ln.hasFront() {
		ln.level.remove(ln)
		ln.link.lanesWithFront--
	}
}

// setWaiting sets the lane's count of entries, and its part of the level's.
func (ln *Lane) setWaiting(n int) {
	ln.level.waiting += n - ln.waiting
	ln.waiting = n
}
