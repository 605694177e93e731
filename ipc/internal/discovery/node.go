package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

const (
	// upkeepEvery is how often a node does the checks that no peer wakes it for.
	upkeepEvery = time.Second
	// retryAfter is how soon it tries again after a failure to catch up.
	retryAfter = 100 * time.Millisecond
)

// Config describes a session.
type Config struct {
	Dir  string // the domain, or empty for the default one
	Name string
	// Warn logs a message. It is called with locks held, so it must not run the user's code itself.
	Warn func(message string, args ...any)
}

// Node is one session's presence in a domain.
type Node struct {
	config     Config
	domain     *domain.Domain
	who        string        // the session's name and process, for peers' messages
	control    *wake.Control // of the session's first directory
	hub        *wake.Hub
	poller     *socket.Poller
	background sync.WaitGroup

	mu            sync.Mutex
	closed        bool
	upkeep        *time.Timer
	registration  registration
	catalog       *domain.Catalog
	acceptor      acceptor
	monitors      monitors
	responder     responder
	publications  publications
	subscriptions map[uint64]*Subscription // by ID

	// The control block's counters, as last caught up with.
	generation, declarations uint64
	readFailure              error // see Failures.Reading
}

// Join opens a domain, removes what dead sessions have left there, and enters it.
func Join(config Config) (*Node, error) {
	d, err := domain.Open(config.Dir)
	if err != nil {
		return nil, errs.Wrapf(err, "ipc: opening the domain")
	}
	n := &Node{config: config, domain: d, publications: newPublications(), subscriptions: map[uint64]*Subscription{}}
	n.registration = registration{node: n}
	n.acceptor = acceptor{node: n, pending: map[*socket.Conn]uint64{}}
	n.monitors = monitors{byPeer: map[*domain.Peer]*monitor{}}
	n.responder = responder{node: n}
	if err := n.start(); err != nil {
		return nil, errs.Wrapf(err, "ipc: entering the domain %s", d.Path)
	}
	return n, nil
}

func (n *Node) start() (err error) {
	others := n.domain.Sweep()
	n.poller, err = socket.NewPoller()
	if err != nil {
		return err
	}
	dir, err := n.registration.enter()
	if err != nil {
		n.poller.Close()
		return err
	}
	n.who = dir.Who()
	n.control = dir.Control
	n.hub = wake.NewHub(dir.Control)
	n.catalog = domain.NewCatalog(n.domain, dir)
	// Sessions of two versions cannot both have entered, so a few tell the domain's.
	n.catalog.Follow(others[:min(len(others), 4)]...)
	fault.At("open/entered")

	var incompatible error
	n.catalog.Ignoring = func(err error) {
		if errors.Is(err, errs.ErrIncompatible) {
			incompatible = err
		}
		n.config.Warn("ipc: cannot talk to a session in the domain", "cause", err)
	}
	n.mu.Lock()
	_, err = n.catalog.Refresh()
	err = errors.Join(err, incompatible)
	n.upkeep = time.AfterFunc(upkeepEvery, n.runUpkeep)
	n.mu.Unlock()
	if err != nil {
		_, errClose := n.Close()
		return errors.Join(err, errClose)
	}
	n.Go(func() { n.poller.Run(n.Poll) })
	return nil
}

// Go runs f on a goroutine that Close waits for. It needs no lock.
func (n *Node) Go(f func()) { n.background.Go(f) }

// newEndpoint gives a new publisher or subscriber its waiter, and fills in its ID and the waiter's index.
func (n *Node) newEndpoint(endpoint *domain.Endpoint, g *gate.Gate) (*wake.Waiter, error) {
	if n.closed {
		return nil, fmt.Errorf("%w: session %q has been closed", errs.ErrClosed, n.config.Name)
	}
	id, err := domain.NewID()
	if err != nil {
		return nil, err
	}
	waiter, err := n.hub.NewWaiter(g)
	if err != nil {
		return nil, err
	}
	endpoint.ID = id | 1<<63 // never zero, and always 16 hex digits
	endpoint.Waiter = waiter.Index()
	return waiter, nil
}

// Failures says what a shortage has kept a node from doing as it caught up. The zero value is nothing.
type Failures struct {
	// Reading is why declarations could not be read, so that publishers may not know all their subscribers.
	Reading error
	// accepting is why links could not be accepted, so that any subscriber may lack its oldest samples.
	accepting error
	// mapping is the same for single subscribers, by ID. It is replaced, and never edited.
	mapping map[uint64]fanin.Obstacle
}

