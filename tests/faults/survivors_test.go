//go:build faults

package faults

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	victimSeat = iota
	elderSeat
	newcomerSeat
)

// survivors are the test's own sessions in the victim's domain.
type survivors struct {
	t         *testing.T
	ctx       context.Context
	dir, path string // of the domain and the book
	book      *oracle.Book

	elder            *writer   // publishes when asked
	witness, laggard *listener // the witness takes every sample at once
}

func newSurvivors(t *testing.T, laggard ipc.Queue) *survivors {
	s := &survivors{t: t, ctx: testkit.Context(t), dir: t.TempDir()}
	s.path = filepath.Join(s.dir, "book")
	s.book = must(oracle.Create(s.path))
	t.Cleanup(func() { testkit.OK(t, s.book.Close()) })
	subscribing := s.open(t)
	s.witness, s.laggard = s.listener(t, subscribing, ipc.FIFO(1024), true), s.listener(t, subscribing, laggard, false)
	s.witness.start()
	s.elder = s.writer(t, s.open(t), elderSeat)
	s.witness.Subscriber.Stats() // accepts the elder's links
	return s
}

// open returns a session that fails the test if it has anything to log.
func (s *survivors) open(t *testing.T) *ipc.Session {
	session := must(ipc.Open(ipc.Config{Dir: s.dir, Logger: slog.New(slog.NewTextHandler(complaints{s.t}, nil))}))
	t.Cleanup(func() { testkit.OK(t, session.Close()) })
	return session
}

type complaints struct{ t *testing.T }

func (c complaints) Write(line []byte) (int, error) {
	c.t.Errorf("a survivor logged: %s", line)
	return len(line), nil
}

func (s *survivors) entries() int { return len(must(os.ReadDir(s.dir))) }

// writer publishes in the background, since the victim may hold it up.
type writer struct {
	pub    *ipc.Publisher
	seat   int
	orders chan struct{}
	busy   sync.WaitGroup
	asked  uint64
}

func (s *survivors) writer(t *testing.T, session *ipc.Session, seat int) *writer {
	w := &writer{pub: must(session.DeclarePublisher(oracle.Key, ipc.PublisherConfig{})), seat: seat, orders: make(chan struct{}, 64)}
	ctx, cancel := context.WithCancel(s.ctx)
	author := s.book.Author(seat)
	go func() {
		for range w.orders {
			if err := author.Publish(ctx, w.pub, plain); err != nil {
				t.Errorf("a survivor cannot publish: %v", err)
			}
			w.busy.Done()
		}
	}()
	t.Cleanup(func() {
		cancel()
		close(w.orders)
		w.flush()
	})
	return w
}

func (w *writer) publish() {
	w.asked++
	w.busy.Add(1)
	w.orders <- struct{}{}
}

func (w *writer) flush() { w.busy.Wait() }

// listener receives in the background once started, and holds its first two
// samples to the end.
type listener struct {
	*oracle.Reader
	start, stop func()
	failed      atomic.Bool
}

func (s *survivors) listener(t *testing.T, session *ipc.Session, queue ipc.Queue, lossless bool) *listener {
	ctx, cancel := context.WithCancel(s.ctx)
	started, stopped := make(chan struct{}), make(chan struct{})
	l := &listener{
		Reader: must(s.book.Subscribe(session, ipc.SubscriberConfig{Queue: queue, ReportEnds: true}, elderSeat, lossless)),
		start:  sync.OnceFunc(func() { close(started) }),
	}
	l.stop = func() {
		cancel()
		l.start()
		<-stopped
	}
	go func() {
		defer close(stopped)
		<-started
		var err error
		for err == nil {
			if err = l.Receive(ctx, 0); err == nil {
				err = l.Release(2)
			}
		}
		if !errors.Is(err, context.Canceled) {
			l.failed.Store(true)
			t.Errorf("a survivor cannot receive: %v", err)
		}
	}()
	t.Cleanup(func() {
		l.stop()
		testkit.OK(t, errors.Join(l.Release(0), l.Subscriber.Close()))
	})
	return l
}

// await waits until the listener has a sample. Only the library can wake it.
func (l *listener) await(t *testing.T, seat int, number uint64) {
	t.Helper()
	testkit.Eventually(t, func() bool { return l.Newest(seat) >= number || l.failed.Load() })
}

// finish checks the listener's accounts, and that it has been told of every end
// but those of the publishers that remain.
func (l *listener) finish(t *testing.T, remain int) {
	t.Helper()
	l.stop()
	testkit.Equal(t, "publishers", l.Subscriber.Stats().Publishers, remain)
	testkit.OK(t, l.Finish())
	testkit.Equal(t, "publishers heard whose end was not", l.Open(), remain)
}
