package fanin

import "github.com/samepage-ipc/samepage/ipc/internal/link"

// Redelivered reports whether a member was given the samples before.
func (h *Held) Redelivered() bool { return h.descriptor.Count&link.Redelivered != 0 }

// Conclude tells a member's publisher what became of a job, the first time that it
// is called for it. The sample stays held.
func (q *Queue) Conclude(h *Held, tag uint64, kind link.ReturnKind) {
	if !h.Live(tag) {
		return
	}
	index := int(tag % link.MaxBatch)
	if h.original != nil {
		h, index = h.original, h.index
	}
	if h.concluded&(1<<index) != 0 {
		return
	}
	h.concluded |= 1 << index
	q.giveBack(h.lane, h.descriptor.Token+link.Token(index), 1, kind)
	// A publisher that took the return before it went has counted the job itself.
	if kind != link.Acknowledged && !h.lane.link.receiver.Wake() && h.lane.in.Returns.Len() > 0 {
		q.stranded++
	}
}

// Stranded returns how many jobs a member has given up with no publisher to take them back.
func (q *Queue) Stranded() uint64 { return q.stranded }

// Irreplaceable returns how many of a member's unread jobs have no publisher any more.
func (q *Queue) Irreplaceable() (jobs int) {
	for _, l := range q.links {
		if !q.config.Member || !l.receiver.HungUp() {
			continue
		}
		for _, ln := range l.lanes {
			jobs += q.count(ln)
			q.look(ln)
		}
	}
	return jobs
}
