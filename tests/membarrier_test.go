package tests

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// warmUpCalls is enough calls in a row that gates become biased and links drop their fences.
const warmUpCalls = 3000

// awaitMembarrier waits until this process has registered, which it does in the background, if it can.
func awaitMembarrier() {
	commands, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, 0, 0, 0)
	for errno == 0 && commands != 0 && !race.Enabled && !barrier.Available() {
		time.Sleep(time.Millisecond)
	}
}

// pair is a publisher and a subscriber in two sessions of one process.
type pair struct {
	pub *ipc.Publisher
	sub *ipc.Subscriber
}

func newPair(p *testkit.Parent) pair {
	exclusive := p.Args[1] == "exclusive"
	return pair{
		testkit.Must(ipctest.Join(p).DeclarePublisher("k", ipc.PublisherConfig{Exclusive: exclusive})),
		testkit.Must(ipctest.Join(p).DeclareSubscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(64), Exclusive: exclusive})),
	}
}

// poll passes samples with a subscriber that never has to wait.
func (p pair) poll(samples int) {
	for range samples {
		testkit.Must(p.pub.Put(context.Background(), nil))
		testkit.Must(p.sub.TryRecv()).Release()
	}
}

// pace passes samples with a subscriber that waits for each.
func (p pair) pace(samples int, interval time.Duration) {
	received := make(chan struct{})
	go func() {
		defer close(received)
		for range samples {
			testkit.Must(p.sub.Recv(context.Background())).Release()
		}
	}()
	for range samples {
		time.Sleep(interval)
		testkit.Must(p.pub.Put(context.Background(), nil))
	}
	<-received
}

// noMembarrier streams under a filter that kills it if it calls membarrier. As a control,
// it can end with a Drain, which needs that call.
var noMembarrier = testkit.Role("no-membarrier", func(p *testkit.Parent) error {
	ends := newPair(p)
	awaitMembarrier()
	ends.poll(warmUpCalls)
	ends.pace(1, 0) // a second goroutine ends the bias of the subscriber's gate, once
	testkit.Check(filterMembarrier(unix.SECCOMP_RET_KILL_PROCESS))
	for began := time.Now(); time.Since(began) < 1200*time.Millisecond; { // past the session's upkeep
		ends.poll(warmUpCalls)
		ends.pace(warmUpCalls, 0)
		ends.pace(100, time.Millisecond)
	}
	if p.Args[2] == "control" {
		ends.poll(warmUpCalls)
		return ends.sub.Drain()
	}
	return nil
})

func TestASteadyStreamMakesNoMembarrierCall(t *testing.T) {
	testkit.SkipIfEmulated(t, "it has no seccomp")
	if race.Enabled {
		t.Skip("under the race detector there are none at all")
	}
	control := newFixture(t).Start(noMembarrier, "default", "control")
	shared := newFixture(t).Start(noMembarrier, "default", "steady")
	exclusive := newFixture(t).Start(noMembarrier, "exclusive", "steady")
	shared.Finish()
	exclusive.Finish()
	testkit.Equal(t, "what ends a child that does make one", control.Wait().Signal(), unix.SIGSYS)
}

// membarrierRefused streams and drains while membarrier fails, from the start or only
// once it has come to rely on it.
var membarrierRefused = testkit.Role("membarrier-refused", func(p *testkit.Parent) error {
	refuse := func() { testkit.Check(filterMembarrier(unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM))) }
	if p.Args[2] == "from the start" {
		refuse()
	}
	ends := newPair(p)
	if p.Args[2] == "later" {
		awaitMembarrier()
	}
	ends.poll(warmUpCalls)
	refuse()
	ends.pace(1, 300*time.Millisecond) // long enough for the subscriber to want a barrier
	ends.poll(warmUpCalls)
	testkit.Must(ends.pub.Put(context.Background(), []byte("last")))
	testkit.Check(ends.sub.Drain())
	last := testkit.Must(ends.sub.TryRecv())
	p.Send(string(last.Payload()))
	last.Release()
	return errors.Join(ends.sub.Close(), ends.pub.Close())
})

func TestAllWorksWhenMembarrierIsRefused(t *testing.T) {
	testkit.SkipIfEmulated(t, "it has no seccomp")
	var children []*testkit.Child
	for _, handles := range []string{"default", "exclusive"} {
		for _, when := range []string{"from the start", "later"} {
			children = append(children, newFixture(t).Start(membarrierRefused, handles, when))
		}
	}
	for _, child := range children {
		child.Expect("last")
		child.Finish()
	}
}

// A busy link's publisher uses no fence, so Drain must supply one from outside.
func TestADrainGetsExactlyWhatAnUnfencedPublisherCounted(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	pub := f.Publisher("k", ipc.PublisherConfig{})
	awaitMembarrier()
	for round := range 100 {
		sub := f.SubscriberIn(session, "k", ipctest.FIFO(1<<16))
		counted := make(chan int)
		go func() {
			counted <- publishUntilUnheard(func(int) (int, error) { return pub.Put(f.Ctx, nil) })
		}()
		received := 0
		for {
			sample, err := sub.TryRecv()
			if errors.Is(err, ipc.ErrDisconnected) {
				break
			}
			if errors.Is(err, ipc.ErrEmpty) {
				runtime.Gosched()
				continue
			}
			testkit.OK(t, err)
			sample.Release()
			received++
			if received == warmUpCalls+round {
				testkit.OK(t, sub.Drain())
			}
		}
		testkit.Equal(t, "received", received, <-counted)
		testkit.OK(t, sub.Close())
	}
}

// Ready is first called while the subscriber's gate is biased to a goroutine that is receiving.
func TestTheFirstReadyMayOverlapAnExclusiveSubscribersCalls(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	pub := f.Publisher("k", ipc.PublisherConfig{})
	awaitMembarrier()
	for range 20 {
		sub := f.SubscriberIn(session, "k", ipc.SubscriberConfig{Queue: ipc.FIFO(4 * warmUpCalls), Exclusive: true})
		for range 4 * warmUpCalls {
			testkit.Must(pub.Put(f.Ctx, nil))
		}
		var looking sync.WaitGroup
		for i := range 4 * warmUpCalls {
			if i == warmUpCalls {
				looking.Go(func() {
					for range 100 {
						sub.Ready()
					}
				})
			}
			testkit.Must(sub.TryRecv()).Release()
		}
		looking.Wait()
		stats := sub.Stats()
		testkit.Equal(t, "received and held", [2]int{int(stats.Received), stats.Held}, [2]int{4 * warmUpCalls, 0})
		testkit.OK(t, sub.Close())
	}
}
