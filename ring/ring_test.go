// The contract that rings share with FIFOs, and the model that both are checked
// against, are tested in internal/spsc.
package ring_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ring"
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Roles{"flood": floodRole}) }

// entry repeats its number over several cache lines, so that a torn copy shows.
type entry [24]uint64

func (e *entry) fill(n uint64) {
	for i := range e {
		e[i] = n
	}
}

// tally sums up a rising series of whole entries. Two tallies add up to that of
// all the entries only if each entry is in exactly one.
type tally struct{ count, digest, next uint64 }

func (t *tally) add(e *entry) error {
	var want entry
	want.fill(e[0])
	if *e != want || e[0] < t.next {
		return fmt.Errorf("entry %v is torn, or comes before %d", *e, t.next)
	}
	t.count, t.digest, t.next = t.count+1, t.digest+scramble(e[0]), e[0]+1
	return nil
}

func scramble(n uint64) uint64 {
	n = (n + 1) * 0x9e3779b97f4a7c15
	return (n ^ n>>31) * n
}

// floodRole commits batches without a pause until the parent speaks.
func floodRole(parent *testkit.Parent) error {
	var (
		evicted        tally
		pushed, digest uint64
	)
	p := testkit.Must(ring.NewProducer(parent.Shared(), func(e *entry) { testkit.Check(evicted.add(e)) }))
	stop := make(chan string, 1)
	go func() { stop <- parent.ReadLine() }()
	for batch := parent.Int(0); len(stop) == 0; {
		for range batch {
			p.Stage().fill(pushed)
			pushed, digest = pushed+1, digest+scramble(pushed)
		}
		testkit.Check(p.Commit())
	}
	p.Close()
	parent.Send(pushed, evicted.count, digest-evicted.digest)
	return nil
}

func create(t testing.TB, capacity int) (testkit.Shared, *ring.Consumer[entry]) {
	shared := testkit.Share(t, ring.Size[entry](capacity))
	testkit.OK(t, ring.Init[entry](shared.Bytes, capacity))
	return shared, testkit.Must(ring.NewConsumer[entry](shared.Bytes))
}

func TestFloodedRingReadsOrEvictsEachEntryOnce(t *testing.T) {
	for _, test := range []struct{ capacity, batch, peek int }{
		{1, 1, 1}, {1, ring.MaxBatch, 1}, {4, 3, 4}, {64, 1, 1}, {64, ring.MaxBatch, 64}, {1000, 7, 16},
	} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			shared, c := create(t, test.capacity)
			child := shared.Start("flood", test.batch)
			ctx, peeked := testkit.Context(t), make([]entry, test.peek)
			var read tally
			// A starved consumer would never reach the goal. It is low because on
			// one processor the consumer gets only a ringful for each of its turns.
			goal, start := uint64(min(50*test.capacity, 5000)), time.Now()
			for read.count < goal || time.Since(start) < 100*time.Millisecond {
				testkit.OK(t, ctx.Err())
				e := testkit.Must(c.Pop(ctx))
				testkit.OK(t, read.add(&e))
				if n := c.Peek(peeked); c.Take(n) {
					for i := range n {
						testkit.OK(t, read.add(&peeked[i]))
					}
				}
			}
			child.Send("stop")
			e, err := c.Pop(ctx)
			for ; err == nil; e, err = c.Pop(ctx) {
				testkit.OK(t, read.add(&e))
			}
			testkit.Is(t, err, ring.ErrClosed)
			child.Expect(read.next, c.Missed(), read.digest)
			testkit.Equal(t, "read and missed", read.count+c.Missed(), read.next)
		})
	}
}

func TestFloodedRingNeverLooksEmpty(t *testing.T) {
	shared, c := create(t, 1)
	child := shared.Start("flood", ring.MaxBatch)
	testkit.Eventually(t, func() bool { return c.Len() > 0 })
	var one [1]entry
	for range 20000 {
		if c.Len() == 0 || c.Peek(one[:]) == 0 || c.Seal() {
			t.Fatal("a ring that nobody reads looked empty")
		}
	}
	child.Kill()
	if _, err := c.TryPop(); errors.Is(err, ring.ErrEmpty) {
		t.Error("the producer's death emptied the ring")
	}
}

func BenchmarkPushPop(b *testing.B) {
	mem := testkit.Share(b, ring.Size[uint64](64)).Bytes
	testkit.OK(b, ring.Init[uint64](mem, 64))
	p, c := testkit.Must(ring.NewProducer[uint64](mem, nil)), testkit.Must(ring.NewConsumer[uint64](mem))
	for b.Loop() {
		testkit.OK(b, p.Push(1))
		testkit.Must(c.TryPop())
	}
}

func BenchmarkPopFromFlood(b *testing.B) {
	shared, c := create(b, 64)
	shared.Start("flood", 1)
	testkit.Must(c.Pop(b.Context()))
	for b.Loop() {
		testkit.Must(c.Pop(b.Context()))
	}
	b.ReportMetric(float64(c.Missed())/float64(b.N), "missed/op")
}
