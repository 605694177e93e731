package fanin

// level is the lanes of one priority that have a sample in sight, as a binary heap with the
// earliest turn first. Package container/heap would be a quarter of the cost of a receive.
type level struct {
	heap     []*Lane
	priority int
	lanes    int
	waiting  int
}

func (v *level) push(ln *Lane) {
	ln.index = len(v.heap)
	v.heap = append(v.heap, ln)
	v.fix(ln)
}

func (v *level) remove(ln *Lane) {
	last := v.heap[len(v.heap)-1]
	v.heap = v.heap[:len(v.heap)-1]
	if last != ln {
		last.index = ln.index
		v.fix(last)
	}
	ln.index = -1
}

// fix moves a lane to its place, from its index.
func (v *level) fix(ln *Lane) {
	heap, i, turn := v.heap, ln.index, ln.head.Run.Ticket
	for parent := (i - 1) / 2; i > 0 && turn < heap[parent].head.Run.Ticket; parent = (i - 1) / 2 {
		heap[i], heap[parent].index = heap[parent], i
		i = parent
	}
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].head.Run.Ticket < heap[child].head.Run.Ticket {
			child++
		}
		if turn <= heap[child].head.Run.Ticket {
			break
		}
		heap[i], heap[child].index = heap[child], i
		i = child
	}
	heap[i], ln.index = ln, i
}
