package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// waitSetUp declares, in a session, what a call needs in order to block. It returns
// the call, and the Close of its handle.
type waitSetUp func(f *fixture, s *ipc.Session, exclusive bool) (call func(context.Context) error, closeHandle func() error)

// waits are the calls that can block.
var waits = map[string]waitSetUp{
	"Recv": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		sub := f.SubscriberIn(s, "quiet", ipc.SubscriberConfig{Exclusive: exclusive})
		f.Publisher("quiet", ipc.PublisherConfig{})
		return func(ctx context.Context) error { return testkit.ErrOf(sub.Recv(ctx)) }, sub.Close
	},
	"RecvBatch": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		sub := f.SubscriberIn(s, "unmatched", ipc.SubscriberConfig{Queue: ipc.FIFO(1), Exclusive: exclusive})
		return func(ctx context.Context) error { return testkit.ErrOf(sub.RecvBatch(ctx, make([]ipc.Sample, 2))) }, sub.Close
	},
	"Publish": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		pub := f.PublisherIn(s, "full", ipc.PublisherConfig{Exclusive: exclusive})
		f.Subscriber("full", ipctest.FIFO(1))
		f.Put(pub, "x", 1)
		return func(ctx context.Context) error { return testkit.ErrOf(pub.Put(ctx, nil)) }, pub.Close
	},
	"Loan": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		pub := f.PublisherIn(s, "short", ipc.PublisherConfig{Slots: 1, SlotBytes: 1, Exclusive: exclusive})
		f.Loan(pub, 1)
		return func(ctx context.Context) error { return testkit.ErrOf(pub.Loan(ctx, 1)) }, pub.Close
	},
	"WaitSubscribers": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		pub := f.PublisherIn(s, "lonely", ipc.PublisherConfig{Exclusive: exclusive})
		return func(ctx context.Context) error { return pub.WaitSubscribers(ctx, 1) }, pub.Close
	},
}

func TestEveryWaitCanBeEnded(t *testing.T) {
	for name, prepare := range waits {
		for _, by := range []string{"context", "handle", "session"} {
			for exclusive, callers := range map[bool]int{false: 4, true: 1} {
				t.Run(fmt.Sprintf("%s/%s/exclusive=%v", name, by, exclusive), func(t *testing.T) {
					f := newFixture(t)
					session := f.Open()
					call, closeHandle := prepare(f, session, exclusive)
					ctx, cancel := context.WithCancel(f.Ctx)
					defer cancel()
					var calls []testkit.Pending
					for range callers {
						calls = append(calls, testkit.Blocked(ctx, t, call))
					}
					want := ipc.ErrClosed
					switch by {
					case "context":
						cancel()
						want = context.Canceled
					case "handle":
						testkit.OK(t, closeHandle())
					default:
						testkit.OK(t, session.Close())
						if name == "Recv" || name == "RecvBatch" {
							want = ipc.ErrDisconnected
						}
					}
					for _, c := range calls {
						testkit.Is(t, c.Wait(), want)
					}
				})
			}
		}
	}
}

// One goroutine waits on behalf of a whole session. Whichever wait is cancelled, the rest must still be woken.
func TestEndingOneWaitLeavesTheOthers(t *testing.T) {
	everyOrder(4, func(order []int) {
		f := newFixture(t)
		session := f.Open()
		var (
			calls   []testkit.Pending
			cancels []context.CancelFunc
		)
		for _, name := range []string{"Recv", "Publish", "Loan", "WaitSubscribers"} {
			call, _ := waits[name](f, session, false)
			ctx, cancel := context.WithCancel(f.Ctx)
			calls, cancels = append(calls, testkit.Blocked(ctx, t, call)), append(cancels, cancel)
		}
		sub := f.SubscriberIn(session, "k", ipctest.FIFO(1))
		pub := f.Publisher("k", ipc.PublisherConfig{})
		for n, i := range order {
			receiving := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
				return ipctest.Consume(ctx, sub, n+1, n+1, ipctest.Sized)
			})
			cancels[i]()
			testkit.Is(t, calls[i].Wait(), context.Canceled)
			f.send(pub, n+1, n+1, mixed, 1)
			testkit.OK(t, receiving.Wait())
		}
	})
}

func TestPublishingIntoOwnFullFIFOCanBeEnded(t *testing.T) {
	for _, capacity := range []int{0, 1} {
		for _, how := range []string{"context", "publisher", "subscriber", "session"} {
			t.Run(fmt.Sprint(how, capacity), func(t *testing.T) {
				f := newFixture(t)
				s := f.Open()
				sub := f.SubscriberIn(s, "k", ipctest.FIFO(capacity))
				pub := f.PublisherIn(s, "k", ipc.PublisherConfig{})
				f.putNumbers(pub, 1, capacity, 1)
				ctx, cancel := context.WithCancel(f.Ctx)
				defer cancel()
				put := f.blockedPut(ctx, pub, "overflow", 0)
				way := map[string]struct {
					end  func() error
					want error
				}{
					"context":    {func() error { cancel(); return nil }, context.Canceled},
					"publisher":  {pub.Close, ipc.ErrClosed},
					"subscriber": {sub.Close, nil},
					"session":    {s.Close, ipc.ErrClosed},
				}[how]
				testkit.OK(t, way.end())
				testkit.Is(t, put.Wait(), way.want)
			})
		}
	}
}

