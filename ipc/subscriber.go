package ipc

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Subscriber receives, in one queue, the samples of every publisher that matches
// any of its key expressions.
type Subscriber struct {
	endpoint
	// Within the gate.
	queue   *fanin.Queue
	closed  bool
	logLoss bool
	// endsDue is how many of the configured Publishers have not been reported gone.
	endsDue int
	// strandedLogged is as much of the queue's count of stranded jobs as has been logged.
	strandedLogged uint64
	quietStranded  bool
	// limitedSince is when a waiting receive met the holding limit, until a release.
	limitedSince int64
	bursts       bursts

	readyOnce   sync.Once
	ready       chan struct{}
	readyClosed bool

	// Changing these needs the session's lock too.
	exprs     map[string]struct{}
	expected  map[uint64]*expectation        // by source
	tallies   []wake.Tally                   // a Ring's, one on each of the session's boards
	refused   uint64                         // what they had when it left the session
	endsTaken struct{ ended, closed uint64 } // of those that they count

	suspended atomic.Bool // the queue has publishers that have given up their links

	// Under the session's lock.
	withdrawn, refusalsLogged bool
	missedAtLastLook          uint64 // for unlinked publishers

	declaration domain.Endpoint
	key         string // the first expression, for messages
	retain      bool
	reportsEnds bool
	stopped     chan struct{} // closed once no new sample can come

	expectedEncoding string
}

// SubscriberStats is a subscriber's counts. Received, Missed and Waiting add up
// to what has been published to it.
type SubscriberStats struct {
	Received, Missed          uint64
	Waiting, Held, Publishers int
	// Stranded is the jobs that a member has forfeited, or left unread as it closed,
	// after their publisher had gone. Nobody will do them.
	Stranded uint64
}