func (n *Node) failures() Failures {
	return Failures{Reading: n.readFailure, accepting: n.acceptor.failure, mapping: n.acceptor.obstacles}
}

func (f Failures) any() bool { return f.Reading != nil || f.accepting != nil || f.mapping != nil }

// missingLink returns why a subscriber may lack a link that has been sent to it, or nil.
func (f Failures) missingLink(s *Subscription) error {
	return cmp.Or(f.accepting, f.mapping[s.endpoint.ID].Err)
}

// CatchUp acts on all that peers announced before the call, and returns the generation that it has
// covered. The caller holds a waiter's gate through lock, which CatchUp leaves meanwhile.
func (n *Node) CatchUp(waiter *wake.Waiter, lock sync.Locker) (generation uint64, _ Failures) {
	generation = waiter.Generation()
	lock.Unlock()
	defer lock.Lock()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || n.hub.Generation() == n.generation && !n.failures().any() {
		return generation, Failures{}
	}
	return generation, n.poll()
}

// Poll acts on all that peers have announced, and also on what they do not announce, such as their deaths.
func (n *Node) Poll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.poll()
}

func (n *Node) poll() Failures {
	if n.closed {
		return Failures{}
	}
	// Loaded before the work and stored after it, so that whoever finds it stored finds the work done.
	generation := n.hub.Generation()
	if n.acceptor.failed() {
		n.acceptor.retry()
	}
	n.acceptor.accept()
	n.poller.Dispatch()
	n.reportDeadPublishers()
	// After the sockets: a peer announces and then connects, and taking its connection uses up the wake-up.
	if declarations := n.hub.Declarations(); declarations != n.declarations || n.readFailure != nil {
		n.readDomain()
		n.declarations = declarations
	}
	n.registration.heartbeat()
	fault.At("news/caught-up")
	n.generation = generation

	failures := n.failures()
	if failures.any() {
		n.upkeep.Reset(retryAfter)
	}
	return failures
}

// readDomain refreshes the catalog for all publishers. After a failure, publishes fail until it succeeds.
func (n *Node) readDomain() {
	n.readFailure = errs.Wrapf(n.refresh(), "reading the domain %s", n.domain.Path)
}

// refresh reads peers' declarations, and passes the changes to the publishers. It finds at least
// those that some of the session's own could meet, or with none, that any of its publishers could.
func (n *Node) refresh(own ...domain.Declaration) error {
	changes, err := n.catalog.Refresh(own...)
	n.publications.distribute(changes)
	for _, peer := range n.catalog.TakeResumed() {
		n.publications.retractLapsed(peer)
	}
	return err
}

// runUpkeep enters the domain again if need be, and retries whatever has failed. It takes the lock.
func (n *Node) runUpkeep() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	n.upkeep.Reset(upkeepEvery)
	n.registration.check()
	if n.failures().any() {
		n.poll()
	}
	if n.catalog.Denied {
		n.readDomain()
	}
	if err := n.publications.retryLinks(); err != nil {
		n.config.Warn("ipc: cannot link to a subscriber, and will keep trying", "cause", err)
	}
	n.registration.heartbeat()
	for _, s := range n.subscriptions {
		s.warnOfUnlinkedMisses()
		s.expected.findUnlinked()
		s.expected.reportUnlinkedEnds()
	}
}

// Close closes the publications, disconnects the subscriptions and leaves the domain. It returns
// the publications that it closed. It must be called once.
func (n *Node) Close() ([]*Publication, error) {
	closed, err := n.leave()
	n.poller.Close()
	n.background.Wait()
	n.hub.Close()
	err = errors.Join(err, n.registration.close())
	n.domain.Sweep()
	return closed, err
}

// leave is the part of Close that peers see. It takes the lock.
func (n *Node) leave() ([]*Publication, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	publications := slices.Collect(maps.Values(n.publications.byID))
	errPublishers := n.closePublications(publications, link.Closed)
	fault.At("leave/publishers-closed")

	subscriptions := slices.Collect(maps.Values(n.subscriptions))
	errSubscribers := n.withdraw(subscriptions...)
	for _, s := range subscriptions {
		s.disconnect(s.endpoint.Queue == link.Ring)
		s.Waiter.Update(s.config.SessionClosed)
	}
	fault.At("leave/subscribers-closed")

	n.closed = true
	n.upkeep.Stop()
	n.acceptor.close()
	n.registration.leave()
	return publications, errors.Join(errPublishers, errSubscribers)
}
