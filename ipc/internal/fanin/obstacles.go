package fanin

import (
	"math"
	"slices"
)

// Obstacle is a link or a lane that cannot be mapped. It may have samples, so to keep their order
// the queue delivers only those that are certain to precede them. The zero value is no obstacle.
type Obstacle struct {
	Err    error
	Ticket uint64 // none of its samples has an earlier one
}

// obstacles is all that a queue cannot map.
type obstacles struct {
	earliest   Obstacle // of the two kinds below
	unattached Obstacle // among the links that the session has been sent, and cannot attach
	incomplete []*Link  // the attached links that have lanes which are not
}

// setLaneError notes why some of a link's lanes are not attached, or with nil that none is missing.
func (o *obstacles) setLaneError(l *Link, err error) {
	if err == nil && l.laneErr == nil {
		return
	}
	l.laneErr = err
	o.incomplete = slices.DeleteFunc(o.incomplete, func(other *Link) bool { return other == l })
	if err != nil {
		o.incomplete = append(o.incomplete, l)
	}
	o.findEarliest()
}

func (o *obstacles) findEarliest() {
	o.earliest = o.unattached
	if o.earliest.Err == nil {
		o.earliest.Ticket = math.MaxUint64
	}
	for _, l := range o.incomplete {
		o.earliest = Obstacle{Err: l.laneErr, Ticket: min(o.earliest.Ticket, l.receiver.NextLaneTicket())}
	}
}

// SetUnattached tells the queue of the earliest link that has been sent to it and cannot be
// attached, or with the zero value that there is none.
func (q *Queue) SetUnattached(obstacle Obstacle) {
	if obstacle.Err == nil && q.obstacles.unattached.Err == nil {
		return
	}
	q.obstacles.unattached = obstacle
	q.obstacles.findEarliest()
	q.updateOnlyLane()
}

// Obstructed reports whether some link or lane cannot be mapped.
func (q *Queue) Obstructed() bool { return q.obstacles.earliest.Err != nil }

// reportObstacle returns Unmappable, and makes the earliest obstacle the MapError.
func (q *Queue) reportObstacle() Status {
	q.mapErr = q.obstacles.earliest.Err
	return Unmappable
}

// MapError returns the failure for which Take has just said Unmappable.
func (q *Queue) MapError() error { return q.mapErr }

// RetryMapping frees what address space it can, and tries again to attach the missing lanes. It
// also leaves the queue Behind, so that catching up has the session try the unattached links again.
func (q *Queue) RetryMapping() {
	q.closeRun()
	q.mapper.shrinkIdleViews(nil)
	for _, l := range slices.Clone(q.obstacles.incomplete) {
		q.Links.refresh(l)
	}
	q.Generation = 0 // a session's starts at 1
}
