package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// PublicationConfig describes a publisher.
type PublicationConfig struct {
	// Declaration is what peers are told. The node fills in the ID and the waiter.
	Declaration domain.Declaration
	// Fanout configures the publisher's inside. The node fills in the source, and the callbacks that concern links.
	Fanout   fanout.Config
	Encoding string     // of samples that name none
	Files    []*os.File // go with each link, beside the pool
	Gate     *gate.Gate

	// Created receives the publication before any other callback runs, and before peers can find it.
	Created func(*Publication)
	// Closed runs within the gate as the publisher closes, with the number of jobs that members have yet to finish.
	Closed func(unfinishedJobs int)
	// Counts answers an inspector, unless the publisher has closed. No lock is held.
	Counts func() (counts inspect.PublisherCounts, open bool)
}

// Publication keeps one publisher's fanout told of the subscribers that match, and makes its links.
type Publication struct {
	Declaration domain.Declaration
	Fanout      *fanout.Fanout
	Waiter      *wake.Waiter

	node     *Node
	config   PublicationConfig
	owesLink atomic.Bool // some link could not be made
}

// DeclarePublication declares a publisher, and links it to the subscribers that match.
func (n *Node) DeclarePublication(config PublicationConfig) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.publications.shedRings()
	p, err := n.newPublication(config)
	if err != nil {
		return err
	}
	config.Created(p)

	err = n.registration.declare(p.Declaration)
	if err == nil {
		err = n.refresh(p.Declaration)
	}
	n.publications.add(p) // after the refresh, since linkToKnownSubscribers covers what that found
	if err != nil {
		_ = n.closePublications([]*Publication{p}, link.Closed) // it could only say the same
		return err
	}
	fault.At("declare/subscribers-read")
	p.linkToKnownSubscribers()
	return nil
}

func (n *Node) newPublication(config PublicationConfig) (p *Publication, err error) {
	p = &Publication{Declaration: config.Declaration, node: n, config: config}
	p.Waiter, err = n.newEndpoint(&p.Declaration.Endpoint, config.Gate)
	if err != nil {
		return nil, err
	}
	inside := config.Fanout
	inside.Source = p.Declaration.ID
	inside.SendLink = p.sendLink
	inside.StartLinkRetries = p.retryLinksLater
	inside.StartSearches = p.startHistorySearch
	inside.OnCutOff = func(who string) {
		n.config.Warn("ipc: cut off a subscriber that corrupted its link", "key", p.Declaration.Key, "subscriber", who)
	}
	p.Fanout, err = fanout.New(inside)
	if err != nil {
		p.Waiter.Detach()
		return nil, err
	}
	return p, nil
}

func (p *Publication) matches(subscriber *domain.Change) bool {
	return domain.Match(&p.Declaration, &subscriber.Declaration, subscriber.Peer.Local)
}

func (p *Publication) linkToKnownSubscribers() {
	var matching []domain.Change
	for c := range p.node.catalog.Candidates(domain.Subscriber, p.Declaration.Key) {
		if p.matches(&c) {
			matching = append(matching, c)
		}
	}
	p.apply(matching)
}

// apply gives the fanout changes to the declarations of subscribers that match.
func (p *Publication) apply(changes []domain.Change) {
	if len(changes) == 0 {
		return
	}
	p.node.publications.shedRings()
	p.Waiter.Update(func() {
		p.Fanout.Targets.Apply(changes)
		p.Fanout.Backlog.Advance()
		if p.Fanout.Targets.MissingLinks() {
			p.retryLinksLater()
		}
	})
}

// retryLinksLater has the node's upkeep call retryLinks. It needs no lock.
func (p *Publication) retryLinksLater() {
	p.owesLink.Store(true)
	p.node.publications.owesLink.Store(true)
}

// retryLinks tries again for the links that could not be made, and returns why one still cannot.
// A publish would try too, but history must not have to wait for one.
func (p *Publication) retryLinks(hasRingRoom bool) (err error) {
	p.Waiter.Update(func() {
		err = p.Fanout.Targets.MakeLinks()
		p.Fanout.UnlinkedRings.Retry(hasRingRoom)
		if who, cause := p.Fanout.UnlinkedRings.FirstFailure(); cause != nil && err == nil {
			err = fmt.Errorf("%s misses what is published on %q: %w", who, p.Declaration.Key, cause)
		}
		if p.Fanout.Targets.MissingLinks() {
			p.retryLinksLater()
		}
	})
	return err
}

// startHistorySearch has another goroutine find the history that new subscribers are owed, outside
// the gate, since matching every key can take long. It runs within the gate, and needs no other lock.
func (p *Publication) startHistorySearch() {
	p.node.Go(func() {
		for {
			var search *fanout.Search
			p.Waiter.Update(func() { search = p.Fanout.Searches.Next() })
			if search == nil {
				return
			}
			found := search.Run()
			p.Waiter.Update(func() { p.Fanout.Searches.Finish(search, found) })
		}
	})
}

