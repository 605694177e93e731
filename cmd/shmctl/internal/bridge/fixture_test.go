package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

var everything = []string{"**"}

// machine stands for one machine: a private domain, the test's own session in it, and
// the server that its bridges use.
type machine struct {
	*ipctest.Fixture
	session   *ipc.Session
	serverURL string
}

func newMachine(t testing.TB, serverURL string) machine {
	f := ipctest.NewUnchecked(t)
	return machine{f, f.Open(), serverURL}
}

// twoMachines makes the test parallel, and starts a server for two machines.
func twoMachines(t *testing.T, options natstest.Options) (s *natstest.Server, near, far machine) {
	t.Parallel()
	s = natstest.Start(t, options)
	return s, newMachine(t, s.URL), newMachine(t, s.URL)
}

// inBothModes runs a test on two machines, without and with JetStream.
func inBothModes(t *testing.T, maxPayload int, test func(t *testing.T, near, far machine, lossless bool)) {
	t.Parallel()
	for name, lossless := range map[string]bool{"core": false, "lossless": true} {
		t.Run(name, func(t *testing.T) {
			_, near, far := twoMachines(t, natstest.Options{JetStream: lossless, MaxPayload: maxPayload})
			test(t, near, far, lossless)
		})
	}
}

// configure completes a bridge's configuration. Where that does not say otherwise,
// heartbeats are quick, and no timeout is so short that a loaded machine could meet it.
func (m machine) configure(c Config) Config {
	c.Dir = m.Dir
	c.Logger = cmp.Or(c.Logger, slog.New(slog.NewTextHandler(m.T.Output(), nil)))
	c.Server.URL = cmp.Or(c.Server.URL, m.serverURL)
	c.Server.Timeout = cmp.Or(c.Server.Timeout, testkit.Timeout)
	c.Patience = cmp.Or(c.Patience, testkit.Timeout)
	c.heartbeat = cmp.Or(c.heartbeat, 50*time.Millisecond)
	c.maxMissedHeartbeats = cmp.Or(c.maxMissedHeartbeats, 1e6)
	return c
}

// openBridge opens a bridge, and does not run it.
func (m machine) openBridge(c Config) *Bridge {
	m.T.Helper()
	b, err := Open(m.Ctx, m.configure(c))
	testkit.OK(m.T, err)
	return b
}

// sendBacklog runs a bridge only until it has sent what was published since it was
// opened, which so goes out in batches.
func (m machine) sendBacklog(b *Bridge) Stats {
	m.T.Helper()
	stopped, stop := context.WithCancel(m.Ctx)
	stop()
	testkit.OK(m.T, b.Run(stopped))
	return b.Stats()
}

// runningBridge is a bridge that runs until stop is called, or the test ends.
type runningBridge struct {
	*Bridge
	stop func()
}

func (m machine) startBridge(c Config) runningBridge {
	m.T.Helper()
	b := m.openBridge(c)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- b.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			m.T.Error(err)
		}
	})
	m.T.Cleanup(stop)
	return runningBridge{b, stop}
}

// awaitLoss waits for n losses of a kind, and checks that there are no more.
func (b runningBridge) awaitLoss(t testing.TB, kind Loss, n uint64) {
	t.Helper()
	testkit.Eventually(t, func() bool { return b.Stats().Lost[kind] >= n })
	testkit.Equal(t, kind.String(), b.Stats().Lost[kind], n)
}

func expectNoLoss(t testing.TB, bridges ...runningBridge) {
	t.Helper()
	for _, b := range bridges {
		testkit.Equal(t, "losses", b.Stats().Lost, Stats{}.Lost)
	}
}

func (m machine) publisher(key string) *ipc.Publisher {
	m.T.Helper()
	return m.PublisherIn(m.session, key, ipc.PublisherConfig{})
}

// put publishes, to however many subscribers there are.
func (m machine) put(p *ipc.Publisher, payload []byte, options ...ipc.Option) {
	m.T.Helper()
	_, err := p.Put(m.Ctx, payload, options...)
	testkit.OK(m.T, err)
}

// listener is a subscriber whose methods wait for what they expect.
type listener struct {
	*ipc.Subscriber
	f *ipctest.Fixture
}

// listen declares a subscriber that reports ends, with a FIFO of that capacity.
func (m machine) listen(expr string, capacity int) listener {
	m.T.Helper()
	config := ipc.SubscriberConfig{Queue: ipc.FIFO(capacity), ReportEnds: true}
	return listener{m.SubscriberIn(m.session, expr, config), m.Fixture}
}

// sample is all that must cross unchanged.
type sample struct {
	key     string
	payload []byte
	envelope
}

// expect receives a sample, which must equal want, and returns its source.
func (l listener) expect(want sample) ipc.Source {
	l.f.T.Helper()
	s := l.f.Recv(l.Subscriber)
	defer s.Release()
	got := sample{s.Key(), s.Payload(), envelope{s.Kind(), s.Priority(), s.Encoding(), s.Attachment()}}
	if got.key != want.key || !bytes.Equal(got.payload, want.payload) || !sameEnvelope(got.envelope, want.envelope) {
		l.f.T.Fatalf("got %.40v with %d bytes, want %.40v with %d", got, len(got.payload), want, len(want.payload))
	}
	return s.Source()
}

func (l listener) expectText(key, text string) ipc.Source {
	l.f.T.Helper()
	return l.expect(sample{key: key, payload: []byte(text)})
}

func (l listener) expectEnd(key string, cause ipc.Cause) {
	l.f.T.Helper()
	_, err := l.Recv(l.f.Ctx)
	if end, ok := errors.AsType[*ipc.EndError](err); !ok || end.Key != key || end.Cause != cause {
		l.f.T.Fatalf("got %v, want %q %v", err, key, cause)
	}
}

// sameEnvelope tells an empty attachment from none.
func sameEnvelope(a, b envelope) bool {
	return a.kind == b.kind && a.priority == b.priority && a.encoding == b.encoding &&
		bytes.Equal(a.attachment, b.attachment) && (a.attachment == nil) == (b.attachment == nil)
}

// noise returns n arbitrary bytes, which are the same each time.
func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}
