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
	"github.com/samepage-ipc/samepage/internal/testproc"
)

func TestMain(m *testing.M) { testproc.Main(m, testproc.Roles{"count": countRole, "print": printRole}) }

// Where each end sleeps.
const (
	consumerFutex = 256 + 8
	producerFutex = 384 + 8
)

// countRole pushes the numbers below its argument.
func countRole(parent *testproc.Parent) error {
	p := testproc.Must(fifo.NewProducer[int](parent.Shared()))
	for n := range parent.Int(0) {
		testproc.Check(p.Push(context.Background(), n))
	}
	p.Close()
	return nil
}

// printRole sends each entry back as a line.
func printRole(parent *testproc.Parent) error {
	c := testproc.Must(fifo.NewConsumer[int](parent.Shared()))
	for {
		n, err := c.Pop(context.Background())
		if errors.Is(err, fifo.ErrClosed) {
			return nil
		}
		parent.Send(testproc.Must(n, err))
	}
}

func create(t testing.TB, capacity int) testproc.Shared {
	shared := testproc.Share(t, fifo.Size[int](capacity))
	testproc.OK(t, fifo.Init[int](shared.Bytes, capacity))
	return shared
}

func TestStreamArrivesWholeAndInOrder(t *testing.T) {
	for capacity, count := range map[int]int{1: 5000, 3: 15000, 256: 300000} {
		t.Run(fmt.Sprint("capacity ", capacity), func(t *testing.T) {
			shared, ctx := create(t, capacity), testproc.Context(t)
			c := testproc.Must(fifo.NewConsumer[int](shared.Bytes))
			child := shared.Start("count", count)
			for want := range count {
				testproc.Equal(t, "entry", testproc.Must(c.Pop(ctx)), want)
			}
			_, err := c.Pop(ctx)
			testproc.Is(t, err, fifo.ErrClosed)
			testproc.OK(t, ctx.Err())
			child.Finish()
		})
	}
}

func TestProducerSleepsInTheKernelUntilThereIsRoom(t *testing.T) {
	const capacity, count = 3, 20
	shared := create(t, capacity)
	c := testproc.Must(fifo.NewConsumer[int](shared.Bytes))
	child := shared.Start("count", count)
	for want := range count - capacity {
		testproc.Eventually(t, func() bool { return c.Len() == capacity })
		testproc.AwaitSleeper(t, shared.Bytes[producerFutex:])
		testproc.Equal(t, "entry", testproc.Must(c.TryPop()), want)
	}
	child.Finish()
}

func TestConsumerSleepsInTheKernelAndCanBeReplacedThere(t *testing.T) {
	shared := create(t, 3)
	p := testproc.Must(fifo.NewProducer[int](shared.Bytes))
	child := shared.Start("print")
	for n := range 20 {
		testproc.AwaitSleeper(t, shared.Bytes[consumerFutex:])
		if n%5 == 4 {
			child.Kill()
			child = shared.Start("print")
		}
		testproc.OK(t, p.TryPush(n))
		child.Expect(n)
	}
	testproc.AwaitSleeper(t, shared.Bytes[consumerFutex:])
	p.Close()
	child.Finish()
}

func TestStoppedConsumerHoldsTheProducerBackAndLosesNothing(t *testing.T) {
	shared := create(t, 2)
	p := testproc.Must(fifo.NewProducer[int](shared.Bytes))
	child := shared.Start("print")
	testproc.AwaitSleeper(t, shared.Bytes[consumerFutex:])
	child.Stop()
	testproc.OK(t, errors.Join(p.TryPush(0), p.TryPush(1)))
	testproc.Is(t, p.TryPush(-1), fifo.ErrFull)
	brief, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	testproc.Is(t, p.Push(brief, -1), context.DeadlineExceeded)

	child.Continue()
	testproc.OK(t, p.Push(testproc.Context(t), 2))
	for n := range 3 {
		child.Expect(n)
	}
}

func BenchmarkPushPop(b *testing.B) {
	mem := create(b, 64).Bytes
	p, c := testproc.Must(fifo.NewProducer[int](mem)), testproc.Must(fifo.NewConsumer[int](mem))
	for b.Loop() {
		testproc.OK(b, p.TryPush(1))
		testproc.Must(c.TryPop())
	}
}

func BenchmarkStreamBetweenProcesses(b *testing.B) {
	shared := create(b, 1024)
	c := testproc.Must(fifo.NewConsumer[int](shared.Bytes))
	shared.Start("count", 1<<62)
	testproc.Must(c.Pop(b.Context()))
	for b.Loop() {
		testproc.Must(c.Pop(b.Context()))
	}
}
