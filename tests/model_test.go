package tests

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// simulation makes random calls, and predicts their results from a model made of plain slices.
type simulation struct {
	*fixture
	random   *rand.Rand
	sessions []*ipc.Session
	pubs     []*modelPublisher
	subs     []*modelSubscriber
	held     []heldSample
	// With tight pools, a ring may lose more than the model can foresee.
	tight bool
}

type modelPublisher struct {
	*ipc.Publisher
	published uint64
}

type modelSample struct {
	from     *modelPublisher
	sequence uint64
	seed     uint64
	size     int
	skipped  uint64 // refused by this FIFO since the sample before
}

type heldSample struct {
	ipc.Sample
	want modelSample
}

type modelSubscriber struct {
	*ipc.Subscriber
	expr            string
	lossy           bool
	capacity        int
	queue           []modelSample
	given, received uint64
	lost            map[*modelPublisher]uint64 // and not yet reported
}

func (s *modelSubscriber) hasRoomFor(p *modelPublisher) bool {
	unread := 0
	for _, m := range s.queue {
		if m.from == p {
			unread++
		}
	}
	return s.lossy || unread < s.capacity
}

func (s *modelSubscriber) dropOldest() {
	s.lost[s.queue[0].from]++
	s.queue = s.queue[1:]
}

func anyOf[T any](w *simulation, among []T) T { return among[w.random.IntN(len(among))] }

// removeAny takes a random element out of a slice.
func removeAny[T any](w *simulation, from *[]T) T {
	i := w.random.IntN(len(*from))
	element := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return element
}

func (w *simulation) addPublisher() {
	cfg := ipc.PublisherConfig{Exclusive: w.random.IntN(2) == 0}
	if w.tight {
		cfg = anyOf(w, []ipc.PublisherConfig{{PoolBytes: 6 * page}, {Slots: 5, SlotBytes: 2 * page}})
	}
	pub := w.PublisherIn(anyOf(w, w.sessions), anyOf(w, []string{"a/x", "a/y", "b/x"}), cfg)
	w.pubs = append(w.pubs, &modelPublisher{Publisher: pub})
}

func (w *simulation) addSubscriber() {
	s := &modelSubscriber{
		expr:     anyOf(w, []string{"a/x", "a/*", "*/x", "**"}),
		lossy:    w.random.IntN(3) > 0,
		capacity: 1 + w.random.IntN(9),
		lost:     map[*modelPublisher]uint64{},
	}
	cfg := ipctest.FIFO(s.capacity)
	if s.lossy {
		cfg = ipctest.Ring(s.capacity)
	}
	s.Subscriber = w.SubscriberIn(anyOf(w, w.sessions), s.expr, cfg)
	w.subs = append(w.subs, s)
}

func (w *simulation) publish(p *modelPublisher) {
	m := modelSample{from: p, sequence: p.published + 1, seed: w.random.Uint64(), size: w.random.IntN(anyOf(w, []int{100, 2 * page}))}
	l, err := p.TryLoan(m.size)
	if w.tight && errors.Is(err, ipc.ErrExhausted) {
		return
	}
	testkit.OK(w.T, err)
	ipctest.Fill(l.Bytes(), m.seed)
	var roomy, full []*modelSubscriber
	for _, s := range w.subs {
		switch {
		case !keyexpr.Intersects(s.expr, p.Key()):
		case s.hasRoomFor(p):
			roomy = append(roomy, s)
		default:
			full = append(full, s)
		}
	}
	reached, err := p.TryPublish(l)
	testkit.Equal(w.T, "reached", reached, len(roomy))
	testkit.Equal(w.T, "failed", err != nil, len(full) > 0)
	testkit.Equal(w.T, "partial", errors.Is(err, ipc.ErrPartial), len(full) > 0 && reached > 0)
	if err != nil && reached == 0 {
		return
	}
	p.published++
	for _, s := range full {
		s.given++
		s.lost[p]++
	}
	for _, s := range roomy {
		s.given++
		m.skipped = 0
		if !s.lossy {
			m.skipped = s.lost[p]
			s.lost[p] = 0
		}
		s.queue = append(s.queue, m)
		if s.lossy && !w.tight && len(s.queue) > s.capacity {
			s.dropOldest()
		}
	}
}

