package domain

import (
	"cmp"
	"path/filepath"
)

// Resume gives a new entry the claims of a deleted one. In the same step it names
// the session's first entry, so that a reader knows the claims to be complete and
// can tell which were retracted while it could not see that.
func (e *SessionDir) Resume(first *SessionDir, claims []Declaration) error {
	if e.header.Resumes != "" {
		return nil
	}
	if err := e.inheritMarks(first.marked); err != nil {
		return err
	}
	empty := e.journal
	e.header.Resumes = filepath.Base(first.path)
	e.claims, e.owed = make(map[Declaration]struct{}, len(claims)), retractionBytes(claims)
	for _, claim := range claims {
		e.claims[claim] = struct{}{}
	}
	err := e.rewrite()
	if err != nil {
		e.journal = empty
	}
	return err
}

// Succeeds reports whether p is a later entry of the session that had old.
func (p *Peer) Succeeds(old *Peer) bool {
	return p.header.Resumes == cmp.Or(old.header.Resumes, filepath.Base(old.path))
}

// Has reports whether the peer had the claim at the last Refresh.
func (p *Peer) Has(claim Declaration) bool { return p.claims[claim.Role][claim] }
