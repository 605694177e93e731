package ipc

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// expectation is the publishers of one session that a subscriber has matched and
// whose links have not come yet, as when that session is stopped. They count as
// its publishers, and the connection tells it if they die first.
//
// Changing one needs both the session's lock and the subscriber's gate.
type expectation struct {
	subscriber *Subscriber
	conn       *socket.Conn
	keys       map[uint64]string // by source
}

// remember has to come before the claims are read: a publisher whose link is
// gone by then has retracted its own.
func (s *Subscriber) remember() {
	s.queue.CatchUp(s.queue.Seen)
	s.queue.Remember()
}

// expect takes over conn.
func (s *Subscriber) expect(conn *socket.Conn, publishers []domain.Claim) (err error) {
	e := &expectation{s, conn, map[uint64]string{}}
	s.change(func() {
		for _, p := range publishers {
			if !p.Everything && s.expected[p.ID] == nil && !s.queue.Knows(p.ID) {
				e.keys[p.ID] = p.Key
			}
		}
		if len(e.keys) > 0 {
			err = s.session.poller.Watch(conn, func(bool) { s.session.bereaved = append(s.session.bereaved, e) })
		}
		if len(e.keys) == 0 || err != nil {
			conn.Close()
			return
		}
		for source := range e.keys {
			s.expected[source] = e
		}
	})
	return err
}

func (s *Subscriber) stopExpecting(source uint64) {
	if e := s.expected[source]; e != nil {
		delete(s.expected, source)
		if delete(e.keys, source); len(e.keys) == 0 {
			e.conn.Close()
		}
	}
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
				sub.queue.Report(fanin.End{Key: key, Source: source, Cause: fanin.Died})
			}
		})
		return true
	})
}
