package ipc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/discovery"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
)

// Session is one process's membership of a domain. A process may have several.
type Session struct {
	config    Config
	node      *discovery.Node
	closeOnce sync.Once

	logs callbacks
	// closedPublishers waits for the callbacks that closed publishers still have to run.
	closedPublishers callbacks

	// putter is the publisher behind Put and Delete, declared by the first of them, under putterMu.
	putter   atomic.Pointer[Publisher]
	putterMu sync.Mutex
}

// Open joins a domain, creating its directory if need be, and removes what dead
// sessions have left in it.
func Open(cfg Config) (*Session, error) {
	if err := errors.Join(
		argument.CheckRange("PoolBytes", cfg.PoolBytes, 0, MaxPoolBytes),
		argument.CheckRange("the length of Name", len(cfg.Name), 0, maxName),
	); err != nil {
		return nil, err
	}
	if cfg.Name == "" && len(os.Args) > 0 {
		cfg.Name = filepath.Base(os.Args[0])
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())

	s := &Session{config: cfg}
	node, err := discovery.Join(discovery.Config{Dir: cfg.Dir, Name: cfg.Name, Warn: s.warn})
	if err != nil {
		s.logs.wait()
		return nil, err
	}
	s.node = node
	return s, nil
}

// warn logs from another goroutine, since callers hold locks that a handler which
// publishes would need. Close waits for it.
func (s *Session) warn(message string, args ...any) {
	s.logs.add(func() { s.config.Logger.Warn(message, args...) })
}

// Logger returns the logger of the session's [Config], for layers built on it.
func (s *Session) Logger() *slog.Logger { return s.config.Logger }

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
	if ctx == nil {
		return 0, argument.ErrNilContext
	}
	p := s.putter.Load()
	if p == nil {
		var err error
		p, err = s.declarePutter()
		if err != nil {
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
	s.putterMu.Lock()
	defer s.putterMu.Unlock()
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
	s.closeOnce.Do(func() {
		var closed []*discovery.Publication
		closed, err = s.node.Close()
		s.awaitDevices(closed)
	})
	s.closedPublishers.wait()
	s.logs.wait()
	return err
}
