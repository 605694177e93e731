package merge

import (
	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
)

// Redelivered reports whether the samples were first given to another member.
func (h *Held) Redelivered() bool { return h.descriptor.Count&lane.Redelivered != 0 }

// Forfeit releases a sample without telling its publisher, which thus finds it
// owed when the link closes.
func (q *Queue) Forfeit(h *Held, tag uint64) {
	if !h.Live(tag) {
		return
	}
	ln := h.lane
	if h.original != nil {
		ln = h.original.lane
	}
	returns := ln.in.Returns
	ln.in.Returns = nowhere()
	q.Release(h, tag, 1)
	ln.in.Returns = returns
}

// nowhere returns a queue with room for one return, which nobody reads.
func nowhere() *fifo.Producer[lane.Return] {
	mem := make([]byte, fifo.Size[lane.Return](1))
	_ = fifo.Init[lane.Return](mem, 1) // an allocation of that size is aligned
	returns, _ := fifo.NewProducer[lane.Return](mem)
	return returns
}