// sendLink makes a link and sends it to a subscriber. It runs within the gate, and needs no other lock.
func (p *Publication) sendLink(t *fanout.Target, l *fanout.Link, lanes link.LaneConfig) (*link.Sender, error) {
	var sender *link.Sender
	to, err := t.Address()
	if err == nil {
		sender, err = p.dialAndSend(t, l, to, lanes)
		if err != nil {
			_ = to.Control.Close()
		}
	}
	if domain.IsCorrupt(err) { // trying again would never help, and would fail every publish meanwhile
		p.node.warnOfCorruptPeer(t.Peer, err)
		return nil, errs.ErrGone
	}
	return sender, err
}

func (p *Publication) dialAndSend(t *fanout.Target, l *fanout.Link, to link.Address, lanes link.LaneConfig) (sender *link.Sender, err error) {
	if err := p.checkRoom(t, &to); err != nil {
		if t.Peer.Dead() { // its control block only says how things were at its end
			return nil, errs.ErrGone
		}
		return nil, err
	}
	fault.At("link/dialing")
	to.Conn, err = t.Peer.Dial(domain.SocketFor(t.Queue))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			to.Conn.Close()
		}
	}()
	if t.Queue == link.Ring {
		to.Control.SentRingLink()
		p.node.publications.hasRingLinks.Store(true)
	}
	fault.At("link/connected")

	hello := p.hello(t, lanes)
	pool, err := p.Fanout.SharePool(&hello)
	if err != nil {
		return nil, err
	}
	defer pool.Close() //nolint:errcheck // read-only
	onEvent := func(hangup bool) {
		p.Waiter.Update(func() { p.Fanout.Links.HandleEvent(l, hangup) })
	}
	if err := p.node.poller.Watch(to.Conn, onEvent); err != nil {
		return nil, err
	}
	return link.Connect(to, hello, pool, p.node.control, p.config.Files...)
}

func (p *Publication) hello(t *fanout.Target, lanes link.LaneConfig) link.Hello {
	return link.Hello{
		Subscriber:  t.ID,
		Source:      p.Declaration.ID,
		Waiter:      p.Declaration.Waiter,
		Who:         p.node.who,
		Key:         p.Declaration.Key,
		AnyKey:      p.Declaration.AnyKey,
		Encoding:    []byte(p.config.Encoding),
		Lanes:       lanes,
		DeviceFiles: len(p.config.Files),
	}
}

// checkRoom returns why a subscriber should not be linked now, or nil. For a Ring whose session has
// many links waiting already, it first gives that session a moment to accept some.
func (p *Publication) checkRoom(t *fanout.Target, to *link.Address) error {
	if t.Queue != link.Ring {
		return to.CheckResources()
	}
	maxPending := socket.Backlog
	if waiting, _ := to.Control.RingLinks(); waiting > 0 && !t.Peer.Local {
		maxPending = p.Fanout.Targets.MaxPendingLinks()
		if !t.IsUnlinkedRing() {
			to.AwaitAccepts(maxPending)
		}
	}
	return to.CheckRingResources(maxPending)
}

// Close closes the publisher and leaves its links in a state, Ended or Closed. It reports
// whether the publisher was still open.
func (p *Publication) Close(state link.State) (wasOpen bool, err error) {
	n := p.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.publications.byID[p.Declaration.ID] == nil {
		return false, nil
	}
	return true, n.closePublications([]*Publication{p}, state)
}

// closePublications retracts publishers' declarations and finishes their links. It first links
// to the newest subscribers too, since they may have seen the declarations and be waiting for an end.
func (n *Node) closePublications(publications []*Publication, state link.State) error {
	if len(publications) == 0 {
		return nil
	}
	declarations := make([]domain.Declaration, len(publications))
	for i, p := range publications {
		declarations[i] = p.Declaration
		p.Waiter.Update(p.Fanout.Stop) // without its declaration it would not hear of a Drain
	}
	fault.At("end/stopped")
	err := errors.Join(n.registration.retract(declarations), n.refresh(declarations...))
	for _, p := range publications {
		n.publications.remove(p)
		p.Waiter.Update(func() {
			err = cmp.Or(err, p.Fanout.Targets.MakeLinks())
			p.Fanout.UnlinkedRings.Retry(true)
			fault.At("end/last-links-made")
			p.config.Closed(p.Fanout.Close(state))
			p.Waiter.Detach()
		})
	}
	return errs.Wrapf(err, "ipc: closing the publisher of %q", declarations[0].Key)
}
