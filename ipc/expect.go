package ipc

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// expectation is the publishers of one session that a subscriber has matched and
// whose links have not come yet, as when that session is stopped. They count as
// its publishers, and a watch tells it if they die first.
//
// Changing one needs both the session's lock and the subscriber's gate.
type expectation struct {
	subscriber *Subscriber
	watch      *watch
	keys       map[uint64]string // by source
}

// watch is a connection to a peer, which closes when that goes. It costs the peer a
// descriptor, so all of a session's expectations share it.
type watch struct {
	peer         *domain.Peer
	conn         *socket.Conn
	expectations map[*expectation]struct{}
}

// watch takes over conn.
func (s *Session) watch(peer *domain.Peer, conn *socket.Conn) (*watch, error) {
	if w := s.watches[peer]; w != nil {
		conn.Close()
		return w, nil
	}
	w := &watch{peer, conn, map[*expectation]struct{}{}}
	if err := s.poller.Watch(conn, func(bool) {
		s.bereaved = slices.AppendSeq(s.bereaved, maps.Keys(w.expectations))
		s.forgetWatch(w)
	}); err != nil {
		conn.Close()
		return nil, err
	}
	s.watches[peer] = w
	return w, nil
}

func (s *Session) forgetWatch(w *watch) {
	if s.watches[w.peer] == w {
		delete(s.watches, w.peer)
	}
}

// remember has to come before the claims are read: a publisher whose link is
// gone by then has retracted its own.
func (s *Subscriber) remember() {
	s.queue.CatchUp(s.queue.Seen)
	s.queue.Remember()
}

// expect takes over conn.
func (s *Subscriber) expect(peer *domain.Peer, conn *socket.Conn, publishers []domain.Claim) (err error) {
	e := &expectation{subscriber: s, keys: map[uint64]string{}}
	s.change(func() {
		for _, p := range publishers {
			if !p.Everything && s.expected[p.ID] == nil && !s.queue.Knows(p.ID) {
				e.keys[p.ID] = p.Key
			}
		}
		if len(e.keys) == 0 {
			conn.Close()
			return
		}
		if e.watch, err = s.session.watch(peer, conn); err != nil {
			return
		}
		e.watch.expectations[e] = struct{}{}
		for source := range e.keys {
			s.expected[source] = e
		}
	})
	return err
}

func (s *Subscriber) stopExpecting(source uint64) {
	e := s.expected[source]
	if e == nil {
		return
	}
	delete(s.expected, source)
	if delete(e.keys, source); len(e.keys) > 0 {
		return
	}
	if delete(e.watch.expectations, e); len(e.watch.expectations) == 0 {
		e.watch.conn.Close()
		s.session.forgetWatch(e.watch)
	}
}

// expectUnlinked needs the session's lock. It expects the publishers that have given up their links
// or could make none, since they count among those that remain. It reports any of the former that have gone.
func (s *Subscriber) expectUnlinked() {
	missed := s.missedUnlinked()
	if !s.suspended.Swap(false) && (!s.reportsEnds || missed == s.missedAtLastLook) || s.withdrawn {
		return
	}
	s.missedAtLastLook = missed
	var before map[uint64]string
	s.change(func() {
		before = maps.Clone(s.queue.Suspended)
		s.remember()
	})
	err := s.session.announce(s.claims(), s.expect)
	s.session.accept(false)
	s.change(func() {
		s.queue.Forget()
		for source, key := range before {
			switch _, still := s.queue.Suspended[source]; {
			case !still || s.expected[source] != nil || !s.wants(key):
			case err != nil || s.session.view.Publishes(source, key):
				s.suspended.Store(true)
				continue
			default:
				s.queue.Report(fanin.End{Key: key, Source: source, Cause: cmp.Or(s.takeUnlinkedEnd(source), fanin.Died)})
			}
			delete(s.queue.Suspended, source)
		}
	})
}

// mourn reports the expected publishers whose sessions have gone without
// linking, once every link that they did send has been attached.
func (s *Session) mourn() {
	s.accept(true)
	s.bereaved = slices.DeleteFunc(s.bereaved, func(e *expectation) bool {
		sub := e.subscriber
		if s.of(sub) != nil {
			return false
		}
		sub.change(func() {
			for source, key := range e.keys {
				sub.stopExpecting(source)
				sub.queue.Report(fanin.End{Key: key, Source: source, Cause: cmp.Or(sub.takeUnlinkedEnd(source), fanin.Died)})
			}
		})
		return true
	})
}
