package ipc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/pool"
)

// Publisher sends samples to every subscriber that matches its key.
type Publisher struct {
	endpoint
	// Within the gate.
	out       *fanout.Fanout
	seen      uint64 // the session's news at the last look
	borrowers int    // goroutines that wait for memory
	tending   bool   // a goroutine sees to redeliveries
	aging     aging
	unlinked  atomic.Bool // it has a link to make

	payloads *pool.Pool // tells its loans from others
	claim    domain.Claim
	encoding string
	files    []*os.File
	wildcard bool
	matcher  keyexpr.Matcher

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
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.declarePublisher(key, cfg, false)
}

func (s *Session) declarePublisher(key string, cfg PublisherConfig, everything bool) (*Publisher, error) {
	p := &Publisher{encoding: cfg.Encoding, files: slices.Clone(cfg.Files), wildcard: !keyexpr.IsConcrete(key), matcher: keyexpr.Compile(key)}
	p.countsGroup, p.onDrop = cfg.CountGroup != "", cfg.OnDrop
	p.claim.Key = key
	p.claim.Endpoint = domain.Endpoint{Role: domain.Publisher, Locality: uint8(cfg.Destination), Everything: everything, Group: cfg.RequireGroup}
	if err := p.declare(s, cfg); err != nil {
		return nil, failed(err, "declaring a publisher of %q", key)
	}
	return p, nil
}

func (p *Publisher) declare(s *Session, cfg PublisherConfig) (err error) {
	if err := cfg.check(); err != nil {
		return err
	}
	s.shedRings()
	if err := p.init(s, &p.claim.Endpoint, cfg.Exclusive); err != nil {
		return err
	}
	p.out, err = fanout.New(fanout.Config{
		Owner: p, Source: p.claim.ID, Key: p.claim.Key, Wildcard: p.wildcard, Lazy: p.claim.Everything,
		PoolBytes: cmp.Or(cfg.PoolBytes, defaultPoolBytes), Slots: cfg.Slots, SlotBytes: cfg.SlotBytes, Untouched: cfg.Untouched,
		History: cfg.History, Timestamps: cfg.Timestamps,
		RequireGroup: cfg.RequireGroup, CountGroup: cfg.CountGroup, MaxDeaths: cmp.Or(cfg.MaxDeaths, defaultMaxDeaths),
		Connect: p.connect, Refused: p.askForRelink, Grown: p.beginAging, Search: p.beginSearching,
		Restless: p.wakeTender, Dropped: p.reportDrops, EveryDrop: cfg.OnDrop != nil,
		CutOff: func(who string) {
			s.warn("ipc: cut off a subscriber that corrupted its link", "key", p.claim.Key, "subscriber", who)
		},
	})
	if err != nil {
		p.point.Detach()
		return err
	}
	p.payloads = p.out.Payloads()
	if err = s.declare(p.claim); err == nil {
		err = s.refresh(p.claim)
	}
	s.publishers[p.claim.ID] = p
	s.byKey.Add(p.claim.Key, p)
	if err != nil {
		_ = s.closePublishers([]*Publisher{p}, link.Closed) // it could only say the same
		return err
	}
	fault.At("declare/subscribers-read")
	s.introduce(p)
	return nil
}

// Key returns the publisher's key, in canonical form.
func (p *Publisher) Key() string { return p.claim.Key }

// Source returns what [Sample.Source] gives for this publisher's samples.
func (p *Publisher) Source() Source { return Source(p.claim.ID) }

// sync acts on news and flags until there are none. It may leave the gate.
func (p *Publisher) sync(lock sync.Locker) (err error) {
	for p.point.Behind(p.seen) && !p.out.Closed() && err == nil {
		if p.point.News() != p.seen {
			news, behind := p.catchUp(lock)
			if err = behind.reading; err == nil {
				p.seen = news
			}
		}
		if p.point.TakeFlags() != 0 {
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
	_ = p.sync(p.gate.Owner()) // the count is still the best that is known
	return p.out.Router.Subscribers() > 0
}

// WaitSubscribers waits until at least n subscribers match.
func (p *Publisher) WaitSubscribers(ctx context.Context, n int) (err error) {
	if n < 0 {
		return fmt.Errorf("%w: cannot wait for %d subscribers", ErrInvalid, n)
	}
	p.gate.Enter()
	defer p.gate.Leave()
	if cause := p.sleepUntil(ctx, p.gate.Owner(), func() {}, func() (bool, time.Time) {
		err = p.sync(p.gate.Owner())
		return err != nil || p.out.Router.Subscribers() >= n, time.Time{}
	}); cause != nil {
		return fmt.Errorf("ipc: key %q has %d of %d subscribers: %w", p.claim.Key, p.out.Router.Subscribers(), n, cause)
	}
	return err
}

// Stats returns the publisher's counts. It makes a few system calls.
func (p *Publisher) Stats() PublisherStats {
	p.session.catchUp(true)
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
	s := p.session
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.publishers[p.claim.ID] != nil:
		return s.closePublishers([]*Publisher{p}, state)
	case state == link.Ended:
		return p.out.ClosedError()
	}
	return nil
}

// closePublishers links to the last subscribers too, since they may have seen
// the claims and be waiting for an end.
func (s *Session) closePublishers(publishers []*Publisher, state link.State) error {
	if len(publishers) == 0 {
		return nil
	}
	claims := make([]domain.Claim, len(publishers))
	for i, p := range publishers {
		claims[i] = p.claim
		p.change(p.out.Stop) // without its claim it would not hear of a Drain
	}
	fault.At("end/stopped")
	err := errors.Join(s.undeclare(claims), s.refresh(claims...))
	for _, p := range publishers {
		delete(s.publishers, p.claim.ID)
		s.byKey.Delete(p.claim.Key, p)
		p.change(func() {
			err = cmp.Or(err, p.out.Router.Link())
			p.out.Router.RetryRefused(true)
			fault.At("end/last-links-made")
			p.reportUnfinished(p.out.Close(state))
			p.point.Detach()
			if p.aging.timer != nil {
				p.aging.timer.Stop()
			}
		})
		if finished := p.callbacks.finished(); finished != nil {
			s.inherited.add(func() { <-finished })
		}
	}
	return failed(err, "ipc: closing the publisher of %q", claims[0].Key)
}
