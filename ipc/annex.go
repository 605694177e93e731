package ipc

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc/internal/annex"
)

// These are for layers whose payloads a device writes, or that lie in a device's
// own memory, as package tensor's do on a GPU.

// MaxFiles is the most Files in a [PublisherConfig].
const MaxFiles = annex.MaxFiles

// Annex is one mapping of a publisher's pool, with the descriptors that came
// beside it. Its Tenant method ties a layer's own state to their life.
type Annex = annex.Annex

// Annex returns the publisher's own mapping of its pool.
func (p *Publisher) Annex() *Annex { return p.out.Annex() }

// Annex returns the mapping that the sample lies in. It panics if the sample is stale.
func (s Sample) Annex() *Annex { return s.live().Annex() }

// Offset returns where the loan starts in its [Annex]'s pool. It panics if the loan is stale.
func (l Loan) Offset() int { return l.loan.Offset() }

// Reserve keeps the loan's memory from being lent again, evicted or unmapped until
// Unreserve, whether the loan is published or discarded meanwhile. It is for
// memory that a device is still writing. On a stale loan it does nothing.
func (l Loan) Reserve() {
	if p := l.publisher(); p != nil {
		p.gate.Enter()
		l.loan.Reserve()
		p.gate.Leave()
	}
}

// Unreserve ends the loan's reservation, if it has one. The loan may be stale.
func (l Loan) Unreserve() {
	if p := l.publisher(); p != nil {
		p.gate.Enter()
		p.out.Release(l.loan.Unreserve())
		p.leaveFreed()
	}
}

// awaitDevices lets devices finish what closed publishers have sent, since an exit would abandon it.
func (s *Session) awaitDevices(publishers []*Publisher) {
	ctx, cancel := context.WithTimeout(context.Background(), annex.SyncTimeout)
	defer cancel()
	for _, p := range publishers {
		if err := annex.Sync(ctx, p.Annex()); err != nil {
			s.warn("ipc: a device has not finished what was published", "key", p.claim.Key, "cause", err)
		}
	}
}
