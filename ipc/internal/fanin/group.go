package fanin

import (
	"cmp"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Conclude tells a member's publisher what became of a job, the first time that it
// is called for it. The sample stays held.
func (q *Queue) Conclude(h *Held, t Tag, kind link.ReturnKind) {
	if !h.Live(t) {
		return
	}
	q.closeRun()
	if h = cmp.Or(h.original, h); h.concluded&t.bit() != 0 {
		return
	}
	h.concluded |= t.bit()
	q.giveBack(h.lane, slab.Set{Block: h.block, Units: t.bit()}, kind)
	// A publisher that took the return before it went has counted the job itself.
	if kind != link.Acknowledged && !h.lane.link.receiver.WakePublisher() && h.lane.in.ReturnsUnread() {
		q.stranded++
	}
}

// Stranded returns how many jobs a member has given up with no publisher to take them back.
func (q *Queue) Stranded() uint64 { return q.stranded }

// Irreplaceable returns how many of a member's unread jobs have no publisher any more.
func (q *Queue) Irreplaceable() (jobs int) {
	q.closeRun()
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
