package discovery

import (
	"cmp"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// publications is a session's open publishers.
type publications struct {
	byID  map[uint64]*Publication
	byKey domain.Index[*Publication]

	// Publishers set these within their gates, without the node's lock.
	owesLink     atomic.Bool // some publication's owesLink is set
	hasRingLinks atomic.Bool // some publisher may have a link to a Ring

	retryFailed bool // the last retryLinks did
}

func newPublications() publications {
	return publications{byID: map[uint64]*Publication{}, byKey: domain.Index[*Publication]{}}
}

func (ps *publications) add(p *Publication) {
	ps.byID[p.Declaration.ID] = p
	ps.byKey.Add(p.Declaration.Key, p)
}

func (ps *publications) remove(p *Publication) {
	delete(ps.byID, p.Declaration.ID)
	ps.byKey.Delete(p.Declaration.Key, p)
}

// distribute gives each publisher the changes to subscribers that it matches.
func (ps *publications) distribute(changes []domain.Change) {
	matching := map[*Publication][]domain.Change{}
	for _, c := range changes {
		if c.Role != domain.Subscriber {
			continue
		}
		for p := range ps.byKey.Candidates(c.Key) {
			if p.matches(&c) {
				matching[p] = append(matching[p], c)
			}
		}
	}
	for p, changes := range matching {
		p.apply(changes)
	}
}

// retractLapsed tells the publishers of the subscriptions that a peer dropped while it had no
// directory. The peer is one that has just been found in a new directory.
func (ps *publications) retractLapsed(peer *domain.Peer) {
	for _, p := range ps.byID {
		var lapsed []domain.Change
		p.Waiter.Update(func() { lapsed = p.Fanout.Targets.MissedRetractions(peer) })
		p.apply(lapsed)
	}
}

// retryLinks tries again for all links that could not be made. Of a row of failures it returns only the first.
func (ps *publications) retryLinks() error {
	if owed := ps.owesLink.Swap(false); !owed {
		return nil
	}
	ps.shedRings()
	hasRingRoom := link.SpareRingLinks() > 0
	var failure error
	for _, p := range ps.byID {
		if owed := p.owesLink.Swap(false); owed {
			failure = cmp.Or(failure, p.retryLinks(hasRingRoom))
		}
	}
	failedBefore := ps.retryFailed
	ps.retryFailed = failure != nil
	if failedBefore {
		return nil
	}
	return failure
}

// shedRings gives up links to Rings, which can do without, if the process is nearly out of
// descriptors or mappings. It precedes whatever takes some and cannot do without.
func (ps *publications) shedRings() {
	if !ps.hasRingLinks.Load() {
		return
	}
	excess := link.ExcessRingLinks()
	for excess > 0 && ps.hasRingLinks.Load() {
		ps.hasRingLinks.Store(false) // until some publisher turns out to have had one
		for _, p := range ps.byID {
			var shed bool
			p.Waiter.Update(func() { shed = p.Fanout.UnlinkedRings.ShedLink() })
			if !shed {
				continue
			}
			ps.hasRingLinks.Store(true)
			excess--
			if excess == 0 {
				return
			}
		}
	}
}
