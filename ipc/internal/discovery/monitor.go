package discovery

import (
	"maps"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// monitor is a connection to a peer from which links are expected. It carries nothing, and closes
// when the peer goes. It costs the peer a descriptor, so all of a session's expectations share it.
type monitor struct {
	peer         *domain.Peer
	conn         *socket.Conn
	expectations map[*expectation]struct{}
}

// monitors is a session's open monitors.
type monitors struct {
	byPeer map[*domain.Peer]*monitor
	// failed is the expectations whose peers have gone, until their ends have been reported.
	failed []*expectation
}

// add has an expectation's peer monitored. It takes over conn, a connection to that peer.
func (ms *monitors) add(e *expectation, peer *domain.Peer, conn *socket.Conn, poller *socket.Poller) error {
	m := ms.byPeer[peer]
	if m != nil {
		conn.Close()
	} else {
		m = &monitor{peer, conn, map[*expectation]struct{}{}}
		if err := poller.Watch(conn, func(bool) { ms.peerGone(m) }); err != nil {
			conn.Close()
			return err
		}
		ms.byPeer[peer] = m
	}
	m.expectations[e] = struct{}{}
	e.monitor = m
	return nil
}

// remove undoes add, and closes a monitor that no other expectation needs.
func (ms *monitors) remove(e *expectation) {
	m := e.monitor
	delete(m.expectations, e)
	if len(m.expectations) == 0 {
		m.conn.Close()
		ms.forget(m)
	}
}

func (ms *monitors) peerGone(m *monitor) {
	ms.failed = slices.AppendSeq(ms.failed, maps.Keys(m.expectations))
	ms.forget(m)
}

func (ms *monitors) forget(m *monitor) {
	if ms.byPeer[m.peer] == m {
		delete(ms.byPeer, m.peer)
	}
}

// reportDeadPublishers reports the end of each expected publisher whose session has gone without
// linking. It does so only once every link that was sent to that subscriber has been attached.
func (n *Node) reportDeadPublishers() {
	if len(n.monitors.failed) == 0 {
		return
	}
	n.acceptor.retry()
	n.acceptor.accept()
	var later []*expectation
	for _, e := range n.monitors.failed {
		s := e.subscription
		if n.failures().missingLink(s) != nil {
			later = append(later, e)
			continue
		}
		s.Waiter.Update(func() {
			for source, key := range e.keys {
				s.expected.reportGone(source, key)
			}
		})
	}
	n.monitors.failed = later
}
