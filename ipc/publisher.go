package ipc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/discovery"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/shm"
)

// Publisher sends samples to every subscriber that matches its key.
type Publisher struct {
	gate   gate.Gate
	waiter *wake.Waiter
	// Within the gate.
	out       *fanout.Fanout
	seen      uint64 // the session's generation at the last look
	borrowers int    // goroutines that wait for memory
	tending   bool   // a goroutine sees to redeliveries
	aging     aging

	session     *Session
	publication *discovery.Publication
	payloads    *slab.Pool // tells its loans from others
	declaration domain.Declaration
	encoding    string
	wildcard    bool
	matcher     keyexpr.Matcher

	countsGroup bool
	onDrop      func(Drop)
	callbacks   callbacks
	unreported  atomic.Uint64 // for the next Drop's More
}

// PublisherStats is a publisher's counts.
type PublisherStats struct {
	Published   uint64
	Subscribers int // each member of a group counts
	BytesInUse  int // of the pool: loaned, queued, held or kept as history
	// Of the samples for groups: how often one was given to a member again, and how
	// many were lost, for any [DropCause].
	Redelivered, Dropped uint64
}

// DeclarePublisher returns a publisher for a key. If the key has wildcards,
// each publish must name a concrete one with [WithKey].
func (s *Session) DeclarePublisher(key string, cfg PublisherConfig) (*Publisher, error) {
	key, err := keyexpr.Canonize(key)
	if err != nil {
		return nil, err
	}
	return s.declarePublisher(key, cfg, false)
}

// declarePublisher takes a canonical key. With anyKey set, the publisher is the one behind Session.Put.
func (s *Session) declarePublisher(key string, cfg PublisherConfig, anyKey bool) (*Publisher, error) {
	p := &Publisher{
		session:     s,
		encoding:    cfg.Encoding,
		wildcard:    !keyexpr.IsConcrete(key),
		matcher:     keyexpr.Compile(key),
		countsGroup: cfg.CountGroup != "",
		onDrop:      cfg.OnDrop,
	}
	if cfg.Exclusive {
		p.gate.MakeExclusive()
	}
	err := cfg.check()
	if err == nil {
		err = s.node.DeclarePublication(p.publicationConfig(key, &cfg, anyKey))
	}
	if err != nil {
		return nil, errs.Wrapf(err, "declaring a publisher of %q", key)
	}
	return p, nil
}

func (p *Publisher) publicationConfig(key string, cfg *PublisherConfig, anyKey bool) discovery.PublicationConfig {
	return discovery.PublicationConfig{
		Declaration: domain.Declaration{
			Key:      key,
			Endpoint: domain.Endpoint{Role: domain.Publisher, Locality: domain.Locality(cfg.Destination), AnyKey: anyKey, Group: cfg.RequireGroup},
		},
		Fanout: fanout.Config{
			Owner:        p,
			Key:          key,
			Wildcard:     p.wildcard,
			Lazy:         anyKey,
			PoolBytes:    cmp.Or(cfg.PoolBytes, defaultPoolBytes),
			Slots:        cfg.Slots,
			SlotBytes:    cfg.SlotBytes,
			Untouched:    cfg.deviceOptions().Untouched,
			History:      cfg.History,
			Timestamps:   cfg.Timestamps,
			RequireGroup: cfg.RequireGroup,
			CountGroup:   cfg.CountGroup,
			MaxDeaths:    cmp.Or(cfg.MaxDeaths, defaultMaxDeaths),
			EveryDrop:    cfg.OnDrop != nil,
			Grown:        p.beginAging,
			Restless:     p.wakeTender,
			Dropped:      p.reportDrops,
		},
		Encoding: cfg.Encoding,
		Files:    slices.Clone(cfg.deviceOptions().Files),
		Gate:     &p.gate,
		Created: func(publication *discovery.Publication) {
			p.publication = publication
			p.declaration = publication.Declaration
			p.waiter = publication.Waiter
			p.out = publication.Fanout
			p.payloads = p.out.Payloads()
		},
		Closed: p.onClosed,
		Counts: p.counts,
	}
}

// Key returns the publisher's key, in canonical form.
func (p *Publisher) Key() string { return p.declaration.Key }

// Source returns what [Sample.Source] gives for this publisher's samples.
func (p *Publisher) Source() Source { return Source(p.declaration.ID) }

