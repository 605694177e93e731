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
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

// The IDs of the oracle's writers and readers.
const (
	victimID = iota
	survivorID
	newcomerID
)

// survivors are the test's own sessions in the victim's domain.
type survivors struct {
	*ipctest.Fixture
	journalPath string
	journal     *oracle.Journal

	publisher  *asyncPublisher  // publishes when asked
	fast, slow *asyncSubscriber // fast takes every sample at once, and slow only once it is started
}

func newSurvivors(t *testing.T, slowQueue ipc.Queue) *survivors {
	s := &survivors{Fixture: ipctest.New(t)}
	s.journalPath = filepath.Join(s.Dir, "journal")
	s.journal = testkit.CloseAtEnd(t, must(oracle.Create(s.journalPath)))
	subscribing := s.open(t)
	s.fast = s.asyncSubscriber(t, subscribing, ipc.FIFO(1024), true)
	s.slow = s.asyncSubscriber(t, subscribing, slowQueue, false)
	s.fast.start()
	s.publisher = s.asyncPublisher(t, s.open(t), survivorID)
	s.fast.Subscriber.Stats() // accepts the publisher's links
	return s
}

// open returns a session that lasts as long as t, and fails the test if it has anything to log.
func (s *survivors) open(t *testing.T) *ipc.Session {
	return s.In(t).OpenWith(ipc.Config{Logger: slog.New(slog.NewTextHandler(failOnLog{s.T}, nil))})
}

type failOnLog struct{ t testing.TB }

func (c failOnLog) Write(line []byte) (int, error) {
	c.t.Errorf("a survivor logged: %s", line)
	return len(line), nil
}

func (s *survivors) entries() int { return len(must(os.ReadDir(s.Dir))) }

// asyncPublisher publishes in the background, since the victim may hold it up.
type asyncPublisher struct {
	pub      *ipc.Publisher
	id       int
	requests chan struct{}
	busy     sync.WaitGroup
	asked    uint64
}

func (s *survivors) asyncPublisher(t *testing.T, session *ipc.Session, id int) *asyncPublisher {
	w := &asyncPublisher{
		pub:      must(session.DeclarePublisher(oracle.Key, ipc.PublisherConfig{})),
		id:       id,
		requests: make(chan struct{}, 64),
	}
	ctx, cancel := context.WithCancel(s.Ctx)
	writer := s.journal.Writer(id)
	go func() {
		for range w.requests {
			if err := writer.Publish(ctx, w.pub, plain); err != nil {
				t.Errorf("a survivor cannot publish: %v", err)
			}
			w.busy.Done()
		}
	}()
	t.Cleanup(func() {
		cancel()
		close(w.requests)
		w.flush()
	})
	return w
}

// publish asks for one more sample, and does not wait for it.
func (w *asyncPublisher) publish() {
	w.asked++
	w.busy.Add(1)
	w.requests <- struct{}{}
}

// flush waits until every publish that was asked for has returned.
func (w *asyncPublisher) flush() { w.busy.Wait() }

// asyncSubscriber receives in the background once started, and holds its first two
// samples to the end.
type asyncSubscriber struct {
	*oracle.Reader
	start, stop func()
	failed      atomic.Bool
}

func (s *survivors) asyncSubscriber(t *testing.T, session *ipc.Session, queue ipc.Queue, lossless bool) *asyncSubscriber {
	ctx, cancel := context.WithCancel(s.Ctx)
	started, stopped := make(chan struct{}), make(chan struct{})
	l := &asyncSubscriber{
		Reader: must(s.journal.Subscribe(session, ipc.SubscriberConfig{Queue: queue, ReportEnds: true}, survivorID, lossless)),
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
			err = l.Receive(ctx, 0)
			if err == nil {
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

// await waits until the subscriber has a sample. Only the library can wake it.
func (l *asyncSubscriber) await(t *testing.T, id int, number uint64) {
	t.Helper()
	testkit.Eventually(t, func() bool { return l.Newest(id) >= number || l.failed.Load() })
}

// finish checks the subscriber's accounts, and that it has been told of every end
// but those of the publishers that remain.
func (l *asyncSubscriber) finish(t *testing.T, remain int) {
	t.Helper()
	l.stop()
	testkit.Equal(t, "publishers", l.Subscriber.Stats().Publishers, remain)
	testkit.OK(t, l.Finish())
	testkit.Equal(t, "publishers heard whose end was not", l.Unended(), remain)
}
