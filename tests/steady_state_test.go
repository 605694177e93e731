package tests

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// warmUp is enough rounds for every queue to wrap and every list to reach its size.
const warmUp = 2000

// steadyRound declares publishers and subscribers, and returns a function that
// uses every way to send and receive between them, without having to wait.
func steadyRound(ctx context.Context, from, to *ipc.Session, publishers int, exclusive bool) func() {
	var (
		pubs    []*ipc.Publisher
		subs    []*ipc.Subscriber
		loans   = make([]ipc.Loan, 4)
		samples = make([]ipc.Sample, 4)
		payload = make([]byte, 3*page)
	)
	for range publishers {
		pubs = append(pubs, testkit.Must(from.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20, Exclusive: exclusive})))
	}
	// Nobody reads the last two: one overflows, and one is evicted from.
	for _, queue := range []ipc.Queue{ipc.FIFO(8), ipc.Ring(8), ipc.Ring(2), ipc.Ring(1 << 16)} {
		subs = append(subs, testkit.Must(to.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: queue, Exclusive: exclusive})))
	}
	return func() {
		for _, pub := range pubs {
			testkit.Must(pub.Publish(ctx, testkit.Must(pub.Loan(ctx, 64))))
			testkit.Must(pub.TryPublish(testkit.Must(pub.TryLoan(64))))
			testkit.Must(pub.Put(ctx, payload))
			testkit.Must(pub.PublishBatch(ctx, loans[:testkit.Must(pub.LoanBatch(ctx, 100, loans))]))
			testkit.Must(pub.TryLoan(64)).Discard()
			pub.HasSubscribers()
			for _, sub := range subs[:2] {
				testkit.Must(sub.Recv(ctx)).Release()
				testkit.Must(sub.TryRecv()).Release()
				testkit.Must(sub.Recv(ctx)).Release()
				ipc.ReleaseAll(samples[:testkit.Must(sub.RecvBatch(ctx, samples))])
				if _, err := sub.TryRecv(); !errors.Is(err, ipc.ErrEmpty) {
					panic("a sample is left over")
				}
			}
		}
	}
}

// expectNoAllocation checks that, once it is warmed up, a round allocates nothing.
func expectNoAllocation(t *testing.T, round func()) {
	t.Helper()
	for range warmUp {
		round()
	}
	// A session's upkeep allocates once a second, so it spoils some spans. An
	// allocation in the rounds would spoil them all.
	var allocations float64
	for range 20 {
		allocations = testing.AllocsPerRun(1, func() {
			for range 100 {
				round()
			}
		})
		if allocations == 0 {
			return
		}
	}
	t.Fatalf("100 rounds allocate %v times", allocations)
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	testkit.SkipInCheckMode(t, "samples allocate")
	for publishers, exclusive := range map[int]bool{1: true, 4: false} {
		f := newFixture(t)
		expectNoAllocation(t, steadyRound(f.Ctx, f.Open(), f.Open(), publishers, exclusive))
	}
}

func TestBlockingDoesNotAllocate(t *testing.T) {
	testkit.SkipInCheckMode(t, "samples allocate")
	for name, cfg := range map[string]ipc.PublisherConfig{"full queue": {}, "short pool": {Slots: 1, SlotBytes: 64}} {
		t.Run(name, func(t *testing.T) {
			// On one processor a spin cannot succeed, so both sides really sleep.
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			f := newFixture(t)
			sub := f.Subscriber("k", ipctest.FIFO(1))
			pub := f.Publisher("k", cfg)
			ctx, cancel := context.WithCancel(f.Ctx)
			defer cancel()
			sent := concurrently(t, 1, func(int) error {
				if _, err := ipctest.Send(ctx, pub, 1, endless, ipctest.Always(64)); !errors.Is(err, context.Canceled) {
					return err
				}
				return nil
			})
			expectNoAllocation(t, func() { testkit.Must(sub.Recv(f.Ctx)).Release() })
			cancel()
			sent()
		})
	}
}

func TestOptionsAllocateNothing(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	sub := f.Subscriber("k/*", ipc.SubscriberConfig{Queue: ipc.FIFO(4).BlockAtMost(time.Hour), Timestamps: true})
	pub := f.PublisherIn(s, "k/*", ipc.PublisherConfig{History: 2})
	keys := [2]string{"k/a", "k/b"}
	n := 0
	round := func() {
		n++
		key := keys[n%2]
		attachment := [8]byte{byte(n)}
		testkit.Must(pub.Put(f.Ctx, attachment[:], ipc.WithKey(key), ipc.WithPriority(n%3),
			ipc.WithEncoding(key), ipc.WithAttachment(attachment[:])))
		testkit.Must(s.Put(f.Ctx, key, attachment[:], ipc.WithAttachment(attachment[:])))
		testkit.Must(s.Delete(f.Ctx, key))
		for range 3 {
			sample := testkit.Must(sub.Recv(f.Ctx))
			sample.Retain().Release()
			sample.Release()
		}
	}
	for range 1000 {
		round()
	}
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, round), 0)
}

func TestGroupAllocatesNothing(t *testing.T) {
	testkit.SkipInCheckMode(t, "it maps every sample")
	f := newFixture(t)
	members := f.members("k", ipc.FIFO(8), 2)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	round := func() {
		for range members {
			testkit.Must(pub.Put(f.Ctx, nil))
		}
		for _, m := range members {
			testkit.Must(m.TryRecv()).Release()
		}
	}
	for range 1000 {
		round()
	}
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, round), 0)
}

const noSeccomp = "cannot filter system calls"

// noSystemCalls runs [steadyRound] under [forbidSystemCalls]. As a control, it can end
// by closing a session, which needs system calls.
var noSystemCalls = testkit.Role("no-system-calls", func(p *testkit.Parent) error {
	debug.SetGCPercent(-1)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	from := ipctest.Join(p)
	round := steadyRound(ctx, from, ipctest.Join(p), p.Int(1), p.Int(1) == 1)
	for range warmUp {
		round()
	}
	runtime.LockOSThread()
	if err := forbidSystemCalls(); err != nil {
		return errors.Join(errors.New(noSeccomp), err)
	}
	for range warmUp {
		round()
	}
	if p.Args[2] == "control" {
		return from.Close()
	}
	return nil
})

func TestSteadyStateMakesNoSystemCall(t *testing.T) {
	testkit.SkipInCheckMode(t, "samples make system calls")
	if race.Enabled {
		t.Skip("the race detector makes system calls of its own")
	}
	control := newFixture(t).Start(noSystemCalls, 1, "control")
	status := control.Wait()
	if strings.Contains(control.Stderr(), noSeccomp) {
		t.Skip(control.Stderr())
	}
	testkit.Equal(t, "what ends a child that does make one", status.Signal(), unix.SIGSYS)
	for _, publishers := range []int{1, 4} {
		newFixture(t).Start(noSystemCalls, publishers, "steady").Finish()
	}
}