func (w *simulation) tryReceive(s *modelSubscriber) {
	got, err := s.TryRecv()
	mayLose := w.tight && s.lossy
	switch {
	case errors.Is(err, ipc.ErrEmpty) && (mayLose || len(s.queue) == 0), errors.Is(err, ipc.ErrHeldLimit) && w.tight:
		return
	case err != nil || len(s.queue) == 0:
		w.T.Fatalf("TryRecv returned %v with %d samples due", err, len(s.queue))
	}
	isNext := func() bool { return s.queue[0].from.Source() == got.Source() && s.queue[0].sequence == got.Sequence() }
	for mayLose && len(s.queue) > 1 && !isNext() {
		s.dropOldest()
	}
	testkit.Equal(w.T, "the sample is the next one", isNext(), true)
	want := s.queue[0]
	s.queue = s.queue[1:]
	s.received++
	if s.lossy {
		want.skipped = s.lost[want.from]
		s.lost[want.from] = 0
	}
	testkit.Equal(w.T, "missed", got.Missed(), want.skipped)
	testkit.Equal(w.T, "key", got.Key(), want.from.Key())
	w.held = append(w.held, heldSample{got, want})
}

func (w *simulation) release() {
	h := removeAny(w, &w.held)
	testkit.OK(w.T, ipctest.Verify(h.Payload(), h.want.seed, h.want.size))
	h.Release()
}

func (w *simulation) audit(s *modelSubscriber) {
	stats := s.Stats()
	testkit.Equal(w.T, "received", stats.Received, s.received)
	testkit.Equal(w.T, "received, missed and waiting", stats.Received+stats.Missed+uint64(stats.Waiting), s.given)
	if !w.tight || !s.lossy {
		testkit.Equal(w.T, "waiting", stats.Waiting, len(s.queue))
	}
	matched := 0
	for _, p := range w.pubs {
		if keyexpr.Intersects(s.expr, p.Key()) {
			matched++
		}
	}
	testkit.Equal(w.T, "publishers", stats.Publishers, matched)
}

func (w *simulation) step() {
	switch n := w.random.IntN(200); {
	case len(w.pubs) == 0 || n < 2 && len(w.pubs) < 6:
		w.addPublisher()
	case len(w.subs) == 0 || n < 4 && len(w.subs) < 5:
		w.addSubscriber()
	case n == 4:
		testkit.OK(w.T, removeAny(w, &w.pubs).Close())
	case n == 5:
		s := removeAny(w, &w.subs)
		w.audit(s)
		testkit.OK(w.T, s.Close())
	case n < 10:
		w.audit(anyOf(w, w.subs))
	case n < 70:
		w.publish(anyOf(w, w.pubs))
	case n < 130 || len(w.held) == 0:
		w.tryReceive(anyOf(w, w.subs))
	default:
		w.release()
	}
}

// Random calls are compared with a model. Odd seeds use pools that run short.
func TestEverySampleIsDeliveredOrCounted(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t)
			w := &simulation{
				fixture:  f,
				random:   rand.New(rand.NewPCG(seed, 0)),
				tight:    seed%2 == 1,
				sessions: []*ipc.Session{f.Open(), f.Open(), f.Open()},
			}
			for range 3000 {
				w.step()
			}
			for _, s := range w.subs {
				w.audit(s)
				testkit.OK(t, s.Close())
			}
			for len(w.held) > 0 {
				w.release()
			}
			for _, p := range w.pubs {
				testkit.Equal(t, "stats", p.Stats(), ipc.PublisherStats{Published: p.published})
			}
		})
	}
}
