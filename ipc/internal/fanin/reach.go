package fanin

import (
	"errors"
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// A subscriber maps a pool only as far as the samples that it takes. Short of address space, it
// unmaps the pools that it holds nothing of, and goes on with whatever must come before the obstacle.

// Obstacle is a link or a lane that cannot be mapped. The zero value is none.
type Obstacle struct {
	Err   error
	Since uint64 // none of its samples has an earlier turn
}

// runEnd returns how far into the pool an entry of a run could reach, however corrupt.
func runEnd(header *link.Run) uint64 {
	return header.Offset + link.MaxRun*uint64(header.Stride)*link.Unit + link.MaxEntrySize
}

// mapHead maps all that a lane's head refers to, given where its payload ends. It leaves out
// what lies beyond the pool: the head may be torn, and is judged once it has been taken.
func (q *Queue) mapHead(ln *Lane, end uint64) bool {
	l, header, topic := ln.link, &ln.head.Run, ln.head.Entry.Topic()
	if header.EnvelopeSize != 0 {
		end = max(end, l.arena+(uint64(header.Envelope)+uint64(header.EnvelopeSize))*link.Unit)
	}
	if _, doubt := recent(ln.topics.byNumber, topic); doubt != 0 && topic != link.OwnTopic && topic != link.TopicInEnvelope {
		if !q.mapPool(l, l.arena+link.ChunkBytes) {
			return false
		}
		_, chunkEnd := link.FindCell(l.pool[l.arena:], topic)
		end = max(end, l.arena+chunkEnd)
	}
	return q.mapPool(l, end)
}

func (q *Queue) mapPool(l *Link, n uint64) bool {
	view := l.receiver.Pool
	if n <= uint64(len(l.pool)) || n > uint64(view.Size()) {
		return true
	}
	err := link.GrowPool(view, int(l.arena), int(n), l.held > 0)
	if err != nil && q.unmapIdlePools() {
		err = link.GrowPool(view, int(l.arena), int(n), l.held > 0)
	}
	l.pool, q.unmappable = view.Bytes(), err
	return err == nil
}

// unmapOld needs no closed run, since the open one lies in the last mapping.
func (l *Link) unmapOld() {
	if l.held == 0 && l.receiver.Pool.HasOld() {
		l.receiver.Pool.UnmapOld()
	}
}

func (q *Queue) unmapIdlePools() (any bool) {
	q.closeRun()
	for _, l := range q.links {
		if l.held == 0 && l.receiver.Pool.Shrink() {
			l.pool, any = l.receiver.Pool.Bytes(), true
			for _, ln := range l.lanes {
				ln.topics.reset() // a topic that is known is taken to be mapped
			}
		}
	}
	return any
}

// SetUnattached says what keeps links that have been sent from being attached.
func (q *Queue) SetUnattached(o Obstacle) {
	if o.Err != nil || q.unattached.Err != nil {
		q.unattached = o
		q.findObstacle()
	}
}

// attachLanes follows a look at a link's state, and reports false if it has cut the link off.
func (q *Queue) attachLanes(l *Link) bool {
	err := q.addLanes(l)
	if errors.Is(err, link.ErrCorrupt) {
		q.CutOff(l, err)
		return false
	}
	q.setUnmapped(l, err)
	return true
}

// setUnmapped notes why some of a link's lanes are not attached, or that all are.
func (q *Queue) setUnmapped(l *Link, err error) {
	if err == nil && l.unmapped == nil {
		return
	}
	q.incomplete = slices.DeleteFunc(q.incomplete, func(other *Link) bool { return other == l })
	if l.unmapped = err; err != nil {
		q.incomplete = append(q.incomplete, l)
	}
	q.findObstacle()
}

func (q *Queue) findObstacle() {
	q.obstacle = q.unattached
	if q.obstacle.Err == nil {
		q.obstacle.Since = math.MaxUint64
	}
	for _, l := range q.incomplete {
		q.obstacle = Obstacle{l.unmapped, min(q.obstacle.Since, l.receiver.NextLaneSince())}
	}
	q.chooseMode()
}

// Obstructed reports whether some link or lane cannot be mapped.
func (q *Queue) Obstructed() bool { return q.obstacle.Err != nil }

// Unmappable returns why Take has said so.
func (q *Queue) Unmappable() error { return q.unmappable }

func (q *Queue) obstructed() Status {
	q.unmappable = q.obstacle.Err
	return Unmappable
}

// Retry makes what room it can and tries the lanes again. It leaves the queue behind
// the news, so that its session tries the links.
func (q *Queue) Retry() {
	q.unmapIdlePools()
	for _, l := range slices.Clone(q.incomplete) {
		q.review(l)
	}
	q.Seen = 0
}
