package ipc

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// upkeepEvery is how often a session checks that its entry is still there.
// systemd's RemoveIPC and cleaners of temporary files delete live ones.
const upkeepEvery = time.Second

// Everything here but keepUp needs the session's lock.

func (s *Session) entry() *domain.Entry { return s.entries[len(s.entries)-1] }

// enter makes a new entry, without declarations.
func (s *Session) enter() (*domain.Entry, error) {
	entry, err := s.domain.Enter(s.config.Name)
	if err != nil {
		return nil, err
	}
	err = s.poller.Watch(entry.Inquiries, s.heardInspector)
	for _, listener := range entry.Doors {
		err = cmp.Or(err, s.poller.Watch(listener, func(bool) { s.accept(false) }))
	}
	tallies := map[*Subscriber]wake.Tally{}
	for _, sub := range s.subscribers {
		if err == nil && sub.declaration.Queue == link.Ring {
			tallies[sub], err = entry.Board.OpenTally(sub.declaration.Slot, sub.declaration.ID)
		}
	}
	if err != nil {
		entry.Leave()
		return nil, errors.Join(err, entry.Board.Close())
	}
	for sub, tally := range tallies {
		sub.change(func() { sub.tallies = append(sub.tallies, tally) })
	}
	link.Register(entry.Board)
	s.entries = append(s.entries, entry)
	s.showLife()
	return entry, nil
}

func (s *Session) keepUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.upkeep.Reset(upkeepEvery)
	err := s.restore()
	if err != nil && !s.absent {
		s.warn("ipc: cannot enter the domain again, and will keep trying", "dir", s.domain.Path, "cause", err)
	}
	s.absent = err != nil
	if s.any() {
		s.catchUpLocked(true)
	}
	if s.view.Denied {
		s.read()
	}
	if s.unlinked.Swap(false) {
		s.relink()
	}
	s.showLife()
	for _, sub := range s.subscribers {
		sub.warnOfRefusals()
		sub.expectUnlinked()
		sub.reportUnlinkedEnds()
	}
}

// restore enters the domain again if any part of the entry has been deleted.
// The old one's board stays in use for peers that have it.
func (s *Session) restore() error {
	if old := s.entry(); !old.Intact() {
		entry, err := s.enter()
		if err != nil {
			return err
		}
		s.warn("ipc: the session's entry was deleted, so it has entered the domain again", "dir", s.domain.Path)
		fault.At("reenter/entered")
		s.hub.Add(entry.Board)
		s.view.Own(entry)
		s.unrestored, s.restoring = append(s.unrestored, old.Abandon()...), true
		s.accept(false) // the last that came to the old one
	}
	if !s.restoring {
		return nil
	}
	if err := s.entry().Resume(s.entries[0], s.unrestored); err != nil {
		return err
	}
	fault.At("reenter/declared")
	subscribers := slices.DeleteFunc(slices.Clone(s.unrestored), func(c domain.Claim) bool { return c.Role != domain.Subscriber })
	if err := errors.Join(s.refresh(), s.announce(subscribers, hangUp)); err != nil {
		return err
	}
	s.unrestored, s.restoring = nil, false
	return nil
}

// retractLapsed follows a refresh that has found peers in new entries.
func (s *Session) retractLapsed() {
	for _, peer := range s.view.Resumed {
		for _, p := range s.publishers {
			var lapsed []domain.Change
			p.change(func() { lapsed = p.out.Router.Lapsed(peer) })
			p.apply(lapsed)
		}
	}
	s.view.Resumed = nil
}

func hangUp(_ *domain.Peer, conn *socket.Conn, _ []domain.Claim) error {
	conn.Close()
	return nil
}

func (s *Session) declare(claim domain.Claim) error {
	if err := s.restore(); err != nil {
		return err
	}
	return s.entry().Declare(claim)
}

func (s *Session) undeclare(claims []domain.Claim) error {
	s.unrestored = slices.DeleteFunc(s.unrestored, func(c domain.Claim) bool { return slices.Contains(claims, c) })
	return s.entry().Retract(claims...)
}
