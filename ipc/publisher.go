package ipc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/discovery"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/shm"
)

// A Publisher's exported methods take its gate, call package fanout, which never blocks, and wait when
// that cannot go on. The other methods run within the gate, unless they take it themselves. Those that
// wait or catch up leave the gate meanwhile, and are within it again when they return.

// Publisher sends samples to every subscriber that matches its key.
type Publisher struct {
	// The fast paths read these. The gate guards what they point to, and seen.
	gate     gate.Gate
	waiter   *wake.Waiter
	out      *fanout.Fanout
	seen     uint64     // the session's generation at the last catchUp
	payloads *slab.Pool // the fanout's

	room roomWaiter

	// These never change.
	wildcard    bool
	countsGroup bool
	session     *Session
	publication *discovery.Publication
	declaration domain.Declaration
	encoding    string
	keys        keyChecker

	decay      decayTimer
	redelivery redeliveryLoop
	drops      dropReporter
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

// declarePublisher declares a publisher of a canonical key. With anyKey, it is the one behind Session.Put.
func (s *Session) declarePublisher(key string, cfg PublisherConfig, anyKey bool) (*Publisher, error) {
	p := &Publisher{
		wildcard:    !keyexpr.IsConcrete(key),
		countsGroup: cfg.CountGroup != "",
		session:     s,
		encoding:    cfg.Encoding,
		keys:        keyChecker{expr: key, matcher: keyexpr.Compile(key), anyKey: anyKey},
		drops:       dropReporter{onDrop: cfg.OnDrop, logger: s.config.Logger},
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
			Key: key,
			Endpoint: domain.Endpoint{
				Role:     domain.Publisher,
				Locality: domain.Locality(cfg.Destination),
				AnyKey:   anyKey,
				Group:    cfg.RequireGroup,
			},
		},
		Fanout: fanout.Config{
			Owner:           p,
			Key:             key,
			Wildcard:        p.wildcard,
			Lazy:            anyKey,
			PoolBytes:       cmp.Or(cfg.PoolBytes, defaultPoolBytes),
			Slots:           cfg.Slots,
			SlotBytes:       cfg.SlotBytes,
			Untouched:       cfg.deviceOptions().Untouched,
			History:         cfg.History,
			Timestamps:      cfg.Timestamps,
			RequireGroup:    cfg.RequireGroup,
			CountGroup:      cfg.CountGroup,
			MaxDeaths:       cmp.Or(cfg.MaxDeaths, defaultMaxDeaths),
			ReportEveryDrop: cfg.OnDrop != nil,
			StartDecay:      p.decay.start,
			StartRedelivery: p.redelivery.start,
			OnDrops:         p.drops.report,
		},
		Encoding: cfg.Encoding,
		Files:    slices.Clone(cfg.deviceOptions().Files),
		Gate:     &p.gate,
		Created:  p.onCreated,
		Closed:   p.onClosed,
		Counts:   p.counts,
	}
}

// onCreated completes the publisher, before peers can find it.
func (p *Publisher) onCreated(publication *discovery.Publication) {
	p.publication = publication
	p.declaration = publication.Declaration
	p.waiter = publication.Waiter
	p.out = publication.Fanout
	p.payloads = p.out.Payloads()
	p.room = roomWaiter{gate: &p.gate, waiter: p.waiter, out: p.out, catchUp: p.catchUp}
	p.decay = decayTimer{gate: &p.gate, waiter: p.waiter, out: p.out, catchUp: p.catchUp}
	p.redelivery = redeliveryLoop{
		gate:        &p.gate,
		waiter:      p.waiter,
		node:        p.session.node,
		redeliverer: &p.out.Redeliverer,
		catchUp:     p.catchUp,
	}
}

// Key returns the publisher's key, in canonical form.
func (p *Publisher) Key() string { return p.declaration.Key }

// Source returns what [Sample.Source] gives for this publisher's samples.
func (p *Publisher) Source() Source { return Source(p.declaration.ID) }

