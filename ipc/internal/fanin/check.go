package fanin

import "github.com/samepage-ipc/samepage/ipc/internal/alias"

// Under SAMEPAGE_CHECK a queue is never solo and takes samples one by one, and
// its user gets only second handles. The quick paths thus need no test for it.

// exchange trades a sample that has just been taken for a second handle on it.
func (q *Queue) exchange(h *Held) *Held {
	second := q.Retain(h, h.Tag())
	second.Topic, second.Count = h.Topic, 1
	q.Release(h, h.Tag(), 1)
	return second
}

// beginAlias gives a second handle a pool of its own, which is just its payload.
func (h *Held) beginAlias() {
	h.pool, h.descriptor.Offset = alias.Of(h.original.Payload(uint64(h.index))), 0
	h.Attachment = alias.Of(h.original.Attachment)
}

func (h *Held) endAlias() {
	alias.End(h.pool)
	alias.End(h.Attachment)
	h.Topic = nil // or Claim would take its pool for the lane's
}
