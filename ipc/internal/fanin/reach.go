package fanin

import (
	"errors"
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
)

// A subscriber maps a pool only as far as the samples that it takes. Short of address space, it maps each
// sample by itself, unmaps the pools that it holds nothing of, and goes on with whatever precedes an obstacle.

// Obstacle is a link or a lane that cannot be mapped. The zero value is none.
type Obstacle struct {
	Err   error
	Since uint64 // none of its samples has an earlier turn
}

// runEnd returns how far into the pool an entry of a run could reach, however corrupt.
func runEnd(header *link.RunHeader) uint64 {
	return header.Offset + link.MaxRun*uint64(header.Stride)*link.Unit + link.MaxEntrySize
}

// mapHead maps all that a lane's head refers to, given its payload. It leaves out what
// lies beyond the pool: the head may be torn, and is judged once it has been taken.
func (q *Queue) mapHead(ln *Lane, start, size uint64, mayRun bool) bool {
	l, header, topic := ln.link, &ln.head.Run, ln.head.Entry.Topic()
	q.closeWindows()
	if mayRun {
		l.growView(runEnd(header)) // or else each sample is taken by itself
	}
	if _, doubt := recent(ln.topics.byNumber, topic); doubt != 0 && topic != link.DefaultTopic && topic != link.TopicInEnvelope {
		if !q.mapRange(l, l.arena, link.ChunkBytes) {
			return false
		}
		if cell, n := q.findCell(l, topic); !q.mapRange(l, cell, n) {
			return false
		}
	}
	if header.EnvelopeSize != 0 && !q.mapRange(l, l.envelopeAt(header), uint64(header.EnvelopeSize)*link.Unit) {
		return false
	}
	return q.mapRange(l, start, size+1)
}

func (l *Link) envelopeAt(header *link.RunHeader) uint64 {
	return l.arena + uint64(header.Envelope)*link.Unit
}

// findCell returns no bytes if the directory is not mapped.
func (q *Queue) findCell(l *Link, cell uint32) (start, n uint64) {
	directory := q.slice(l, l.arena, link.ChunkBytes)
	if directory == nil {
		return 0, 0
	}
	start, n = link.FindCell(directory, cell)
	return l.arena + start, n
}

func (l *Link) has(start, n uint64) bool {
	size := uint64(l.receiver.Pool.Size())
	return start <= size && n <= size-start
}

// slice returns a range of the pool that the head refers to, or nil if that is not mapped.
func (q *Queue) slice(l *Link, start, n uint64) []byte {
	if mapped := uint64(len(l.pool)); start <= mapped && n <= mapped-start {
		return l.pool[start:][:n:n]
	}
	for _, w := range q.windows {
		if mem := w.Slice(int(start), int(n)); l.has(start, n) && mem != nil {
			return mem
		}
	}
	return nil
}

func (q *Queue) mapRange(l *Link, start, n uint64) bool {
	if !l.has(start, n) || l.growView(start+n) {
		return true
	}
	w, err := l.receiver.Pool.Window(int(start), int(n))
	if err != nil && q.unmapIdlePools(l) {
		w, err = l.receiver.Pool.Window(int(start), int(n))
	}
	if q.unmappable = err; err != nil {
		q.closeWindows()
		return false
	}
	q.windows = append(q.windows, w)
	return true
}

// closeWindows ends those of a head that has not been taken.
func (q *Queue) closeWindows() {
	closeAll(q.windows)
	q.windows = nil
}

func closeAll(windows []mapping.Window) {
	for _, w := range windows {
		w.Close()
	}
}

// growView reports whether the link's view reaches so far.
func (l *Link) growView(n uint64) bool {
	if view := l.receiver.Pool; n > uint64(len(l.pool)) && l.has(0, n) && mapping.Affordable(max(int(n), 2*len(l.pool))) {
		_ = link.GrowPool(view, int(l.arena), int(n), l.held > 0) // a window will say why, if that fails too
		l.pool = view.Bytes()
	}
	return n <= uint64(len(l.pool))
}

// unmapOld needs no closed run, since the open one lies in the last mapping.
func (l *Link) unmapOld() {
	if l.held == 0 && l.receiver.Pool.HasOld() {
		l.receiver.Pool.UnmapOld()
	}
}

func (q *Queue) unmapIdlePools(except *Link) (unmapped bool) {
	q.closeRun()
	for _, l := range q.links {
		if l != except && l.held == 0 && l.receiver.Pool.Shrink() {
			l.pool, unmapped = l.receiver.Pool.Bytes(), true
			for _, ln := range l.lanes {
				ln.topics.reset() // a topic that is known is taken to be mapped
			}
		}
	}
	return unmapped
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
		q.obstacle = Obstacle{l.unmapped, min(q.obstacle.Since, l.receiver.NextLaneTicket())}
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
	q.unmapIdlePools(nil)
	for _, l := range slices.Clone(q.incomplete) {
		q.review(l)
	}
	q.Seen = 0
}
