package tests

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// fixture is a private domain. What it opens is closed when the test ends, and
// its methods stop the test when they fail.
type fixture struct {
	t   *testing.T
	ctx context.Context
	dir string
}

func newFixture(t *testing.T) *fixture {
	return &fixture{t: t, ctx: testkit.Context(t), dir: t.TempDir()}
}

// open returns a new session.
func (f *fixture) open() *ipc.Session {
	f.t.Helper()
	return f.openWith(ipc.Config{})
}

func (f *fixture) openWith(cfg ipc.Config) *ipc.Session {
	f.t.Helper()
	cfg.Dir = f.dir
	s, err := ipc.Open(cfg)
	testkit.OK(f.t, err)
	f.t.Cleanup(func() { testkit.OK(f.t, s.Close()) })
	return s
}

// publisher declares one in a session of its own.
func (f *fixture) publisher(key string, cfg ipc.PublisherConfig) *ipc.Publisher {
	f.t.Helper()
	return f.publisherIn(f.open(), key, cfg)
}

func (f *fixture) publisherIn(s *ipc.Session, key string, cfg ipc.PublisherConfig) *ipc.Publisher {
	f.t.Helper()
	pub, err := s.DeclarePublisher(key, cfg)
	testkit.OK(f.t, err)
	f.t.Cleanup(func() { testkit.OK(f.t, pub.Close()) })
	return pub
}

// subscriber declares one in a session of its own.
func (f *fixture) subscriber(keyExpr string, cfg ipc.SubscriberConfig) *ipc.Subscriber {
	f.t.Helper()
	return f.subscriberIn(f.open(), keyExpr, cfg)
}

func (f *fixture) subscriberIn(s *ipc.Session, keyExpr string, cfg ipc.SubscriberConfig) *ipc.Subscriber {
	f.t.Helper()
	sub, err := s.DeclareSubscriber(keyExpr, cfg)
	testkit.OK(f.t, err)
	f.t.Cleanup(func() { testkit.OK(f.t, sub.Close()) })
	return sub
}

// start runs a role with the domain as its first argument, for [join].
func (f *fixture) start(role string, args ...any) *testkit.Child {
	f.t.Helper()
	return testkit.Start(f.t, role, append([]any{f.dir}, args...)...)
}

// join opens, in a child, the domain of the fixture that started it.
func join(p *testkit.Parent) *ipc.Session {
	return testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0]}))
}

func fifoOf(capacity int) ipc.SubscriberConfig {
	return ipc.SubscriberConfig{Queue: ipc.FIFO(capacity)}
}
func ringOf(capacity int) ipc.SubscriberConfig {
	return ipc.SubscriberConfig{Queue: ipc.Ring(capacity)}
}

// put publishes text, which must reach that many subscribers.
func (f *fixture) put(pub *ipc.Publisher, text string, want int, opts ...ipc.Option) {
	f.t.Helper()
	reached, err := pub.Put(f.ctx, []byte(text), opts...)
	testkit.OK(f.t, err)
	testkit.Equal(f.t, "subscribers reached", reached, want)
}

// loan returns a loan that must be available at once.
func (f *fixture) loan(pub *ipc.Publisher, size int) ipc.Loan {
	f.t.Helper()
	l, err := pub.TryLoan(size)
	testkit.OK(f.t, err)
	f.t.Cleanup(l.Discard)
	return l
}

// take returns a sample that must be waiting already. It is held until it is
// released or the test ends.
func (f *fixture) take(sub *ipc.Subscriber) ipc.Sample {
	f.t.Helper()
	sample, err := sub.TryRecv()
	testkit.OK(f.t, err)
	f.t.Cleanup(sample.Release)
	return sample
}

// expect takes and releases samples with these payloads, in order.
func (f *fixture) expect(sub *ipc.Subscriber, texts ...string) {
	f.t.Helper()
	for _, text := range texts {
		sample := f.take(sub)
		testkit.Equal(f.t, "payload", string(sample.Payload()), text)
		sample.Release()
	}
}

// expectError checks that TryRecv fails with want, and returns the error.
func (f *fixture) expectError(sub *ipc.Subscriber, want error) error {
	f.t.Helper()
	sample, err := sub.TryRecv()
	if err == nil {
		defer sample.Release()
		f.t.Fatalf("got sample %d of %q, want error %v", sample.Sequence(), sample.Key(), want)
	}
	testkit.Is(f.t, err, want)
	return err
}

func (f *fixture) expectEmpty(sub *ipc.Subscriber) {
	f.t.Helper()
	_ = f.expectError(sub, ipc.ErrEmpty)
}

// cancelled returns a context that has ended.
func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// pending is a call that runs in a goroutine of its own.
type pending struct {
	t      *testing.T
	result chan error
}

// blocked starts a call, and returns once it has begun to wait, which it shows
// by asking for its context's Done channel.
func blocked(ctx context.Context, t *testing.T, call func(context.Context) error) pending {
	t.Helper()
	watched := &watchedContext{Context: ctx, waiting: make(chan struct{})}
	p := pending{t, make(chan error, 1)}
	go func() { p.result <- call(watched) }()
	select {
	case <-watched.waiting:
	case err := <-p.result:
		t.Fatalf("the call returned %v instead of waiting", err)
	}
	return p
}

// wait returns the call's result.
func (p pending) wait() error {
	p.t.Helper()
	select {
	case err := <-p.result:
		return err
	case <-time.After(testkit.Patience):
		p.t.Fatal("the call is still waiting")
		return nil
	}
}

type watchedContext struct {
	context.Context
	once    sync.Once
	waiting chan struct{}
}

func (c *watchedContext) Done() <-chan struct{} {
	c.once.Do(func() { close(c.waiting) })
	return c.Context.Done()
}
