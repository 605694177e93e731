package fanin

import "slices"

// levels is the priorities that a queue's lanes have, highest first.
type levels []*level

// join returns the level for a priority, and counts one more lane in it.
func (vs *levels) join(priority int) *level {
	i, found := slices.BinarySearchFunc(*vs, priority, func(v *level, p int) int { return p - v.priority })
	if !found {
		*vs = slices.Insert(*vs, i, &level{priority: priority})
	}
	v := (*vs)[i]
	v.lanes++
	return v
}

// leave undoes join, and drops a level that has no lane left.
func (vs *levels) leave(v *level) {
	v.lanes--
	if v.lanes == 0 {
		*vs = slices.DeleteFunc(*vs, func(other *level) bool { return other == v })
	}
}

// follow moves a lane to the level of its front's priority, if that is another.
func (vs *levels) follow(ln *Lane) {
	if int(ln.front.Run.Priority) != ln.level.priority {
		vs.move(ln)
	}
}

// move is the rare part of follow. It leaves the lane out of the new level's heap.
func (vs *levels) move(ln *Lane) {
	waiting := ln.waiting
	ln.clearFront()
	vs.leave(ln.level)
	ln.level = vs.join(int(ln.front.Run.Priority))
	ln.setWaiting(waiting)
	ln.topics.reset() // each topic has the priority in it
}

// level is the lanes of one priority.
type level struct {
	// heap is those that have a front, as a binary heap with the earliest ticket first.
	// Package container/heap would be a quarter of the cost of a receive.
	heap     []*Lane
	priority int
	lanes    int // with a front or without
	waiting  int // the sum of the lanes' counts
}

// push adds a lane to the heap.
func (v *level) push(ln *Lane) {
	ln.heapIndex = len(v.heap)
	v.heap = append(v.heap, ln)
	v.fix(ln)
}

// remove takes a lane out of the heap.
func (v *level) remove(ln *Lane) {
	last := v.heap[len(v.heap)-1]
	v.heap = v.heap[:len(v.heap)-1]
	if last != ln {
		last.heapIndex = ln.heapIndex
		v.fix(last)
	}
	ln.heapIndex = noFront
}

// fix moves a lane up or down the heap, from its heapIndex to the place for its front's ticket.
func (v *level) fix(ln *Lane) {
	heap, i := v.heap, ln.heapIndex
	ticket := ln.front.Run.Ticket
	for i > 0 {
		parent := (i - 1) / 2
		if ticket >= heap[parent].front.Run.Ticket {
			break
		}
		heap[parent].heapIndex = i
		heap[i] = heap[parent]
		i = parent
	}
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].front.Run.Ticket < heap[child].front.Run.Ticket {
			child++
		}
		if ticket <= heap[child].front.Run.Ticket {
			break
		}
		heap[child].heapIndex = i
		heap[i] = heap[child]
		i = child
	}
	ln.heapIndex = i
	heap[i] = ln
}
