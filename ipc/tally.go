package ipc

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// A publisher that cannot link to a Ring goes on without it, and counts the samples in a
// tally on the board of the Ring's session.

// openTallies needs the session's lock, and precedes the subscriber's first claim.
func (s *Subscriber) openTallies() error {
	if s.declaration.Queue != link.Ring {
		return nil
	}
	for _, entry := range s.session.entries {
		tally, err := entry.Board.OpenTally(s.declaration.Slot, s.declaration.ID)
		if err != nil {
			return fmt.Errorf("writing to the domain %s: %w", s.session.domain.Path, err)
		}
		s.tallies = append(s.tallies, tally)
	}
	return nil
}

// missedUnlinked needs the gate or the session's lock.
func (s *Subscriber) missedUnlinked() uint64 {
	missed := s.refused
	for _, tally := range s.tallies {
		missed += tally.Missed()
	}
	return missed
}

// warnOfRefusals needs the session's lock. With no link there may never be a sample that shows the loss.
func (s *Subscriber) warnOfRefusals() {
	if missed := s.missedUnlinked(); missed > 0 && !s.refusalsLogged {
		s.refusalsLogged = true
		s.session.warn("ipc: a subscriber has missed samples, since it was stopped or a process is at a limit; "+
			"shmctl doctor tells if that goes on. Further losses are only counted", "key", s.key, "samples", missed)
	}
}
