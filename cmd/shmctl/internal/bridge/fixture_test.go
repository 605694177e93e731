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
	"github.com/samepage-ipc/samepage/ipc"
)

var everything = []string{"**"}

// machine is a private domain, and the test's own session in it.
type machine struct {
	*ipc.Session
	t   testing.TB
	dir string
	url string
}

func newMachine(t testing.TB, url string) machine {
	dir := t.TempDir() + "/domain"
	session := testkit.Must(ipc.Open(ipc.Config{Dir: dir}))
	t.Cleanup(func() { testkit.OK(t, session.Close()) })
	return machine{session, t, dir, url}
}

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

// configure makes beats quick, and takes out every timeout that a loaded machine could meet.
func (m machine) configure(c Config) Config {
	c.Dir, c.Server.URL, c.Logger = m.dir, cmp.Or(c.Server.URL, m.url), cmp.Or(c.Logger, slog.New(slog.NewTextHandler(m.t.Output(), nil)))
	c.Server.Timeout, c.Patience = cmp.Or(c.Server.Timeout, testkit.Timeout), cmp.Or(c.Patience, testkit.Timeout)
	c.beat, c.lease = cmp.Or(c.beat, 50*time.Millisecond), cmp.Or(c.lease, 1e6)
	return c
}

type running struct {
	*Bridge
	stop func()
}

func (m machine) bridge(c Config) running {
	m.t.Helper()
	b, err := Open(testkit.Context(m.t), m.configure(c))
	testkit.OK(m.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- b.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			m.t.Error(err)
		}
	})
	m.t.Cleanup(stop)
	return running{b, stop}
}

// backlog opens a bridge that runs only in send, so that what was published goes out in batches.
func (m machine) backlog(c Config) (send func() Stats) {
	b := testkit.Must(Open(m.t.Context(), m.configure(c)))
	return func() Stats {
		stopped, stop := context.WithCancel(m.t.Context())
		stop()
		testkit.OK(m.t, b.Run(stopped))
		return b.Stats()
	}
}

func (r running) awaitLoss(t testing.TB, kind Loss, n uint64) {
	t.Helper()
	testkit.Eventually(t, func() bool { return r.Stats().Lost[kind] >= n })
	testkit.Equal(t, kind.String(), r.Stats().Lost[kind], n)
}

func lostNothing(t testing.TB, bridges ...running) {
	t.Helper()
	for _, b := range bridges {
		testkit.Equal(t, "losses", b.Stats().Lost, Stats{}.Lost)
	}
}

func (m machine) publisher(key string) *ipc.Publisher {
	return testkit.Must(m.DeclarePublisher(key, ipc.PublisherConfig{}))
}

func (m machine) put(p *ipc.Publisher, payload []byte, options ...ipc.Option) {
	m.t.Helper()
	_, err := p.Put(testkit.Context(m.t), payload, options...)
	testkit.OK(m.t, err)
}

type listener struct {
	*ipc.Subscriber
	t testing.TB
}

func (m machine) listen(expr string, queue ipc.Queue) listener {
	return listener{testkit.Must(m.DeclareSubscriber(expr, ipc.SubscriberConfig{Queue: queue, ReportEnds: true})), m.t}
}

// received is a copy of a sample.
type received struct {
	key     string
	payload []byte
	envelope
	source ipc.Source
}

func (l listener) next() received {
	l.t.Helper()
	s, err := l.Recv(testkit.Context(l.t))
	testkit.OK(l.t, err)
	defer s.Release()
	return received{s.Key(), bytes.Clone(s.Payload()), envelope{s.Kind(), s.Priority(), s.Encoding(), bytes.Clone(s.Attachment())}, s.Source()}
}

func (l listener) expect(want received) received {
	l.t.Helper()
	got := l.next()
	if got.key != want.key || !bytes.Equal(got.payload, want.payload) || !sameEnvelope(got.envelope, want.envelope) {
		l.t.Fatalf("got %.40v with %d bytes, want %.40v with %d", got, len(got.payload), want, len(want.payload))
	}
	return got
}

func (l listener) expectText(key, text string) received {
	l.t.Helper()
	return l.expect(received{key: key, payload: []byte(text)})
}

func (l listener) expectEnd(key string, cause ipc.Cause) {
	l.t.Helper()
	_, err := l.Recv(testkit.Context(l.t))
	if end, ok := errors.AsType[*ipc.EndError](err); !ok || end.Key != key || end.Cause != cause {
		l.t.Fatalf("got %v, want %q %v", err, key, cause)
	}
}

func sameEnvelope(a, b envelope) bool {
	return a.kind == b.kind && a.priority == b.priority && a.encoding == b.encoding &&
		bytes.Equal(a.attachment, b.attachment) && (a.attachment == nil) == (b.attachment == nil)
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}