// sync acts on news and flags until there are none. It may leave the gate.
func (p *Publisher) sync(lock sync.Locker) (err error) {
	for p.waiter.Behind(p.seen) && !p.out.Closed() && err == nil {
		if p.waiter.Generation() != p.seen {
			generation, failures := p.session.node.CatchUp(p.waiter, lock)
			err = failures.Reading
			if err == nil {
				p.seen = generation
			}
		}
		if p.waiter.TakeFlags() != 0 {
			p.out.Links.Review()
			p.out.Backlog.Advance()
			p.ageIfDue()
		}
	}
	if p.out.Closed() {
		return p.out.ClosedError()
	}
	return err
}

// HasSubscribers reports whether any subscriber matches.
func (p *Publisher) HasSubscribers() bool {
	p.gate.Enter()
	defer p.gate.Leave()
	_ = p.sync(p.gate.AsUser()) // the count is still the best that is known
	return p.out.Router.Subscribers() > 0
}

// WaitSubscribers waits until at least n subscribers match.
func (p *Publisher) WaitSubscribers(ctx context.Context, n int) (err error) {
	if ctx == nil {
		return errNilContext
	}
	if n < 0 {
		return fmt.Errorf("%w: cannot wait for %d subscribers", ErrInvalid, n)
	}
	p.gate.Enter()
	defer p.gate.Leave()
	if cause := p.waiter.SleepUntil(ctx, p.gate.AsUser(), func() {}, func() (bool, time.Time) {
		err = p.sync(p.gate.AsUser())
		return err != nil || p.out.Router.Subscribers() >= n, time.Time{}
	}); cause != nil {
		return fmt.Errorf("ipc: key %q has %d of %d subscribers: %w", p.declaration.Key, p.out.Router.Subscribers(), n, cause)
	}
	return err
}

// Stats returns the publisher's counts. It makes a few system calls.
func (p *Publisher) Stats() PublisherStats {
	p.session.node.Poll()
	p.gate.Lock()
	defer p.gate.Unlock()
	p.tend(p.sync(&p.gate)) // after a failure the counts are still the best that is known
	stats := PublisherStats{Published: p.out.Published(), Subscribers: p.out.Router.Subscribers(), BytesInUse: p.out.BytesInUse()}
	stats.Redelivered, stats.Dropped = p.out.Groups.Counts()
	return stats
}

// End closes the publisher and marks the end of its stream, which subscribers
// with ReportEnds see after its last sample. It waits for no receive. If the
// publisher was closed already, no end was marked and the error is [ErrClosed].
func (p *Publisher) End() error { return p.close(link.Ended) }

// Close closes the publisher. What it has published is still delivered. Waits
// end with [ErrClosed], and loans stay mapped until published or discarded. It
// returns after the last call of OnDrop, unless it is itself called from an OnDrop or a logger.
func (p *Publisher) Close() error { return p.close(link.Closed) }

func (p *Publisher) close(state link.State) error {
	defer p.callbacks.wait() // with no lock held
	wasOpen, err := p.publication.Close(state)
	if !wasOpen && state == link.Ended {
		return p.out.ClosedError()
	}
	return err
}

// onClosed ends the publisher's background work as it closes. It runs within the gate.
func (p *Publisher) onClosed(unfinishedJobs int) {
	p.reportUnfinished(unfinishedJobs)
	if p.aging.timer != nil {
		p.aging.timer.Stop()
	}
	if finished := p.callbacks.finished(); finished != nil {
		p.session.closedPublishers.add(func() { <-finished })
	}
}

// counts returns what an inspector is told, unless the publisher has closed.
func (p *Publisher) counts() (counts inspect.PublisherCounts, open bool) {
	p.gate.Lock()
	if p.out.Closed() {
		p.gate.Unlock()
		return counts, false
	}
	counts = p.out.Report()
	counts.Encoding = p.encoding
	counts.AwaitingMemory = p.borrowers
	file := p.out.File()
	p.gate.Unlock()

	info, err := file.Stat() // fails once the publisher has closed
	if err == nil {
		counts.Pool.Resident = shm.Resident(info)
	}
	return counts, err == nil
}

// pollPause keeps a spinning publisher off the cache lines that its subscriber has to write, so that room comes in batches.
const pollPause = 300 * time.Nanosecond

// sleepForRoom sleeps until look reports done or the context ends. Subscribers wake it as they take or release.
func (p *Publisher) sleepForRoom(ctx context.Context, look func() (done bool, within time.Duration)) {
	p.waiter.SleepRechecking(ctx, p.gate.AsUser(), p.out.Links.Arm, look)
}