// DeclareSubscriber returns a subscriber to a key expression. It gets whatever is
// published after DeclareSubscriber returns.
func (s *Session) DeclareSubscriber(keyExpr string, cfg SubscriberConfig) (*Subscriber, error) {
	key, err := keyexpr.Canonize(keyExpr)
	if err != nil {
		return nil, err
	}
	sub := &Subscriber{
		key: key, retain: cfg.RetainPayload, logLoss: cfg.Queue == Queue{} && cfg.Group == "", endsDue: cfg.Publishers, stopped: make(chan struct{}),
		exprs: map[string]struct{}{}, expected: map[uint64]*expectation{}, expectedEncoding: cfg.ExpectedEncoding,
		quietStranded: cfg.QuietStranded, reportsEnds: cfg.ReportEnds || cfg.Publishers > 0,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := sub.declare(s, cfg); err != nil {
		return nil, failed(err, "declaring a subscriber to %q", key)
	}
	return sub, nil
}

func (s *Subscriber) declare(session *Session, cfg SubscriberConfig) (err error) {
	d := &s.declaration
	if *d, err = cfg.declaration(); err != nil {
		return err
	}
	if err := s.init(session, d, cfg.Exclusive); err != nil {
		return err
	}
	s.queue = fanin.New(fanin.Config{
		Kind: d.Queue, Capacity: d.Capacity, MaxHeld: d.MaxHeld, Point: s.point,
		ReportEnds: s.reportsEnds, Member: d.Group != "",
		Suspended: func() { s.suspended.Store(true) },
		CutOff: func(who string, cause error) {
			session.warn("ipc: cut off a publisher", "key", s.key, "session", who, "cause", cause)
		},
	}, s)
	if err = s.openTallies(); err == nil {
		session.subscribers[d.ID] = s
		err = s.add(s.key)
	}
	if err != nil {
		s.disconnect(true)
	}
	return err
}

func (s *Subscriber) claim(key string) domain.Claim {
	return domain.Claim{Endpoint: s.declaration, Key: key}
}

func (s *Subscriber) claims() (claims []domain.Claim) {
	for key := range s.exprs {
		claims = append(claims, s.claim(key))
	}
	return claims
}

// Add subscribes to one more key expression. A sample that matches several is
// delivered once, and adding one that is there already does nothing.
func (s *Subscriber) Add(keyExpr string) error { return s.edit("adding", keyExpr, s.add) }

// Remove unsubscribes from a key expression. Samples that are waiting stay.
func (s *Subscriber) Remove(keyExpr string) error { return s.edit("removing", keyExpr, s.remove) }

func (s *Subscriber) edit(doing, keyExpr string, edit func(key string) error) error {
	key, err := keyexpr.Canonize(keyExpr)
	if err != nil {
		return err
	}
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	switch {
	case s.session.subscribers[s.declaration.ID] == nil:
		return s.closedError()
	case s.withdrawn:
		return s.disconnectedError()
	}
	return failed(edit(key), "%s the subscription to %q", doing, key)
}

func (s *Subscriber) add(key string) error {
	if _, present := s.exprs[key]; present {
		return nil
	}
	if err := s.checkGroup(key); err != nil { // before any publisher can give it a sample
		return err
	}
	if err := s.session.declare(s.claim(key)); err != nil {
		return err
	}
	s.change(func() {
		s.exprs[key] = struct{}{}
		s.remember()
	})
	err := s.checkGroup(key) // of two that race, at least one now sees the other
	if err == nil {
		err = s.session.announce([]domain.Claim{s.claim(key)}, s.expect)
	}
	s.change(s.queue.Forget)
	if err != nil {
		_ = s.remove(key) // it could only say the same
	}
	return err
}

func (s *Subscriber) remove(key string) error {
	if _, present := s.exprs[key]; !present {
		return fmt.Errorf("%w: there is none; give the expression as it was declared or added", ErrInvalid)
	}
	// Publishers only hear of it through an entry that they can read.
	if err := errors.Join(s.session.restore(), s.session.retract([]domain.Claim{s.claim(key)})); err != nil {
		return err
	}
	s.change(func() {
		delete(s.exprs, key)
		for source, e := range s.expected {
			if !s.wants(e.keys[source]) {
				s.stopExpecting(source)
			}
		}
	})
	return nil
}

func (s *Subscriber) wants(publisherKey string) bool {
	if _, present := s.exprs[publisherKey]; present {
		return true
	}
	for key := range s.exprs {
		if intersects(publisherKey, key) {
			return true
		}
	}
	return false
}

// publishers counts those that match and are open, and those that have gone and
// whose end is still to come.
func (s *Subscriber) publishers() (open, gone int) {
	for hello, hasGone := range s.queue.Publishers() {
		if hasGone {
			gone++
		} else if !s.queue.Draining() && (hello.Everything && len(s.exprs) > 0 || s.wants(hello.Key)) {
			open++
		}
	}
	return open + len(s.expected) + len(s.queue.Suspended), gone + s.queue.Ends()
}

// sync acts on news and flags. It may leave the gate.
func (s *Subscriber) sync(lock sync.Locker) error {
	news := s.point.News()
	if news != s.queue.Seen {
		var behind backlog
		if news, behind = s.catchUp(lock); s.queue.Draining() {
			behind = backlog{}
		}
		if behind.accepting != nil { // delivering anyway could put a sample ahead of an earlier one
			return fmt.Errorf("subscriber to %q: %w", s.key, behind.accepting)
		}
		s.queue.SetUnattached(behind.mapping[s.declaration.ID])
	}
	s.queue.CatchUp(news)
	return nil
}

// Stats returns the subscriber's counts. It makes a few system calls.
func (s *Subscriber) Stats() SubscriberStats {
	s.session.catchUp(true)
	s.gate.Lock()
	defer s.gate.Unlock()
	_ = s.sync(&s.gate) // the counts are still the best that is known
	stats := s.queue.Stats()
	open, _ := s.publishers()
	return SubscriberStats{stats.Received, stats.Missed + s.missedUnlinked(), stats.Waiting, stats.Held, open, s.queue.Stranded()}
}

// Drain stops new samples from coming. Receiving returns those that wait, and
// then [ErrDisconnected]. Every publish that counted this subscriber as reached
// is among them.
func (s *Subscriber) Drain() error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if s.session.subscribers[s.declaration.ID] == nil {
		if s.closed {
			return s.closedError()
		}
		return nil // closing the session did as much
	}
	if err := s.session.withdraw([]*Subscriber{s}); err != nil {
		return err
	}
	s.change(func() { s.stop(false) })
	return nil
}

// Close drops the samples that wait and ends all waits with [ErrClosed].
// Samples that are held stay valid until they are released. A member's unread jobs
// go back to their publishers, and it logs how many have none left to go to.
func (s *Subscriber) Close() (err error) {
	var stranded uint64
	defer func() { s.logStranded(stranded) }()
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	s.change(func() {
		s.closed = true
		s.stop(true)
	})
	if s.session.subscribers[s.declaration.ID] != nil {
		err = s.session.withdraw([]*Subscriber{s})
		s.disconnect(true)
	}
	s.change(func() { stranded = s.newlyStranded() })
	return err
}

// disconnect parts the subscriber from its session, whose lock it needs.
func (s *Subscriber) disconnect(discard bool) {
	delete(s.session.subscribers, s.declaration.ID)
	s.change(func() {
		s.stop(discard)
		s.refused, s.tallies = s.missedUnlinked(), nil
		s.point.Detach()
	})
}

func (s *Subscriber) stop(discard bool) {
	if !s.queue.Draining() {
		close(s.stopped)
		for source := range s.expected {
			s.stopExpecting(source)
		}
		s.queue.SetUnattached(fanin.Obstacle{})
		clear(s.queue.Suspended)
	}
	if discard {
		s.queue.Discard()
	} else {
		s.queue.Drain()
	}
}

func (s *Subscriber) closedError() error {
	return fmt.Errorf("%w: the subscriber to %q, or its session, has been closed", ErrClosed, s.key)
}

func (s *Subscriber) disconnectedError() error {
	return fmt.Errorf("%w: the subscriber to %q has been drained, or its session closed", ErrDisconnected, s.key)
}
