// The tests of this package are the contract that rings and FIFOs share, and
// run on both through their public APIs.
package spsc_test

import (
	"context"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ring"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"batches": batchesRole, "until-sealed": untilSealedRole, "scribbler": scribblerRole})
}

// entry spans several cache lines, so that a torn copy shows.
type entry [20]uint64

func numbered(n uint64) (e entry) {
	for i := range e {
		e[i] = n
	}
	return e
}

// Where things lie in a queue of entries.
const (
	tailOffset   = 128
	filledFutex  = 256 + 8
	drainedFutex = 384 + 8
	slotsOffset  = 512
	slotBytes    = 8 + 8*len(entry{})
)

type producer interface {
	Push(context.Context, entry) error
	TryPush(entry) error
	Stage() *entry
	Commit() error
	Len() int
	unread() []entry
	Close()
}

type consumer interface {
	Pop(context.Context) (entry, error)
	TryPop() (entry, error)
	Peek([]entry) int
	Take(int) bool
	Len() int
	Seal() bool
	Close()
}

type fifoProducer struct{ *fifo.Producer[entry] }

func (p fifoProducer) unread() (entries []entry) {
	for e, n := range p.Unread() {
		entries = append(entries, slices.Repeat([]entry{e}, n)...)
	}
	return entries
}

func (p ringProducer) unread() (entries []entry) {
	for i := range p.Len() {
		entries = append(entries, p.At(i))
	}
	return entries
}

type ringProducer struct{ *ring.Producer[entry] }

func (p ringProducer) Push(_ context.Context, e entry) error { return p.Producer.Push(e) }
func (p ringProducer) TryPush(e entry) error                 { return p.Producer.Push(e) }

type fifoConsumer struct{ *fifo.Consumer[entry] }

func (c fifoConsumer) Take(n int) bool {
	c.Consumer.Take(n)
	return true
}

type kind struct {
	name     string
	lossy    bool
	size     func(capacity int) int
	init     func(mem []byte, capacity int) error
	producer func(mem []byte, evicted func(*entry)) (producer, error)
	consumer func(mem []byte) (consumer, error)
}

var kinds = map[string]kind{
	"ring": {
		"ring", true, ring.Size[entry], ring.Init[entry],
		func(mem []byte, evicted func(*entry)) (producer, error) {
			p, err := ring.NewProducer(mem, evicted)
			return ringProducer{p}, err
		},
		func(mem []byte) (consumer, error) { return ring.NewConsumer[entry](mem) },
	},
	"fifo": {
		"fifo", false, fifo.Size[entry], fifo.Init[entry],
		func(mem []byte, _ func(*entry)) (producer, error) {
			p, err := fifo.NewProducer[entry](mem)
			return fifoProducer{p}, err
		},
		func(mem []byte) (consumer, error) {
			c, err := fifo.NewConsumer[entry](mem)
			return fifoConsumer{c}, err
		},
	},
}

func eachKind(t *testing.T, test func(*testing.T, kind)) {
	for name, k := range kinds {
		t.Run(name, func(t *testing.T) { test(t, k) })
	}
}

func (k kind) create(t *testing.T, capacity int) testkit.Shared {
	shared := testkit.Share(t, k.size(capacity))
	testkit.OK(t, k.init(shared.Bytes, capacity))
	return shared
}

func (k kind) newProducer(mem []byte) producer { return testkit.Must(k.producer(mem, nil)) }
func (k kind) newConsumer(mem []byte) consumer { return testkit.Must(k.consumer(mem)) }

func (k kind) open(t *testing.T, capacity int) ([]byte, producer, consumer) {
	mem := k.create(t, capacity).Bytes
	return mem, k.newProducer(mem), k.newConsumer(mem)
}

func errOf[T any](_ T, err error) error { return err }

func background(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// popping starts a Pop, and returns once it is asleep.
func popping(ctx context.Context, t *testing.T, mem []byte, c consumer) <-chan error {
	result := background(func() error { return errOf(c.Pop(ctx)) })
	testkit.AwaitSleeper(t, mem[filledFutex:])
	return result
}

// pushing starts a Push to a full FIFO, and returns once it is asleep.
func pushing(ctx context.Context, t *testing.T, mem []byte, p producer) <-chan error {
	result := background(func() error { return p.Push(ctx, entry{}) })
	testkit.AwaitSleeper(t, mem[drainedFutex:])
	return result
}

// wokeWith fails unless a wait ended with want, and not for lack of time: a
// waiter whose context ends looks once more, which would hide a lost wake-up.
func wokeWith(ctx context.Context, t *testing.T, result <-chan error, want error) {
	t.Helper()
	testkit.Is(t, <-result, want)
	testkit.OK(t, ctx.Err())
}
