package spsc_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/spsc"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func word(mem []byte, offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&mem[offset]))
}

func stamp(mem []byte, slot int) *atomic.Uint64 { return word(mem, slotsOffset+slot*slotBytes) }

const batch = 5

// batchesRole commits consecutive numbers, a batch at a time, until it is killed.
func batchesRole(parent *testkit.Parent) error {
	p := kinds[parent.Args[0]].newProducer(parent.Shared())
	for next := uint64(parent.Int(1)); ; {
		for range batch {
			slot := p.Stage()
			for slot == nil {
				slot = p.Stage()
			}
			*slot = numbered(next)
			next++
		}
		testkit.Check(p.Commit())
	}
}

func TestKilledProducerLeavesWholeBatchesAndIsReplaced(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		shared := k.create(t, 1000)
		c, ctx := k.newConsumer(shared.Bytes), testkit.Context(t)
		random := rand.New(rand.NewPCG(2, 2))
		var next uint64
		check := func(e entry) {
			if e != numbered(e[0]) || e[0] < next || e[0] > next && !k.lossy {
				t.Fatalf("got %v, want entry %d", e, next)
			}
			next = e[0] + 1
		}
		for range 20 {
			child := shared.Start("batches", k.name, next)
			for range 1 + random.IntN(2000) {
				check(testkit.Must(c.Pop(ctx)))
			}
			child.Kill()
			e, err := c.TryPop()
			for ; err == nil; e, err = c.TryPop() {
				check(e)
			}
			testkit.Is(t, err, spsc.ErrEmpty)
			testkit.Equal(t, "entries beyond the last whole batch", next%batch, 0)
		}
	})
}

// A signal rarely lands between two given instructions, so the tests below
// write the bytes that such a death leaves.

func TestDeathBeforeTheFirstStampHidesTheBatch(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		mem, _, c := k.open(t, 4)
		stamp(mem, 1).Store(2)
		stamp(mem, 2).Store(3)
		testkit.Equal(t, "length", c.Len(), 0)
		testkit.OK(t, k.newProducer(mem).TryPush(numbered(7)))
		testkit.Equal(t, "entry", testkit.Must(c.TryPop()), numbered(7))
		testkit.Is(t, errOf(c.TryPop()), spsc.ErrEmpty)
	})
}

func TestNewProducerFinishesAnEviction(t *testing.T) {
	k := kinds["ring"]
	mem, p, c := k.open(t, 1)
	testkit.OK(t, p.TryPush(numbered(7)))
	stamp(mem, 1).Store(2)
	var evicted entry
	testkit.Must(k.producer(mem, func(e *entry) { evicted = *e }))
	testkit.Equal(t, "evicted", evicted, numbered(7))
	testkit.Equal(t, "length", c.Len(), 1)
}

func TestNewProducerRingsForOneThatDiedFirst(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		mem, _, c := k.open(t, 1)
		ctx := testkit.Context(t)
		result := popping(ctx, t, mem, c)
		stamp(mem, 0).Store(1)
		k.newProducer(mem)
		wokeWith(ctx, t, result, nil)
	})
}

func TestNewConsumerRingsForOneThatDiedFirst(t *testing.T) {
	k := kinds["fifo"]
	mem, p, _ := k.open(t, 1)
	ctx := testkit.Context(t)
	testkit.OK(t, p.TryPush(entry{}))
	result := pushing(ctx, t, mem, p)
	word(mem, tailOffset).Store(1)
	k.newConsumer(mem)
	wokeWith(ctx, t, result, nil)
}

func TestDeathWithinSealStillCloses(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for _, pushFirst := range []bool{false, true} {
			mem, p, _ := k.open(t, 4)
			stamp(mem, 0).Store(1 | 1<<63)
			if pushFirst {
				testkit.Is(t, p.TryPush(entry{}), spsc.ErrClosed)
			}
			testkit.Is(t, errOf(k.newConsumer(mem).TryPop()), spsc.ErrClosed)
			testkit.Is(t, p.TryPush(entry{}), spsc.ErrClosed)
		}
	})
}

