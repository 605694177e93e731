package discovery

import (
	"errors"
	"fmt"
	"sync"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// SubscriptionConfig describes a subscriber.
type SubscriptionConfig struct {
	// Endpoint is what peers are told. The node fills in the ID and the waiter.
	Endpoint         domain.Endpoint
	Key              string // the first expression, in canonical form
	ReportEnds       bool
	ExpectedEncoding string
	Owner            any // see [fanin.Queue.Owner]
	Gate             *gate.Gate

	// Created receives the subscription before any other callback runs, and before peers can find it.
	Created func(*Subscription)
	// SessionClosed runs within the gate, after the closing of the session has disconnected the subscriber.
	SessionClosed func()
}

// Subscription declares one subscriber's key expressions, and gives its queue the links that come.
type Subscription struct {
	Queue  *fanin.Queue
	Waiter *wake.Waiter

	node     *Node
	config   SubscriptionConfig
	endpoint domain.Endpoint
	stopped  chan struct{}

	// Changing these needs both the node's lock and the gate, so either is enough to read them.
	exprs    map[string]struct{}
	closed   bool
	expected expectedPublishers
	misses   missCounters

	// Under the node's lock.
	withdrawn    bool // peers have been told that it wants no more
	missesLogged bool
}

// DeclareSubscription declares a subscriber. A publish that begins after it has returned finds the subscriber.
func (n *Node) DeclareSubscription(config SubscriptionConfig) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	s, err := n.newSubscription(config)
	if err != nil {
		return err
	}
	config.Created(s)

	err = n.registration.addSubscriber(s)
	if err == nil {
		n.subscriptions[s.endpoint.ID] = s
		err = s.add(config.Key)
	}
	if err != nil {
		s.disconnect(true)
	}
	return err
}

func (n *Node) newSubscription(config SubscriptionConfig) (s *Subscription, err error) {
	s = &Subscription{node: n, config: config, endpoint: config.Endpoint, stopped: make(chan struct{}), exprs: map[string]struct{}{}}
	s.expected = expectedPublishers{subscription: s, bySource: map[uint64]*expectation{}}
	s.Waiter, err = n.newEndpoint(&s.endpoint, config.Gate)
	if err != nil {
		return nil, err
	}
	s.Queue = fanin.New(fanin.Config{
		Kind:        s.endpoint.Queue,
		Capacity:    s.endpoint.Capacity,
		MaxHeld:     s.endpoint.MaxHeld,
		ReportEnds:  config.ReportEnds,
		Member:      s.endpoint.Group != "",
		Waiter:      s.Waiter,
		OnSuspended: func() { s.expected.hasSuspended.Store(true) },
		OnCutOff: func(who string, cause error) {
			n.config.Warn("ipc: cut off a publisher", "key", config.Key, "session", who, "cause", cause)
		},
	}, config.Owner)
	return s, nil
}

func (s *Subscription) declaration(key string) domain.Declaration {
	return domain.Declaration{Endpoint: s.endpoint, Key: key}
}

func (s *Subscription) declarations() (all []domain.Declaration) {
	for key := range s.exprs {
		all = append(all, s.declaration(key))
	}
	return all
}

// connected reports whether the subscriber is still part of its session.
func (s *Subscription) connected() bool { return s.node.subscriptions[s.endpoint.ID] != nil }

// Add subscribes to one more key expression, unless it is there already.
func (s *Subscription) Add(keyExpr string) error { return s.edit("adding", keyExpr, s.add) }

// Remove unsubscribes from a key expression.
func (s *Subscription) Remove(keyExpr string) error { return s.edit("removing", keyExpr, s.remove) }

// edit checks a key expression and the subscriber's state, and calls apply. It takes the lock.
func (s *Subscription) edit(doing, keyExpr string, apply func(key string) error) error {
	key, err := keyexpr.Canonize(keyExpr)
	if err != nil {
		return err
	}
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	switch {
	case !s.connected():
		return s.closedError()
	case s.withdrawn:
		return s.disconnectedError()
	}
	return errs.Wrapf(apply(key), "%s the subscription to %q", doing, key)
}

