package fanout

import "github.com/samepage-ipc/samepage/ipc/internal/domain"

// Lapsed returns the retractions that were missed while a peer had no entry. They
// show as claims that a link has kept alive, and that its new entry lacks.
func (f *Fanout) Lapsed(peer *domain.Peer) (changes []domain.Change) {
	for _, t := range f.byID {
		if !peer.Succeeds(t.Peer) {
			continue
		}
		for key := range t.exprs {
			if claim := (domain.Claim{Endpoint: t.Endpoint, Key: key}); !peer.Has(claim) {
				changes = append(changes, domain.Change{Peer: peer, Claim: claim, Event: domain.Retracted})
			}
		}
	}
	return changes
}
