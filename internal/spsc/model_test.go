package spsc_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ring"
)

// model runs random operations on a queue and on a slice, and compares them.
type model struct {
	kind
	t        *testing.T
	random   *rand.Rand
	capacity int
	mem      []byte
	p        producer
	c        consumer

	last            uint64
	unread, staged  []entry
	dropped, called []entry // evictions: expected, and reported
	gone, taken     uint64  // entries out of the queue, and those the present consumer got
}

func TestAgainstModel(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for seed, capacity := range []int{1, 2, 3, 4, 7, 8, 63, 64, 65, 192, 200} {
			t.Run(fmt.Sprint("capacity ", capacity), func(t *testing.T) {
				m := &model{kind: k, t: t, random: rand.New(rand.NewPCG(uint64(seed), 1)), capacity: capacity}
				m.mem = k.create(t, capacity).Bytes
				m.replaceProducer()
				m.replaceConsumer()
				m.run()
			})
		}
	})
}

func (m *model) run() {
	steps := []func(){
		m.push, m.push, m.stage, m.stage, m.commit, m.commit, m.pop, m.pop, m.peekAndTake, m.peekAndTake,
		m.look, m.keep, m.replaceProducer, m.replaceConsumer,
	}
	for range 4000 {
		steps[m.random.IntN(len(steps))]()
		if !slices.Equal(m.called, m.dropped) {
			m.t.Fatalf("evicted %v, want %v", m.called, m.dropped)
		}
		m.called, m.dropped = nil, nil
	}
	m.p.Close()
	for _, want := range m.unread {
		testkit.Equal(m.t, "entry", testkit.Must(m.c.TryPop()), want)
	}
	testkit.Is(m.t, errOf(m.c.TryPop()), fifo.ErrClosed)
}

func (m *model) hasRoom() bool {
	if m.lossy {
		return len(m.staged) < ring.MaxBatch
	}
	return len(m.unread)+len(m.staged) < m.capacity
}

func (m *model) add() entry {
	m.last++
	m.staged = append(m.staged, numbered(m.last))
	return numbered(m.last)
}

func (m *model) publish() {
	m.unread, m.staged = append(m.unread, m.staged...), nil
	m.evictTo(m.capacity)
}

func (m *model) evictTo(n int) int {
	excess := max(len(m.unread)-n, 0)
	m.dropped, m.unread = append(m.dropped, m.unread[:excess]...), m.unread[excess:]
	m.gone += uint64(excess)
	return excess
}

func (m *model) consume(n int) {
	m.unread = m.unread[n:]
	m.gone, m.taken = m.gone+uint64(n), m.taken+uint64(n)
}

func (m *model) push() {
	if m.lossy || m.hasRoom() {
		testkit.OK(m.t, m.p.TryPush(m.add()))
	} else {
		testkit.Is(m.t, m.p.TryPush(entry{}), fifo.ErrFull)
	}
	m.publish()
}

func (m *model) stage() {
	for range m.random.IntN(1 << m.random.IntN(8)) {
		slot := m.p.Stage()
		testkit.Equal(m.t, "room", slot != nil, m.hasRoom())
		if slot != nil {
			*slot = m.add()
		}
	}
}

func (m *model) commit() {
	testkit.OK(m.t, m.p.Commit())
	m.publish()
}

func (m *model) pop() {
	got, err := m.c.TryPop()
	if len(m.unread) == 0 {
		testkit.Is(m.t, err, fifo.ErrEmpty)
		return
	}
	testkit.OK(m.t, err)
	testkit.Equal(m.t, "entry", got, m.unread[0])
	m.consume(1)
}

// peekAndTake sometimes lets the producer in between the two.
func (m *model) peekAndTake() {
	into := make([]entry, 1+m.random.IntN(m.capacity+1))
	n := m.c.Peek(into)
	if want := m.unread[:min(len(into), len(m.unread))]; !slices.Equal(into[:n], want) {
		m.t.Fatalf("peeked %v, want %v", into[:n], want)
	}
	if m.random.IntN(2) == 0 {
		m.push()
	}
	n = m.random.IntN(n + 1)
	intact := len(m.dropped) == 0
	testkit.Equal(m.t, "taken", m.c.Take(n), intact)
	if intact {
		m.consume(n)
	}
}

func (m *model) look() {
	testkit.Equal(m.t, "the consumer's length", m.c.Len(), len(m.unread))
	testkit.Equal(m.t, "the producer's length", m.p.Len(), len(m.unread))
	testkit.Equal(m.t, "the producer's view of what is unread", slices.Equal(m.p.unread(), m.unread), true)
	if len(m.unread) > 0 {
		testkit.Equal(m.t, "sealed while not empty", m.c.Seal(), false)
	}
	if c, ok := m.c.(*ring.Consumer[entry]); ok {
		testkit.Equal(m.t, "missed", c.Missed(), m.gone-m.taken)
	}
}

func (m *model) keep() {
	if p, ok := m.p.(ringProducer); ok {
		n := m.random.IntN(m.capacity+3) - 1
		testkit.Equal(m.t, "evicted", p.Keep(n), m.evictTo(max(n, 0)))
	}
}

func (m *model) replaceProducer() {
	m.p = testkit.Must(m.producer(m.mem, func(e *entry) { m.called = append(m.called, *e) }))
	m.staged = nil
}

func (m *model) replaceConsumer() { m.c, m.taken = m.newConsumer(m.mem), 0 }