func TestImpossibleCursorIsReported(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		for _, tail := range []uint64{0, 100, 1 << 63, 1<<64 - 1} { // behind, and ahead
			mem, p, c := k.open(t, 1)
			testkit.OK(t, p.TryPush(entry{}))
			testkit.OK(t, errOf(c.TryPop()))
			testkit.OK(t, p.TryPush(entry{}))
			word(mem, tailOffset).Store(tail)
			testkit.Is(t, p.Push(testkit.Context(t), entry{}), spsc.ErrCorrupt)
			word(mem, tailOffset).Store(1)
			testkit.Is(t, p.TryPush(entry{}), spsc.ErrCorrupt)
		}
	})
}

// scribble overwrites one cursor, stamp or other word, often with a plausible value.
func scribble(random *rand.Rand, mem []byte) {
	targets := [...]*atomic.Uint64{
		word(mem, tailOffset),
		stamp(mem, random.IntN(min(8, (len(mem)-slotsOffset)/slotBytes))),
		word(mem, 8*random.IntN(slotsOffset/8)),
		word(mem, 8*random.IntN(len(mem)/8)),
	}
	small := random.Uint64N(12)
	values := [...]uint64{small, small, -small, small | 1<<63, random.Uint64()}
	targets[random.IntN(len(targets))].Store(values[random.IntN(len(values))])
}

// exercise calls everything, and accepts any answer that the API allows.
func exercise(t *testing.T, p producer, c consumer, slots int) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	p.Stage()
	var into [3]entry
	c.Take(c.Peek(into[:]))
	if _, err := c.TryPop(); err != nil && !errors.Is(err, spsc.ErrEmpty) && !errors.Is(err, spsc.ErrCorrupt) {
		testkit.Is(t, err, spsc.ErrClosed)
	}
	if err := p.Push(ended, entry{}); err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, spsc.ErrCorrupt) {
		testkit.Is(t, err, spsc.ErrClosed)
	}
	for _, n := range []int{c.Len(), p.Len()} {
		if n < 0 || n > slots {
			t.Fatalf("length %d in a queue of %d slots", n, slots)
		}
	}
	p.unread()
}

func TestGarbageNeverLeadsOutsideTheQueue(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		size := k.size(3)
		slots := (size - slotsOffset) / slotBytes
		all := testkit.Share(t, 3*size).Bytes
		mem := all[size:][:size]
		for seed := range uint64(400) {
			random := rand.New(rand.NewPCG(seed, 3))
			clear(mem)
			testkit.OK(t, k.init(mem, 3))
			p, c := k.newProducer(mem), k.newConsumer(mem)
			for range 10 {
				scribble(random, mem)
				exercise(t, p, c, slots)
				if next, err := k.producer(mem, func(*entry) {}); err == nil && random.IntN(2) == 0 {
					p = next
				}
				if next, err := k.consumer(mem); err == nil && random.IntN(2) == 0 {
					c = next
				}
			}
			c.Seal()
			p.Close()
			c.Close()
		}
		clear(mem)
		for offset := 0; offset < len(all); offset += 8 {
			testkit.Equal(t, "a word outside the queue", word(all, offset).Load(), 0)
		}
	})
}

func scribblerRole(parent *testkit.Parent) error {
	mem, random := parent.Shared(), rand.New(rand.NewPCG(4, 4))
	scribble(random, mem)
	parent.Send("scribbling")
	for {
		scribble(random, mem)
	}
}

func TestScribblingPeerCannotHangAnEnd(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		shared := k.create(t, 3)
		var (
			producers [100]producer
			consumers [100]consumer
		)
		for i := range producers {
			producers[i], consumers[i] = k.newProducer(shared.Bytes), k.newConsumer(shared.Bytes)
		}
		shared.Start("scribbler").Expect("scribbling")
		for i := range 5000 {
			exercise(t, producers[i/50], consumers[i/50], (len(shared.Bytes)-slotsOffset)/slotBytes)
		}
	})
}