func (s *Subscription) add(key string) error {
	if _, present := s.exprs[key]; present {
		return nil
	}
	if err := s.checkGroup(key); err != nil { // before any publisher can give it a sample
		return err
	}
	s.node.registration.setAccepting(s, true) // a Drain may have failed halfway
	if err := s.node.registration.declare(s.declaration(key)); err != nil {
		return err
	}
	s.Waiter.Update(func() {
		s.exprs[key] = struct{}{}
		s.expected.beginSearch()
	})
	err := s.checkGroup(key) // of two members that race, at least one now sees the other
	if err == nil {
		err = s.node.announce([]domain.Declaration{s.declaration(key)}, s.expected.add)
	}
	s.Waiter.Update(s.expected.endSearch)
	if err != nil {
		_ = s.remove(key) // it could only say the same
	}
	return err
}

func (s *Subscription) remove(key string) error {
	if _, present := s.exprs[key]; !present {
		return fmt.Errorf("%w: there is none; give the expression as it was declared or added", errs.ErrInvalid)
	}
	// Publishers only hear of it through a directory that they can read.
	errRestore := s.node.registration.restore()
	errRetract := s.node.retractSubscribers([]domain.Declaration{s.declaration(key)})
	if err := errors.Join(errRestore, errRetract); err != nil {
		return err
	}
	s.Waiter.Update(func() {
		delete(s.exprs, key)
		s.expected.removeUnwanted()
	})
	return nil
}

// wants reports whether any of the subscriber's expressions meets a publisher's.
func (s *Subscription) wants(publisherKey string) bool {
	if _, present := s.exprs[publisherKey]; present {
		return true
	}
	for key := range s.exprs {
		if domain.Intersect(publisherKey, key) {
			return true
		}
	}
	return false
}

// checkGroup refuses a member whose kind of queue differs from that of another whose keys meet its own.
func (s *Subscription) checkGroup(key string) error {
	own := &s.endpoint
	if own.Group == "" {
		return nil
	}
	fault.At("group/comparing")
	if err := s.node.refresh(s.declaration(key)); err != nil {
		return err
	}
	for c := range s.node.catalog.Candidates(domain.Subscriber, key) {
		differs := c.Queue != own.Queue || c.MaxBlock != own.MaxBlock
		if c.Group == own.Group && differs && domain.Intersect(c.Key, key) && !c.Peer.Dead() {
			err := fmt.Errorf("%w: the group %q has a member on %q in session %s with %s, and this one has %s; "+
				"give all members one kind of queue",
				errs.ErrIncompatible, own.Group, c.Key, c.Peer.Who, describeQueue(&c.Endpoint), describeQueue(own))
			return errs.Also(err, errs.ErrInvalid)
		}
	}
	return nil
}

func describeQueue(e *domain.Endpoint) string {
	name := map[link.Kind]string{link.Ring: "a Ring", link.FIFO: "a FIFO", link.Rendezvous: "a rendezvous"}[e.Queue]
	if e.MaxBlock >= 0 {
		name += fmt.Sprintf(" that blocks at most %v", e.MaxBlock)
	}
	return name
}

// attach gives the queue a new link, and from then on the events of its connection. It runs within the gate.
func (s *Subscription) attach(conn *socket.Conn, receiver *link.Receiver) {
	if s.closed { // only to count what it brings as missed
		s.Queue.Links.Attach(receiver)
		s.Queue.Discard()
		return
	}
	if s.Queue.Draining() { // its publisher learns of that before it pushes
		receiver.Close()
		return
	}
	s.expected.remove(receiver.Hello.Source)
	var l *fanin.Link
	s.node.poller.HandOver(conn, func(hangup bool) {
		s.Waiter.Update(func() {
			if hangup {
				s.Queue.Links.HangUp(l)
			} else { // a publisher sends nothing after the link
				s.Queue.Links.CutOff(l, socket.ErrMalformed)
			}
		})
	})
	l = s.Queue.Links.Attach(receiver)
}

// CatchUp brings the queue up to date with the session's generation and the subscriber's flags.
// The caller holds the gate through lock, which CatchUp may leave meanwhile.
func (s *Subscription) CatchUp(lock sync.Locker) error {
	generation := s.Waiter.Generation()
	if generation != s.Queue.Generation {
		var failures Failures
		generation, failures = s.node.CatchUp(s.Waiter, lock)
		if s.Queue.Draining() { // it has had its last link
			failures = Failures{}
		}
		if failures.accepting != nil { // delivering anyway could put a sample ahead of an earlier one
			return fmt.Errorf("subscriber to %q: %w", s.config.Key, failures.accepting)
		}
		s.Queue.SetUnattached(failures.mapping[s.endpoint.ID])
	}
	s.Queue.CatchUp(generation)
	return nil
}

