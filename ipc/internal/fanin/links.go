package fanin

import (
	"errors"
	"iter"
	"math/bits"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// Links is a queue's links, from when they are attached until they are retired.
type Links struct {
	queue  *Queue
	all    []*Link
	byFlag [wake.Buckets][]*Link // by the flag that their publishers raise

	// Suspended is the keys of the publishers that have given up their links to a Ring, by source.
	// Package discovery finds out what has become of each, and deletes it.
	Suspended map[uint64]string
	// departed is the sources whose links have been retired since TrackDeparted, or nil.
	departed map[uint64]bool
}

// Attach adds a link that has arrived.
func (ls *Links) Attach(r *link.Receiver) *Link {
	l := newLink(r)
	l.index = len(ls.all)
	ls.all = append(ls.all, l)
	bucket := link.FlagBucket(l.source())
	ls.byFlag[bucket] = append(ls.byFlag[bucket], l)
	delete(ls.Suspended, l.source())
	ls.queue.updateOnlyLane()
	fault.At("accept/attached")
	ls.refresh(l)
	return l
}

// remove undoes the listing of a link by Attach.
func (ls *Links) remove(l *Link) {
	last := len(ls.all) - 1
	ls.all[l.index] = ls.all[last]
	ls.all[l.index].index = l.index
	ls.all = slices.Delete(ls.all, last, last+1)
	bucket := link.FlagBucket(l.source())
	ls.byFlag[bucket] = slices.DeleteFunc(ls.byFlag[bucket], func(other *Link) bool { return other == l })
}

// refreshFlagged refreshes each link that has raised one of the given flags.
func (ls *Links) refreshFlagged(flags uint32) {
	for ; flags != 0; flags &= flags - 1 {
		bucket := &ls.byFlag[bits.TrailingZeros32(flags)]
		for i := len(*bucket) - 1; i >= 0; i-- { // backwards, since a refresh can remove the link
			l := (*bucket)[i]
			flagged := l.receiver.TakeFlag()
			if flagged {
				ls.refresh(l)
			}
		}
	}
}

// refresh reads a link's state, and then attaches any new lanes. It also has the link polled again,
// since a flag uses up its arming.
func (ls *Links) refresh(l *Link) {
	q := ls.queue
	q.closeRun()
	switch l.receiver.PublisherState() {
	case link.Open:
	case link.Ended:
		l.finish(Ended)
	case link.Closed:
		l.finish(Closed)
	case link.Suspended:
		l.suspended = !l.receiver.Hello.AnyKey
		l.finish(0)
	case link.Unlinked:
		l.finish(0)
	default:
		ls.CutOff(l, link.ErrCorrupt)
		return
	}
	err := ls.attachLanes(l)
	if errors.Is(err, link.ErrCorrupt) {
		ls.CutOff(l, err)
		return
	}
	q.obstacles.setLaneError(l, err)
	q.merger.pollSoon(l)
	q.updateOnlyLane()
}

// attachLanes attaches the lanes that a link's publisher has added, until one fails.
func (ls *Links) attachLanes(l *Link) error {
	for {
		reader, found, err := l.receiver.NextLane()
		if !found {
			return err
		}
		ln := &Lane{reader: reader, link: l}
		ln.topics.reset()
		ls.queue.merger.addLane(ln)
		l.lanes = append(l.lanes, ln)
	}
}

// HangUp handles the closing of a link's connection by its publisher. If that has not announced
// an end, it has died.
func (ls *Links) HangUp(l *Link) {
	q := ls.queue
	l.receiver.HangUp()
	if !l.retired {
		ls.refresh(l)
	}
	if l.retired {
		return
	}
	l.finish(Died)
	// A Ring that reports ends is told of a death at once, and misses what was unread.
	if l.cause == Died && q.config.ReportEnds && q.config.Kind == link.Ring && l.laneErr == nil {
		ls.discard(l)
	}
	q.updateOnlyLane()
	q.merger.update() // so that a subscriber that never reads does not collect links
}

// CutOff discards a link whose publisher has broken the rules. That counts as its death.
func (ls *Links) CutOff(l *Link, cause error) {
	if l.retired {
		return
	}
	ls.queue.config.OnCutOff(l.receiver.Hello.Who, cause)
	l.finished = true
	l.cause = Died
	ls.discard(l)
}

// discardAll discards every link, with no end of its own to report.
func (ls *Links) discardAll() {
	for len(ls.all) > 0 {
		l := ls.all[len(ls.all)-1]
		l.cause = 0
		ls.discard(l)
	}
}

// discard closes this end of a link and retires it. Its unread samples count as missed.
func (ls *Links) discard(l *Link) {
	q := ls.queue
	q.closeRun()
	_ = ls.attachLanes(l) // only to count their samples
	var unread uint64
	for _, ln := range l.lanes {
		unread += uint64(q.merger.countUnread(ln))
	}
	q.missed += unread
	l.receiver.Finish(link.Closed)
	q.Jobs.countDiscarded(l, unread)
	ls.retire(l)
}

// retire removes a link from which nothing more will be taken, and reports its publisher's end.
// It closes the link, or leaves that to the release of its last held sample.
func (ls *Links) retire(l *Link) {
	q := ls.queue
	l.retired = true
	if ls.departed != nil && l.countsAsPublisher() && !l.suspended {
		ls.departed[l.source()] = true
	}
	q.missed += l.receiver.Skipped()
	for _, ln := range l.lanes {
		q.merger.removeLane(ln)
	}
	l.forgetTopics()
	ls.remove(l)
	ls.reportRetired(l)
	q.obstacles.setLaneError(l, nil)
	q.updateOnlyLane()
	q.waiter.Notify()
	q.waiter.Heartbeat() // its session may not hear of the hang-up any more
	if l.held == 0 {
		l.receiver.Close()
	}
}

// reportRetired passes on that the publisher of a retired link has gone, or has suspended it.
// After a Remove and an Add a publisher can have two links, and its end must follow both.
func (ls *Links) reportRetired(l *Link) {
	q, hello := ls.queue, &l.receiver.Hello
	var other *Link
	for candidate := range ls.from(hello.Source) {
		other = candidate
		break
	}
	switch {
	case l.cause != 0 && other != nil:
		other.cause = l.cause
	case l.cause != 0:
		q.Ends.Add(End{Key: hello.Key, Source: hello.Source, Cause: l.cause})
	case l.suspended && other == nil && !q.Draining():
		ls.Suspended[hello.Source] = hello.Key
		q.config.OnSuspended()
	}
}

// from yields the links from one publisher.
func (ls *Links) from(source uint64) iter.Seq[*Link] {
	return func(yield func(*Link) bool) {
		for _, l := range ls.byFlag[link.FlagBucket(source)] {
			if l.source() == source && !yield(l) {
				return
			}
		}
	}
}

// Publishers yields each publisher that has a link with samples still to come, and whether it has gone.
func (ls *Links) Publishers() iter.Seq2[*link.Hello, bool] {
	return func(yield func(*link.Hello, bool) bool) {
		for _, l := range ls.all {
			if l.countsAsPublisher() && !yield(&l.receiver.Hello, l.finished) {
				return
			}
		}
	}
}

// HasPublisher reports whether Publishers has a source, or has had it since TrackDeparted.
func (ls *Links) HasPublisher(source uint64) bool {
	for l := range ls.from(source) {
		if l.countsAsPublisher() {
			return true
		}
	}
	return ls.departed[source]
}

// TrackDeparted makes HasPublisher remember the publishers whose links are retired from now on.
func (ls *Links) TrackDeparted() { ls.departed = map[uint64]bool{} }

// ForgetDeparted ends TrackDeparted.
func (ls *Links) ForgetDeparted() { ls.departed = nil }
