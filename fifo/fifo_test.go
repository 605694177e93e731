// The contract that FIFOs share with rings, and the model that both are checked
// against, are tested in internal/spsc.
package fifo_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Roles{"count": countRole, "print": printRole}) }

// Where each end sleeps.
const (
	consumerFutex = 256 + 8
	producerFutex = 384 + 8
)

// countRole pushes the numbers below its argument.
func countRole(parent *testkit.Parent) error {
	p := testkit.Must(fifo.NewProducer[int](parent.Shared()))
	for n := range parent.Int(0) {
		testkit.Check(p.Push(context.Background(), n))
	}
	p.Close()
	return nil
}

// printRole sends each entry back as a line.
func printRole(parent *testkit.Parent) error {
	c := testkit.Must(fifo.NewConsumer[int](parent.Shared()))
	for {
		n, err := c.Pop(context.Background())
		if errors.Is(err, fifo.ErrClosed) {
			return nil
		}
		parent.Send(testkit.Must(n, err))
	}
}

func create(t testing.TB, capacity int) testkit.Shared {
	shared := testkit.Share(t, fifo.Size[int](capacity))
	testkit.OK(t, fifo.Init[int](shared.Bytes, capacity))
	return shared
}

func TestStreamArrivesWholeAndInOrder(t *testing.T) {
	for capacity, count := range map[int]int{1: 5000, 3: 15000, 256: 300000} {
		t.Run(fmt.Sprint("capacity ", capacity), func(t *testing.T) {
			shared, ctx := create(t, capacity), testkit.Context(t)
			c := testkit.Must(fifo.NewConsumer[int](shared.Bytes))
			child := shared.Start("count", count)
			for want := range count {
				testkit.Equal(t, "entry", testkit.Must(c.Pop(ctx)), want)
			}
			_, err := c.Pop(ctx)
			testkit.Is(t, err, fifo.ErrClosed)
			testkit.OK(t, ctx.Err())
			child.Finish()
		})
	}
}

func TestProducerSleepsInTheKernelUntilThereIsRoom(t *testing.T) {
	const capacity, count = 3, 20
	shared := create(t, capacity)
	c := testkit.Must(fifo.NewConsumer[int](shared.Bytes))
	child := shared.Start("count", count)
	for want := range count - capacity {
		testkit.Eventually(t, func() bool { return c.Len() == capacity })
		testkit.AwaitSleeper(t, shared.Bytes[producerFutex:])
		testkit.Equal(t, "entry", testkit.Must(c.TryPop()), want)
	}
	child.Finish()
}

func TestConsumerSleepsInTheKernelAndCanBeReplacedThere(t *testing.T) {
	shared := create(t, 3)
	p := testkit.Must(fifo.NewProducer[int](shared.Bytes))
	child := shared.Start("print")
	for n := range 20 {
		testkit.AwaitSleeper(t, shared.Bytes[consumerFutex:])
		if n%5 == 4 {
			child.Kill()
			child = shared.Start("print")
		}
		testkit.OK(t, p.TryPush(n))
		child.Expect(n)
	}
	testkit.AwaitSleeper(t, shared.Bytes[consumerFutex:])
	p.Close()
	child.Finish()
}

func TestStoppedConsumerHoldsTheProducerBackAndLosesNothing(t *testing.T) {
	shared := create(t, 2)
	p := testkit.Must(fifo.NewProducer[int](shared.Bytes))
	child := shared.Start("print")
	testkit.AwaitSleeper(t, shared.Bytes[consumerFutex:])
	child.Stop()
	testkit.OK(t, errors.Join(p.TryPush(0), p.TryPush(1)))
	testkit.Is(t, p.TryPush(-1), fifo.ErrFull)
	brief, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	testkit.Is(t, p.Push(brief, -1), context.DeadlineExceeded)

	child.Continue()
	testkit.OK(t, p.Push(testkit.Context(t), 2))
	for n := range 3 {
		child.Expect(n)
	}
}

func BenchmarkPushPop(b *testing.B) {
	mem := create(b, 64).Bytes
	p, c := testkit.Must(fifo.NewProducer[int](mem)), testkit.Must(fifo.NewConsumer[int](mem))
	for b.Loop() {
		testkit.OK(b, p.TryPush(1))
		testkit.Must(c.TryPop())
	}
}

func BenchmarkStreamBetweenProcesses(b *testing.B) {
	shared := create(b, 1024)
	c := testkit.Must(fifo.NewConsumer[int](shared.Bytes))
	shared.Start("count", 1<<62)
	testkit.Must(c.Pop(b.Context()))
	for b.Loop() {
		testkit.Must(c.Pop(b.Context()))
	}
}
