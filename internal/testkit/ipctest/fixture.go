package ipctest

import (
	"context"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// Fixture is a private domain for one test. What it opens, borrows or receives
// is given back when the test ends. Its methods stop the test when they fail,
// so call them from the test's goroutine.
type Fixture struct {
	T   testing.TB
	Ctx context.Context // ends with the test, or after [testkit.Timeout]
	Dir string          // the domain, an empty directory at first
	// Log captures what sessions log, unless they were given a logger of their
	// own. A failed test prints it.
	Log *testkit.Log
}

// New returns a fixture that also fails the test if it leaks a descriptor, a
// mapping or a goroutine. Those are counted for the whole process, so call New
// first, in a test that is not parallel.
func New(t testing.TB) *Fixture {
	t.Helper()
	// One check covers all of a test's fixtures. A second would count from a moment
	// at which the first fixture's sessions may still be mapping links.
	if _, already := leakChecked.LoadOrStore(t, true); !already {
		t.Cleanup(func() { leakChecked.Delete(t) })
		testkit.NoLeaks(t)
	}
	return NewUnchecked(t)
}

// leakChecked has, as its keys, the running tests that have called [New].
var leakChecked sync.Map

// NewParallel makes the test parallel, and returns a fixture with no leak check.
func NewParallel(t *testing.T) *Fixture {
	t.Parallel()
	return NewUnchecked(t)
}

// NewUnchecked returns a fixture with no leak check. It is for benchmarks, and
// for tests that are parallel already.
func NewUnchecked(t testing.TB) *Fixture {
	log := new(testkit.Log)
	t.Cleanup(func() {
		if text := log.String(); t.Failed() && text != "" {
			t.Logf("the sessions logged:\n%s", text)
		}
	})
	return &Fixture{T: t, Ctx: testkit.Context(t), Dir: t.TempDir(), Log: log}
}

// In returns the same domain for a subtest, so that what is opened through the
// result is closed when the subtest ends.
func (f *Fixture) In(t testing.TB) *Fixture {
	return &Fixture{T: t, Ctx: f.Ctx, Dir: f.Dir, Log: f.Log}
}

// Open returns a new session in the domain.
func (f *Fixture) Open() *ipc.Session {
	f.T.Helper()
	return f.OpenWith(ipc.Config{})
}

// OpenWith is [Fixture.Open] with a configuration, whose Dir is ignored.
func (f *Fixture) OpenWith(cfg ipc.Config) *ipc.Session {
	f.T.Helper()
	cfg.Dir = f.Dir
	if cfg.Logger == nil {
		cfg.Logger = f.Log.Logger()
	}
	session, err := ipc.Open(cfg)
	testkit.OK(f.T, err)
	return testkit.CloseAtEnd(f.T, session)
}

// Publisher declares a publisher in a new session.
func (f *Fixture) Publisher(key string, cfg ipc.PublisherConfig) *ipc.Publisher {
	f.T.Helper()
	return f.PublisherIn(f.Open(), key, cfg)
}

// PublisherIn declares a publisher in the given session.
func (f *Fixture) PublisherIn(session *ipc.Session, key string, cfg ipc.PublisherConfig) *ipc.Publisher {
	f.T.Helper()
	pub, err := session.DeclarePublisher(key, cfg)
	testkit.OK(f.T, err)
	return testkit.CloseAtEnd(f.T, pub)
}

// Subscriber declares a subscriber in a new session.
func (f *Fixture) Subscriber(keyExpr string, cfg ipc.SubscriberConfig) *ipc.Subscriber {
	f.T.Helper()
	return f.SubscriberIn(f.Open(), keyExpr, cfg)
}

// SubscriberIn declares a subscriber in the given session.
func (f *Fixture) SubscriberIn(session *ipc.Session, keyExpr string, cfg ipc.SubscriberConfig) *ipc.Subscriber {
	f.T.Helper()
	sub, err := session.DeclareSubscriber(keyExpr, cfg)
	testkit.OK(f.T, err)
	return testkit.CloseAtEnd(f.T, sub)
}

// FIFO configures a subscriber with a FIFO of that capacity, and nothing else.
func FIFO(capacity int) ipc.SubscriberConfig { return ipc.SubscriberConfig{Queue: ipc.FIFO(capacity)} }

// Ring configures a subscriber with a Ring of that capacity, and nothing else.
func Ring(capacity int) ipc.SubscriberConfig { return ipc.SubscriberConfig{Queue: ipc.Ring(capacity)} }

// Start runs a role in a child process. Its first argument is the domain, for
// [Join], and args follow.
func (f *Fixture) Start(role string, args ...any) *testkit.Child {
	f.T.Helper()
	return f.StartWith(testkit.Options{}, role, args...)
}

// StartWith is [Fixture.Start] with options.
func (f *Fixture) StartWith(options testkit.Options, role string, args ...any) *testkit.Child {
	f.T.Helper()
	return testkit.StartWith(f.T, options, role, append([]any{f.Dir}, args...)...)
}

// Join opens, in a child, a session in the domain of the fixture that started it.
func Join(p *testkit.Parent) *ipc.Session { return JoinWith(p, ipc.Config{}) }

// JoinWith is [Join] with a configuration, whose Dir is ignored.
func JoinWith(p *testkit.Parent, cfg ipc.Config) *ipc.Session {
	cfg.Dir = p.Args[0]
	return testkit.Must(ipc.Open(cfg))
}

// Put publishes text, which must reach exactly wantReached subscribers.
func (f *Fixture) Put(pub *ipc.Publisher, text string, wantReached int, opts ...ipc.Option) {
	f.T.Helper()
	reached, err := pub.Put(f.Ctx, []byte(text), opts...)
	testkit.OK(f.T, err)
	testkit.Equal(f.T, "subscribers reached", reached, wantReached)
}

// Loan returns a loan that must be available at once.
func (f *Fixture) Loan(pub *ipc.Publisher, size int) ipc.Loan {
	f.T.Helper()
	loan, err := pub.TryLoan(size)
	testkit.OK(f.T, err)
	f.T.Cleanup(loan.Discard)
	return loan
}

// Recv waits for a sample. It is held until it is released or the test ends.
func (f *Fixture) Recv(sub *ipc.Subscriber) ipc.Sample {
	f.T.Helper()
	sample, err := sub.Recv(f.Ctx)
	testkit.OK(f.T, err)
	f.T.Cleanup(sample.Release)
	return sample
}

// Take is [Fixture.Recv] for a sample that must be waiting already.
func (f *Fixture) Take(sub *ipc.Subscriber) ipc.Sample {
	f.T.Helper()
	sample, err := sub.TryRecv()
	testkit.OK(f.T, err)
	f.T.Cleanup(sample.Release)
	return sample
}

// Expect takes and releases waiting samples, which must have these payloads, in order.
func (f *Fixture) Expect(sub *ipc.Subscriber, texts ...string) {
	f.T.Helper()
	for _, text := range texts {
		sample := f.Take(sub)
		testkit.Equal(f.T, "payload", string(sample.Payload()), text)
		sample.Release()
	}
}

// ExpectError checks that TryRecv fails with want, and returns the error.
func (f *Fixture) ExpectError(sub *ipc.Subscriber, want error) error {
	f.T.Helper()
	sample, err := sub.TryRecv()
	if err == nil {
		defer sample.Release()
		f.T.Fatalf("got sample %d of %q, want error %v", sample.Sequence(), sample.Key(), want)
	}
	testkit.Is(f.T, err, want)
	return err
}

// ExpectEmpty checks that no sample is waiting.
func (f *Fixture) ExpectEmpty(sub *ipc.Subscriber) {
	f.T.Helper()
	_ = f.ExpectError(sub, ipc.ErrEmpty)
}