// Publishers counts those that match and are open, and those that have gone and whose
// end has yet to be reported. It needs the gate, and no other lock.
func (s *Subscription) Publishers() (open, gone int) {
	for hello, hasGone := range s.Queue.Links.Publishers() {
		switch {
		case hasGone:
			gone++
		case s.Queue.Draining():
		case hello.AnyKey && len(s.exprs) > 0, s.wants(hello.Key):
			open++
		}
	}
	return open + len(s.expected.bySource) + len(s.Queue.Links.Suspended), gone + s.Queue.Ends.Len()
}

// MissedUnlinked returns the samples that a Ring has missed because their publishers had no
// link to it. It needs the gate, and no other lock.
func (s *Subscription) MissedUnlinked() uint64 { return s.misses.total() }

// warnOfUnlinkedMisses logs the first such loss, since without a link no sample may ever show it.
func (s *Subscription) warnOfUnlinkedMisses() {
	missed := s.misses.total()
	if missed == 0 || s.missesLogged {
		return
	}
	s.missesLogged = true
	s.node.config.Warn("ipc: a subscriber has missed samples, since it was stopped or a process is at a limit; "+
		"shmctl doctor tells if that goes on. Further losses are only counted", "key", s.config.Key, "samples", missed)
}

// counts answers an inspector. It takes the gate, and needs no other lock.
func (s *Subscription) counts() inspect.SubscriberCounts {
	s.config.Gate.Lock()
	defer s.config.Gate.Unlock()
	counts := s.Queue.Inspect()
	counts.Missed += s.misses.total()
	counts.ExpectedEncoding = s.config.ExpectedEncoding
	return counts
}

// Drain withdraws the subscription, and leaves what has come to be received.
func (s *Subscription) Drain() error {
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	switch {
	case s.closed:
		return s.closedError()
	case !s.connected(): // closing the session did as much
		return nil
	}
	if err := s.node.withdraw(s); err != nil {
		return err
	}
	s.Waiter.Update(func() { s.stop(false) })
	return nil
}

// Close withdraws the subscription, and discards what is unread.
func (s *Subscription) Close() error {
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	s.Waiter.Update(func() {
		s.closed = true
		s.stop(true)
	})
	if !s.connected() {
		return nil
	}
	err := s.node.withdraw(s)
	s.disconnect(true)
	return err
}

// disconnect stops the subscriber and parts it from its session, which it may outlive.
func (s *Subscription) disconnect(discard bool) {
	delete(s.node.subscriptions, s.endpoint.ID)
	s.Waiter.Update(func() {
		s.stop(discard)
		s.misses.detach()
		s.Waiter.Detach()
	})
}

// stop makes the queue take no new samples, and either discard or keep those that it has. It runs within the gate.
func (s *Subscription) stop(discard bool) {
	if !s.Queue.Draining() {
		close(s.stopped)
		s.expected.removeAll()
		s.Queue.SetUnattached(fanin.Obstacle{})
		clear(s.Queue.Links.Suspended)
	}
	if discard {
		s.Queue.Discard()
	} else {
		s.Queue.Drain()
	}
}

// Stopped returns a channel that is closed once no new sample can come. It needs no lock.
func (s *Subscription) Stopped() <-chan struct{} { return s.stopped }

// StoppedError returns the error for a receive once the subscriber has stopped and its queue is
// empty. It needs the gate, and no other lock.
func (s *Subscription) StoppedError() error {
	if s.closed {
		return s.closedError()
	}
	return s.disconnectedError()
}

func (s *Subscription) closedError() error {
	return fmt.Errorf("%w: the subscriber to %q, or its session, has been closed", errs.ErrClosed, s.config.Key)
}

func (s *Subscription) disconnectedError() error {
	return fmt.Errorf("%w: the subscriber to %q has been drained, or its session closed", errs.ErrDisconnected, s.config.Key)
}
