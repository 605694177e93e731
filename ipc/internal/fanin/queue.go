// Package fanin is the inside of a subscriber: its links, the order in which
// their samples come out, and what it holds. It never blocks, and every call
// needs the subscriber's gate.
//
// Nothing that a publisher writes is trusted. Each sample is checked against
// the pool's bounds, and a publisher that fails a check is cut off.
package fanin

import (
	"iter"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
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
	// Suspended reports an addition to [Queue.Suspended].
	Suspended func()
	// CutOff reports a publisher from which nothing more will be taken.
	CutOff func(who string, cause error)
}

// Queue merges a subscriber's links.
type Queue struct {
	Cursor Cursor
	// solo is the lane of a queue that has only one, with nothing else to attend
	// to. The levels and the watch list are out of use meanwhile.
	solo *Lane
	// Seen is the session's news at the subscriber's last look.
	Seen   uint64
	waiter *wake.Waiter

	// Owner lets a sample find the gate that guards it.
	Owner any

	// Suspended is the keys of the publishers that have given up their links, by source, for the owner to clear.
	Suspended map[uint64]string

	config  Config
	links   []*Link
	buckets [wake.Buckets][]*Link
	watched []*Link  // the links that are polled; the rest are armed
	levels  []*level // highest priority first
	ends    []End

	// These leave out the open run.
	received uint64
	held     int
	spare    []*Held

	missed    uint64
	stranded  uint64 // jobs; see Stranded
	draining  bool
	lookAgain time.Duration // after the last Arm, if not zero

	unattached Obstacle
	incomplete []*Link  // with lanes that could not be mapped
	obstacle   Obstacle // the earliest of all those
	unmappable error
	windows    []mapping.Window // for the head that is being taken

	last       *Lane // that was taken from
	limiting   *Link // whose pool Take last found held to its limit
	topicBytes int
	departed   map[uint64]bool // sources, between Remember and Forget
}

// Cause is why a publisher went. Its values are those of ipc.Cause.
type Cause uint8

// The causes.
const (
	Ended Cause = iota + 1
	Closed
	Died
)

// End is a publisher's going, waiting to be reported.
type End struct {
	Key    string
	Source uint64
	Cause  Cause
}

// New returns a queue without links.
func New(config Config, owner any) *Queue {
	return &Queue{config: config, waiter: config.Waiter, Owner: owner, Suspended: map[uint64]string{}}
}

// Stats is a subscriber's counts.
type Stats struct {
	Received, Missed uint64
	Waiting, Held    int
}

// Stats brings the counts up to date.
func (q *Queue) Stats() Stats {
	q.Settle()
	stats := Stats{Received: q.Received(), Held: q.held}
	for _, l := range q.links {
		stats.Missed += l.receiver.Skipped()
		for _, ln := range l.lanes {
			waiting := uint64(q.count(ln))
			evicted := ln.evicted
			q.look(ln) // may find that some of them have been evicted since
			stats.Waiting += int(waiting - min(waiting, ln.evicted-evicted))
		}
	}
	stats.Missed += q.missed
	return stats
}

// Received returns the number of samples taken.
func (q *Queue) Received() uint64 { return q.received + q.Cursor.next - q.Cursor.counted }

// Lossy reports whether a ring has dropped a sample.
func (q *Queue) Lossy() bool { return q.missed != 0 }

// Publishers returns the publishers that have a link with samples still to come,
// and whether each has gone.
func (q *Queue) Publishers() iter.Seq2[*link.Hello, bool] {
	return func(yield func(*link.Hello, bool) bool) {
		for _, l := range q.links {
			if l.counts() && !yield(&l.receiver.Hello, l.finished) {
				return
			}
		}
	}
}

// Report adds an end, if the subscriber wants them.
func (q *Queue) Report(end End) {
	if q.config.ReportEnds {
		q.ends = append(q.ends, end)
		q.chooseMode()
	}
}

// Ends returns the number of ends that wait to be reported.
func (q *Queue) Ends() int { return len(q.ends) }

// NextEnd removes the oldest end.
func (q *Queue) NextEnd() End {
	end := q.ends[0]
	q.ends = q.ends[1:]
	q.chooseMode()
	return end
}

// Draining reports whether the queue takes no new samples.
func (q *Queue) Draining() bool { return q.draining }

// Drain makes every link finish once it is empty.
func (q *Queue) Drain() {
	q.draining = true
	q.chooseMode()
	unfenced := false
	for _, l := range q.links {
		l.receiver.Finish(link.Draining)
		unfenced = unfenced || !l.finished && l.receiver.Unfenced()
	}
	if unfenced { // each push is now in sight, or goes on to load the state
		barrier.Machine()
	}
	for _, l := range slices.Clone(q.links) {
		q.review(l)
	}
	q.Settle()
}

// Discard drops all that is unread, as missed, and all links.
func (q *Queue) Discard() {
	q.draining = true
	q.chooseMode()
	for len(q.links) > 0 {
		l := q.links[len(q.links)-1]
		l.cause = 0
		q.abandon(l)
	}
	q.ends = nil
}
