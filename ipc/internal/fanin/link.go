package fanin

import (
	"math/bits"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Link is the way from one publisher. It stays mapped past its retirement for as
// long as any of its samples is held.
type Link struct {
	receiver *link.Receiver
	pool     []byte // as far as it is mapped
	arena    uint64 // where that starts in it
	unmapped error  // why it has lanes that are not attached
	lanes    []*Lane
	filled   int // lanes with a sample in sight

	watched   bool
	attention bool // the next poll must look at it, though it has no new entry
	idle      int  // polls since it last brought anything
	finished  bool // its publisher pushes no more
	suspended bool // though it goes on
	cause     Cause
	corrupt   bool // it is cut off at the next poll, when nobody is walking its lanes
	retired   bool
	index     int // in Queue.links

	unreported uint64 // missed since the last sample handed out

	// What is held of its pool, in bytes, and the limits.
	held                       int
	heldPayload, heldEnvelopes uint64
	maxPayload, maxEnvelopes   uint64
}

// Lane is one priority of a link. Once it is empty, its publisher may give it another.
type Lane struct {
	in     link.LaneReader
	link   *Link
	topics topics

	evicted uint64 // as last counted
	horizon uint64 // entries are known to have been pushed up to this position
	guess   guess
	head    link.Head
	level   *level

	// Outside solo mode.
	index   int // in the level's heap; negative while the lane looks empty
	waiting int // at least, as last counted
}

// Attach adds a link that has arrived.
func (q *Queue) Attach(r *link.Receiver) *Link {
	l := &Link{
		receiver: r, index: len(q.links),
		pool:         r.Pool.Bytes(),
		arena:        uint64(r.Hello.ArenaOffset()),
		maxPayload:   uint64(r.Hello.PayloadBytes) * 3 / 4,
		maxEnvelopes: uint64(r.Hello.EnvelopeBytes) * 3 / 4,
	}
	q.links = append(q.links, l)
	delete(q.Suspended, r.Hello.Source)
	bucket := &q.buckets[link.FlagBucket(r.Hello.Source)]
	*bucket = append(*bucket, l)
	q.chooseMode()
	fault.At("accept/attached")
	q.review(l)
	return l
}

// CatchUp follows the session's catching up with news, and takes the flags.
func (q *Queue) CatchUp(news uint64) {
	q.Seen = news
	for flags := q.waiter.TakeFlags(); flags != 0; flags &= flags - 1 {
		// Backwards, since reviewing a link can remove it.
		bucket := &q.buckets[bits.TrailingZeros32(flags)]
		for i := len(*bucket) - 1; i >= 0; i-- {
			if l := (*bucket)[i]; l.receiver.TakeFlag() {
				q.review(l)
			}
		}
	}
}

// review reads a link's state and then its lanes, and watches it again: it may
// have answered its arming.
func (q *Queue) review(l *Link) {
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
		q.CutOff(l, link.ErrCorrupt)
		return
	}
	if !q.attachLanes(l) {
		return
	}
	l.attention = true
	q.watch(l)
	q.chooseMode()
}

func (l *Link) finish(cause Cause) {
	if !l.finished {
		l.finished, l.cause = true, max(cause, l.cause) // an unlinked one may have inherited a cause
	}
}

func (q *Queue) addLanes(l *Link) error {
	for {
		in, found, err := l.receiver.NextLane()
		if !found {
			return err
		}
		ln := &Lane{in: in, link: l, index: -1, level: q.joinLevel(0)}
		ln.topics.reset()
		q.countEvicted(ln) // before it was attached
		l.lanes = append(l.lanes, ln)
	}
}

// HangUp follows the closing of a link's connection by its publisher.
func (q *Queue) HangUp(l *Link) {
	l.receiver.HangUp()
	if !l.retired {
		q.review(l)
	}
	if l.retired {
		return
	}
	if l.finish(Died); l.cause == Died && q.config.ReportEnds && q.config.Kind == link.Ring && l.unmapped == nil {
		q.abandon(l)
	}
	q.chooseMode()
	q.Settle() // so that a subscriber that never reads does not collect links
}

// CutOff drops a link whose publisher broke the rules.
func (q *Queue) CutOff(l *Link, cause error) {
	if !l.retired {
		q.config.CutOff(l.receiver.Hello.Who, cause)
		l.finished, l.cause = true, Died
		q.abandon(l)
	}
}

// abandon retires a link, and counts what is unread as missed.
func (q *Queue) abandon(l *Link) {
	q.closeRun()
	_ = q.addLanes(l)
	var unread uint64
	for _, ln := range l.lanes {
		unread += uint64(q.count(ln))
	}
	q.missed += unread
	l.receiver.Finish(link.Closed)
	if q.config.Member && unread > 0 && l.receiver.HungUp() { // after the store; pairs with Dispatcher.dismiss
		q.stranded += unread
	}
	q.retire(l)
}

func (q *Queue) retire(l *Link) {
	l.retired = true
	if q.departed != nil && l.counts() && !l.suspended {
		q.departed[l.receiver.Hello.Source] = true
	}
	q.missed += l.receiver.Skipped()
	for _, ln := range l.lanes {
		q.empty(ln)
		q.leaveLevel(ln.level)
		ln.topics.reset()
	}
	last := q.links[len(q.links)-1]
	q.links[l.index], last.index = last, l.index
	q.links = slices.Delete(q.links, len(q.links)-1, len(q.links))
	bucket := &q.buckets[link.FlagBucket(l.receiver.Hello.Source)]
	*bucket = slices.DeleteFunc(*bucket, func(other *Link) bool { return other == l })
	// After Remove and Add a publisher has two links, and its end follows both.
	twin := slices.IndexFunc(*bucket, func(other *Link) bool { return other.receiver.Hello.Source == l.receiver.Hello.Source })
	if l.cause != 0 && twin >= 0 {
		(*bucket)[twin].cause = l.cause
	} else if l.cause != 0 {
		q.Report(End{l.receiver.Hello.Key, l.receiver.Hello.Source, l.cause})
	} else if l.suspended && twin < 0 && !q.draining {
		q.Suspended[l.receiver.Hello.Source] = l.receiver.Hello.Key
		q.config.Suspended()
	}
	q.setUnmapped(l, nil)
	q.chooseMode()
	q.waiter.Notify()
	q.waiter.Heartbeat() // its session may not hear of the hang-up any more
	if l.held == 0 {
		l.receiver.Close()
	}
}

// chooseMode enters or leaves solo mode.
func (q *Queue) chooseMode() {
	q.closeRun()
	var solo *Lane
	if len(q.links) == 1 && len(q.ends) == 0 && !q.draining && !q.Obstructed() && !alias.Enabled {
		if l := q.links[0]; len(l.lanes) == 1 && !l.finished {
			solo = l.lanes[0]
		}
	}
	if old := q.solo; old != solo {
		if q.solo = solo; solo != nil {
			q.empty(solo)
		}
		if old != nil && !old.link.retired {
			old.link.attention = true
			q.watch(old.link)
		}
	}
}