func TestSessionPutIntoOwnFullFIFOEndsWithTheSession(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	sub := f.SubscriberIn(s, "k", ipctest.FIFO(1))
	f.putIn(s, "k", "kept", 1)
	put := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
		_, err := s.Put(ctx, "k", nil)
		return err
	})
	testkit.OK(t, s.Close())
	testkit.Is(t, put.Wait(), ipc.ErrClosed)
	f.Expect(sub, "kept")
	_ = f.ExpectError(sub, ipc.ErrDisconnected)
}

func TestConcurrentBlockedPublishesAllEndWithThePublisher(t *testing.T) {
	f := newFixture(t)
	full := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(1), ReportEnds: true})
	roomy := f.Subscriber("k", ipctest.Ring(32))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "fits", 2)
	var puts []testkit.Pending
	for range 10 {
		puts = append(puts, f.blockedPut(f.Ctx, pub, "x", 1))
	}
	testkit.OK(t, pub.End())
	for _, put := range puts {
		err := put.Wait()
		testkit.Is(t, err, ipc.ErrClosed)
		testkit.Is(t, err, ipc.ErrPartial)
	}
	f.expectCounts(full, 0, 10, 1)
	f.expectCounts(roomy, 0, 0, 11)
}

// blockedReceivers blocks some receives, spread over some subscribers. It reports its
// number of threads then, and again once each receive has got a sample.
var blockedReceivers = testkit.Role("blocked-receivers", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	subs := make([]*ipc.Subscriber, p.Int(2))
	for i := range subs {
		subs[i] = testkit.Must(session.DeclareSubscriber("k", ipctest.FIFO(1)))
	}
	threads := func() int { return len(testkit.Must(os.ReadDir("/proc/self/task"))) }
	var receives sync.WaitGroup
	for i := range p.Int(1) {
		ctx, cancel := context.WithCancel(context.Background())
		watched, waiting := testkit.Watch(ctx)
		receives.Go(func() {
			defer cancel()
			testkit.Check(receiveText(watched, subs[i%len(subs)], "wake"))
		})
		<-waiting
	}
	p.Send(threads())
	receives.Wait()
	p.Send(threads())
	return session.Close()
})

func TestBlockedReceivesShareAFewThreads(t *testing.T) {
	for _, c := range []struct{ receives, subscribers int }{{1000, 1}, {300, 300}, {1000, 1000}} {
		t.Run(fmt.Sprintf("receives=%d/subscribers=%d", c.receives, c.subscribers), func(t *testing.T) {
			f := newFixture(t)
			// The runtime starts threads of its own for each processor.
			child := f.StartWith(testkit.Options{Env: []string{"GOMAXPROCS=4"}}, blockedReceivers, c.receives, c.subscribers)
			var whileBlocked, afterwards int
			child.Scan(&whileBlocked)
			pub := f.Publisher("k", ipc.PublisherConfig{})
			for range c.receives / c.subscribers {
				f.Put(pub, "wake", c.subscribers)
			}
			child.Scan(&afterwards)
			child.Finish()
			if max(whileBlocked, afterwards) >= 20 {
				t.Fatalf("%d threads while blocked and %d afterwards, want fewer than 20", whileBlocked, afterwards)
			}
		})
	}
}

// activity returns the state and the context switches of each thread of a process.
func activity(pid int) (summary string) {
	for _, thread := range testkit.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))) {
		status, _ := os.ReadFile(thread) // it may have ended
		for line := range strings.Lines(string(status)) {
			if strings.HasPrefix(line, "State:") || strings.Contains(line, "ctxt_switches") {
				summary += line
			}
		}
	}
	return summary
}

// A blocked receive, publish and loan each end up with no thread running or being woken.
func TestWaitingProcessesSleep(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("idle", "ring", 1)
	full := f.remotePublisher("k", ipc.PublisherConfig{})
	short := f.remotePublisher("k", ipc.PublisherConfig{PoolBytes: page})
	f.Put(f.Publisher("idle", ipc.PublisherConfig{}), "x", 1)
	unread := f.Subscriber("k", ipctest.FIFO(2))
	sub.startHold(2)
	full.startSend(1, 3, page)
	short.startSend(1, 2, page)
	testkit.Eventually(t, func() bool { return unread.Stats().Waiting == 3 })
	all := func() string { return activity(sub.Pid()) + activity(full.Pid()) + activity(short.Pid()) }
	testkit.Eventually(t, func() bool {
		before := all()
		time.Sleep(200 * time.Millisecond) // the span in which no thread may run
		return all() == before && !strings.Contains(before, "running")
	})
}
