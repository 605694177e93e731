package fanin

import (
	"cmp"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Jobs tells the publishers of a group's member what has become of their jobs, where a plain
// release would not. It also counts stranded jobs: those that the member has given up when their
// publisher was no longer there to take them back.
//
// A member gives a job up and then checks whether the publisher has hung up. A publisher that closes
// hangs up and then reads the returns and the member's state. So at least one of them counts the job.
type Jobs struct {
	queue    *Queue
	stranded uint64
}

// Report tells a job's publisher that it has been Acknowledged, Forfeited or Declined. Only the first
// report for a job counts. The member still holds the sample, and the publisher pins it until its release.
func (js *Jobs) Report(h *HeldRun, t Tag, outcome link.ReturnKind) {
	if !h.Live(t) {
		return
	}
	js.queue.closeRun()
	h = cmp.Or(h.original, h)
	if h.pinned&t.bit() != 0 {
		return
	}
	h.pinned |= t.bit()
	js.queue.sendReturn(h.lane, slab.Set{Block: h.block, Units: t.bit()}, outcome)
	if outcome == link.Acknowledged {
		return
	}
	woken := h.lane.link.receiver.WakePublisher()
	// A publisher that took the return before it went has counted the job itself.
	if !woken && h.lane.reader.ReturnsUnread() {
		js.stranded++
	}
}

// countDiscarded counts the unread jobs of a discarded link as stranded, if its publisher has hung
// up. The link's state must have been stored first.
func (js *Jobs) countDiscarded(l *Link, unread uint64) {
	if js.queue.config.Member && unread > 0 && l.receiver.HungUp() {
		js.stranded += unread
	}
}

// Stranded returns how many jobs have been stranded in all.
func (js *Jobs) Stranded() uint64 { return js.stranded }

// UnreadWithoutPublisher returns how many jobs would be stranded if the member read no more.
func (js *Jobs) UnreadWithoutPublisher() (jobs int) {
	q := js.queue
	q.closeRun()
	for _, l := range q.Links.all {
		if !q.config.Member || !l.receiver.HungUp() {
			continue
		}
		for _, ln := range l.lanes {
			jobs += q.merger.countUnread(ln)
			q.merger.refreshFront(ln)
		}
	}
	return jobs
}
