package ipc

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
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
			return err
		}
		s.tallies = append(s.tallies, tally)
	}
	s.session.hadRing = true
	s.session.showLife()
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

// unlinkedEnds returns how many publishers have ended and closed with no link, and are yet to be reported.
func (s *Subscriber) unlinkedEnds() (ended, closed uint64) {
	for _, tally := range s.tallies {
		moreEnded, moreClosed := tally.Ends()
		ended, closed = ended+moreEnded, closed+moreClosed
	}
	return ended - min(ended, s.endsTaken.ended), closed - min(closed, s.endsTaken.closed)
}

// takeUnlinkedEnd is takeAnyUnlinkedEnd, unless the tallies show that a publisher is not among them.
func (s *Subscriber) takeUnlinkedEnd(source uint64) fanin.Cause {
	if !slices.ContainsFunc(s.tallies, func(t wake.Tally) bool { return t.MayHaveEnded(source) }) {
		return 0
	}
	return s.takeAnyUnlinkedEnd()
}

// takeAnyUnlinkedEnd returns the cause of one of them, or zero. It needs the session's lock.
func (s *Subscriber) takeAnyUnlinkedEnd() fanin.Cause {
	switch ended, closed := s.unlinkedEnds(); {
	case closed > 0:
		s.endsTaken.closed++
		return fanin.Closed
	case ended > 0:
		s.endsTaken.ended++
		return fanin.Ended
	}
	return 0
}

// reportUnlinkedEnds needs the session's lock. A tally does not say who they were, so
// they stand for expected publishers whose claims have gone, and failing that for nobody.
func (s *Subscriber) reportUnlinkedEnds() {
	if ended, closed := s.unlinkedEnds(); ended+closed == 0 || s.session.refresh() != nil {
		return
	}
	s.session.accept(false)
	const most = 1 << 16 // at a time, since a peer can write any count
	s.change(func() {
		for source, e := range s.expected {
			key := e.keys[source]
			if s.session.view.Publishes(source, key) {
				continue
			}
			if cause := s.takeUnlinkedEnd(source); cause != 0 {
				s.stopExpecting(source)
				s.queue.Report(fanin.End{Key: key, Source: source, Cause: cause})
			}
		}
		for i := 0; i < most && !s.suspended.Load(); i++ { // or else they may be those of suspended ones
			cause := s.takeAnyUnlinkedEnd()
			if cause == 0 {
				break
			}
			s.queue.Report(fanin.End{Key: s.key, Cause: cause})
		}
	})
}
