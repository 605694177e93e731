package ipc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// Session is one process's membership of a domain. A process may have several.
type Session struct {
	config     Config
	domain     *domain.Domain
	who        string
	board      *wake.Board // the first entry's
	hub        *wake.Hub
	poller     *socket.Poller
	background sync.WaitGroup
	closeOnce  sync.Once
	callbacks  callbacks
	inherited  callbacks // waits for those of closed publishers
	putter     atomic.Pointer[Publisher]
	unlinked   atomic.Bool // some publisher's is set
	linksRings atomic.Bool // some publisher may have a link to a Ring

	// mu guards the rest. It is taken before an endpoint's gate, never within one.
	mu          sync.Mutex
	closed      bool
	entries     []*domain.Entry // all that it has had; the last is in the domain
	unrestored  []domain.Claim  // of a deleted entry, and not yet announced anew
	restoring   bool            // that is still to do, even if there are none
	absent      bool            // the last attempt to restore them failed
	hadRing     bool            // it has declared a Ring
	answering   bool            // a goroutine is answering inspectors
	relinking   bool            // the last attempt to make overdue links failed, which has been logged
	upkeep      *time.Timer
	view        *domain.View
	publishers  map[uint64]*Publisher
	byKey       domain.Index[*Publisher]
	subscribers map[uint64]*Subscriber
	newsState
}

// Open joins a domain, creating its directory if need be, and removes what dead
// sessions have left in it.
func Open(cfg Config) (*Session, error) {
	if err := errors.Join(
		checkRange("PoolBytes", cfg.PoolBytes, 0, MaxPoolBytes),
		checkRange("the length of Name", len(cfg.Name), 0, maxName),
	); err != nil {
		return nil, err
	}
	if cfg.Name == "" && len(os.Args) > 0 {
		cfg.Name = filepath.Base(os.Args[0])
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	s := &Session{config: cfg, publishers: map[uint64]*Publisher{}, subscribers: map[uint64]*Subscriber{}}
	s.watches = map[*domain.Peer]*watch{}
	s.greeting, s.byKey = map[*socket.Conn]uint64{}, domain.Index[*Publisher]{}

	var err error
	if s.domain, err = domain.Open(cfg.Dir); err != nil {
		return nil, failed(err, "ipc: opening the domain")
	}
	if err := s.join(); err != nil {
		return nil, failed(err, "ipc: entering the domain %s", s.domain.Path)
	}
	return s, nil
}

func (s *Session) join() (err error) {
	others := s.domain.Sweep()
	if s.poller, err = socket.NewPoller(); err != nil {
		return err
	}
	entry, err := s.enter()
	if err != nil {
		s.poller.Close()
		return err
	}
	s.who, s.board, s.hub = entry.Who(), entry.Board, wake.NewHub(entry.Board)
	s.view = domain.NewView(s.domain, entry)
	// Sessions of two versions cannot both have entered, so a few tell the domain's.
	s.view.Follow(others[:min(len(others), 4)]...)
	fault.At("open/entered")

	var incompatible error
	s.view.Ignoring = func(err error) {
		if errors.Is(err, ErrIncompatible) {
			incompatible = err
		}
		s.warn("ipc: cannot talk to a session in the domain", "cause", err)
	}
	s.mu.Lock()
	_, err = s.view.Refresh()
	err = errors.Join(err, incompatible)
	s.upkeep = time.AfterFunc(upkeepEvery, s.keepUp)
	s.mu.Unlock()
	if err != nil {
		return errors.Join(err, s.Close())
	}
	s.background.Go(func() { s.poller.Run(func() { s.catchUp(true) }) })
	return nil
}

// warn logs from another goroutine, since callers hold locks that a handler which
// publishes would need. Close waits for it.
func (s *Session) warn(message string, args ...any) {
	s.callbacks.add(func() { s.config.Logger.Warn(message, args...) })
}

// Logger returns the logger of the session's [Config], for layers built on it.
func (s *Session) Logger() *slog.Logger { return s.config.Logger }

func (s *Session) closedError() error {
	return fmt.Errorf("%w: session %q has been closed", ErrClosed, s.config.Name)
}

// Put copies a payload into the session's own pool and publishes it under a
// concrete key, as [Publisher.Put] does. All of a session's Puts and Deletes
// have one [Source].
func (s *Session) Put(ctx context.Context, key string, payload []byte, opts ...Option) (reached int, err error) {
	return s.put(ctx, key, payload, opts, false)
}

// Delete publishes an empty sample of [KindDelete].
func (s *Session) Delete(ctx context.Context, key string, opts ...Option) (reached int, err error) {
	return s.put(ctx, key, nil, opts, true)
}

func (s *Session) put(ctx context.Context, key string, payload []byte, opts []Option, isDelete bool) (int, error) {
	p := s.putter.Load()
	if p == nil {
		var err error
		if p, err = s.declarePutter(); err != nil {
			return 0, err
		}
	}
	r, err := parse(request{label: fanout.Label{Key: key, Delete: isDelete}, hasKey: true}, opts)
	if err != nil {
		return 0, err
	}
	return p.put(ctx, payload, &r)
}

func (s *Session) declarePutter() (*Publisher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.putter.Load(); p != nil {
		return p, nil
	}
	p, err := s.declarePublisher("**", PublisherConfig{PoolBytes: s.config.PoolBytes}, true)
	s.putter.Store(p)
	return p, err
}

// Close closes the session's publishers and disconnects its subscribers. A FIFO
// still hands over what it holds and a Ring discards it; then both return
// [ErrDisconnected]. Loans and samples stay valid. Close waits for no peer to receive,
// and returns after the last call of any OnDrop, unless it is itself called from one.
func (s *Session) Close() (err error) {
	defer s.callbacks.wait()
	defer s.inherited.wait()
	s.closeOnce.Do(func() {
		var publishers []*Publisher
		publishers, err = s.leave()
		defer s.awaitDevices(publishers)
		s.poller.Close()
		s.background.Wait()
		s.hub.Close()
		for _, entry := range s.entries {
			link.Unregister(entry.Board)
			err = errors.Join(err, entry.Board.Close())
		}
		s.domain.Sweep()
	})
	return err
}

// leave returns the publishers that it has closed.
func (s *Session) leave() ([]*Publisher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	publishers := slices.Collect(maps.Values(s.publishers))
	errPublishers := s.closePublishers(publishers, link.Closed)
	fault.At("leave/publishers-closed")
	subscribers := slices.Collect(maps.Values(s.subscribers))
	errSubscribers := s.withdraw(subscribers)
	for _, sub := range subscribers {
		sub.disconnect(sub.declaration.Queue == link.Ring)
		sub.change(sub.warnOfUnread)
	}
	fault.At("leave/subscribers-closed")
	s.closed = true
	s.stopListening()
	for _, entry := range s.entries {
		entry.Leave()
	}
	return publishers, errors.Join(errPublishers, errSubscribers)
}
