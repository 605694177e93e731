package discovery

import (
	"cmp"
	"maps"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// expectedPublishers is the publishers that match a subscriber and have no link to it. Their
// session may be stopped, or the subscriber may be a Ring for which there was no room. They count
// among its publishers all the same, and their ends are reported, so that a stream is never taken
// to be over too soon, nor waited on for ever.
//
// Its methods run within the subscriber's gate, unless they say that they take it.
type expectedPublishers struct {
	subscription *Subscription
	bySource     map[uint64]*expectation

	// hasSuspended says that the queue has publishers that have given up their links.
	// The queue sets it, without the node's lock.
	hasSuspended     atomic.Bool
	missedAtLastLook uint64 // by findUnlinked
}

// expectation is those of one subscriber's expected publishers that were found together in one session.
type expectation struct {
	subscription *Subscription
	monitor      *monitor
	keys         map[uint64]string // by source
}

// beginSearch precedes the reading of declarations for add. Until endSearch the queue remembers the
// links that finish, so that their publishers are not expected again. A publisher whose link
// finished earlier has retracted its declaration by now.
func (x *expectedPublishers) beginSearch() {
	queue := x.subscription.Queue
	queue.CatchUp(queue.Generation)
	queue.Links.TrackDeparted()
}

func (x *expectedPublishers) endSearch() { x.subscription.Queue.Links.ForgetDeparted() }

// add expects those of a peer's publishers that are neither linked nor expected. It is a
// [reachedFunc], and takes the gate.
func (x *expectedPublishers) add(peer *domain.Peer, conn *socket.Conn, publishers []domain.Declaration) (err error) {
	s := x.subscription
	e := &expectation{subscription: s, keys: map[uint64]string{}}
	s.Waiter.Update(func() {
		for _, p := range publishers {
			// The publisher behind Session.Put links only when it has a sample for the subscriber.
			if !p.AnyKey && x.bySource[p.ID] == nil && !s.Queue.Links.HasPublisher(p.ID) {
				e.keys[p.ID] = p.Key
			}
		}
		if len(e.keys) == 0 {
			conn.Close()
			return
		}
		err = s.node.monitors.add(e, peer, conn, s.node.poller)
		if err != nil {
			return
		}
		for source := range e.keys {
			x.bySource[source] = e
		}
	})
	return err
}

// remove stops expecting a publisher, if it was expected.
func (x *expectedPublishers) remove(source uint64) {
	e := x.bySource[source]
	if e == nil {
		return
	}
	delete(x.bySource, source)
	delete(e.keys, source)
	if len(e.keys) == 0 {
		x.subscription.node.monitors.remove(e)
	}
}

func (x *expectedPublishers) removeAll() {
	for source := range x.bySource {
		x.remove(source)
	}
}

// removeUnwanted stops expecting the publishers that no expression of the subscriber's meets any more.
func (x *expectedPublishers) removeUnwanted() {
	for source, e := range x.bySource {
		if !x.subscription.wants(e.keys[source]) {
			x.remove(source)
		}
	}
}

// reportGone reports the end of a publisher that is known to have gone without a link. It died,
// unless it has counted its end in the subscriber's miss counters.
func (x *expectedPublishers) reportGone(source uint64, key string) {
	x.reportEnd(source, key, cmp.Or(x.subscription.misses.takeEnd(source), fanin.Died))
}

func (x *expectedPublishers) reportEnd(source uint64, key string, cause fanin.Cause) {
	x.remove(source)
	x.subscription.Queue.Ends.Add(fanin.End{Key: key, Source: source, Cause: cause})
}

// findUnlinked expects the publishers that have given up their links to a Ring, or could make
// none, and reports those of the former that have gone. It takes the gate.
func (x *expectedPublishers) findUnlinked() {
	s := x.subscription
	missed := s.misses.total()
	hadSuspended := x.hasSuspended.Swap(false)
	missedMore := s.config.ReportEnds && missed != x.missedAtLastLook
	if s.withdrawn || !hadSuspended && !missedMore {
		return
	}
	x.missedAtLastLook = missed

	var suspended map[uint64]string
	s.Waiter.Update(func() {
		suspended = maps.Clone(s.Queue.Links.Suspended)
		x.beginSearch()
	})
	searchErr := s.node.announce(s.declarations(), x.add)
	s.node.acceptor.accept()
	s.Waiter.Update(func() {
		x.endSearch()
		for source, key := range suspended {
			x.resolveSuspended(source, key, searchErr)
		}
	})
}

// resolveSuspended decides, after a search, what has become of a publisher that gave up its link.
func (x *expectedPublishers) resolveSuspended(source uint64, key string, searchErr error) {
	s := x.subscription
	_, stillSuspended := s.Queue.Links.Suspended[source]
	switch {
	case !stillSuspended, x.bySource[source] != nil, !s.wants(key): // it is linked again, expected, or of no concern
	case searchErr != nil, s.node.catalog.Publishes(source, key): // it may live, and could not be monitored
		x.hasSuspended.Store(true)
		return
	default:
		x.reportGone(source, key)
	}
	delete(s.Queue.Links.Suspended, source)
}

// maxEndsAtOnce bounds the work of reportUnlinkedEnds, since a peer can write any count.
const maxEndsAtOnce = 1 << 16

// reportUnlinkedEnds reports the ends that publishers have counted in the miss counters. A counter does
// not say whose they are, so they go to the expected publishers whose declarations have gone, and the
// rest to nobody in particular. It takes the gate.
func (x *expectedPublishers) reportUnlinkedEnds() {
	s := x.subscription
	if ended, closed := s.misses.pendingEnds(); ended+closed == 0 {
		return
	}
	if err := s.node.refresh(); err != nil {
		return // the next upkeep tries again
	}
	s.node.acceptor.accept()
	s.Waiter.Update(func() {
		for source, e := range x.bySource {
			key := e.keys[source]
			if s.node.catalog.Publishes(source, key) {
				continue
			}
			if cause := s.misses.takeEnd(source); cause != 0 {
				x.reportEnd(source, key, cause)
			}
		}
		for range maxEndsAtOnce {
			if x.hasSuspended.Load() { // the rest may be the ends of suspended publishers
				return
			}
			cause := s.misses.takeAnyEnd()
			if cause == 0 {
				return
			}
			x.reportEnd(0, s.config.Key, cause)
		}
	})
}