// catchUp acts on new declarations and on subscribers' flags, until there are none left. A flag may mean
// room, so it also sends what waits for that. It fails if the declarations cannot be read, or the publisher has closed. The lock is the gate, as the caller took it.
func (p *Publisher) catchUp(lock sync.Locker) (err error) {
	for p.waiter.Behind(p.seen) && !p.out.Stopped() && err == nil {
		if p.waiter.Generation() != p.seen {
			generation, failures := p.session.node.CatchUp(p.waiter, lock)
			err = failures.Reading
			if err == nil {
				p.seen = generation
			}
		}
		if flags := p.waiter.TakeFlags(); flags != 0 {
			p.out.Links.Review()
			p.out.Backlog.Advance()
			p.decay.stepIfDue()
		}
	}
	if p.out.Stopped() {
		return p.out.ClosedError()
	}
	return err
}

// HasSubscribers reports whether any subscriber matches.
func (p *Publisher) HasSubscribers() bool {
	p.gate.Enter()
	defer p.gate.Leave()
	_ = p.catchUp(p.gate.AsUser()) // the count is still the best that is known
	return p.out.Targets.Count() > 0
}

// WaitSubscribers waits until at least n subscribers match.
func (p *Publisher) WaitSubscribers(ctx context.Context, n int) (err error) {
	if ctx == nil {
		return argument.ErrNilContext
	}
	if n < 0 {
		return fmt.Errorf("%w: cannot wait for %d subscribers", ErrInvalid, n)
	}
	p.gate.Enter()
	defer p.gate.Leave()
	arm := func() {} // a new subscriber wakes the session unasked
	look := func() (done bool, again time.Time) {
		err = p.catchUp(p.gate.AsUser())
		return err != nil || p.out.Targets.Count() >= n, time.Time{}
	}
	if cause := p.waiter.SleepUntil(ctx, p.gate.AsUser(), arm, look); cause != nil {
		return fmt.Errorf("ipc: key %q has %d of %d subscribers: %w", p.declaration.Key, p.out.Targets.Count(), n, cause)
	}
	return err
}

// Stats returns the publisher's counts. It makes a few system calls.
func (p *Publisher) Stats() PublisherStats {
	p.session.node.Poll()
	p.gate.Lock()
	defer p.gate.Unlock()
	_ = p.redelivery.catchUpAndStep(&p.gate) // the counts are still the best that is known
	return PublisherStats{
		Published:   p.out.Published(),
		Subscribers: p.out.Targets.Count(),
		BytesInUse:  p.out.BytesInUse(),
		Redelivered: p.out.Redelivered(),
		Dropped:     p.out.Dropped(),
	}
}

// Unattended returns how many samples a publisher of one key has published while a group
// that once had members had none. With RequireGroup they would have waited.
func (p *Publisher) Unattended() uint64 {
	p.gate.Lock()
	defer p.gate.Unlock()
	return p.out.Groups.Unattended()
}

// counts returns what an inspector is told, unless the publisher has closed. It takes the gate.
func (p *Publisher) counts() (counts inspect.PublisherCounts, open bool) {
	p.gate.Lock()
	if p.out.Stopped() {
		p.gate.Unlock()
		return counts, false
	}
	counts = p.out.Report()
	counts.Encoding = p.encoding
	counts.AwaitingMemory = p.room.memoryWaiters
	file := p.out.File()
	p.gate.Unlock()

	info, err := file.Stat() // fails once the publisher has closed
	if err == nil {
		counts.Pool.Resident = shm.Resident(info)
	}
	return counts, err == nil
}

// End closes the publisher and marks the end of its stream, which subscribers
// with ReportEnds see after its last sample. It waits for no receive. If the
// publisher was closed already, no end was marked and the error is [ErrClosed].
func (p *Publisher) End() error { return p.close(link.Ended) }

// Close closes the publisher. What it has published is still delivered. Waits
// end with [ErrClosed], and loans stay mapped until published or discarded. It
// returns after the last call of OnDrop, unless it is itself called from an OnDrop or a logger.
func (p *Publisher) Close() error { return p.close(link.Closed) }

// close closes the publisher and leaves its links in a state. It runs outside the gate.
func (p *Publisher) close(state link.State) error {
	defer p.drops.callbacks.wait() // with no lock held
	wasOpen, err := p.publication.Close(state)
	if !wasOpen && state == link.Ended {
		return p.out.ClosedError()
	}
	return err
}

// onClosed ends the publisher's background work as it closes, by itself or with its session.
func (p *Publisher) onClosed(unfinishedJobs int) {
	p.drops.reportUnfinished(p.declaration.Key, unfinishedJobs)
	p.decay.stop()
	if finished := p.drops.callbacks.finished(); finished != nil {
		p.session.closedPublishers.add(func() { <-finished })
	}
}
