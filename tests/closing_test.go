package tests

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// waits are the calls that block. Each declares what it needs in a session, and
// returns the call and the way to close its handle.
var waits = map[string]func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error){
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
		sub, pub := f.SubscriberIn(session, "k", ipctest.FIFO(1)), f.Publisher("k", ipc.PublisherConfig{})
		for n, i := range order {
			receiving := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return ipctest.Consume(ctx, sub, n+1, n+1, ipctest.Sized) })
			cancels[i]()
			testkit.Is(t, calls[i].Wait(), context.Canceled)
			f.send(pub, n+1, n+1, mixed, 1)
			testkit.OK(t, receiving.Wait())
		}
	})
}

func TestClosingInEveryOrder(t *testing.T) {
	f := newFixture(t)
	everyOrder(5, func(order []int) {
		before := testkit.Count()
		from, to := testkit.Must(ipc.Open(ipc.Config{Dir: f.Dir})), testkit.Must(ipc.Open(ipc.Config{Dir: f.Dir}))
		pub := testkit.Must(from.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4 * page}))
		sub := testkit.Must(to.DeclareSubscriber("k", ipctest.FIFO(4)))
		testkit.Must(ipctest.Send(t.Context(), pub, 1, 2, ipctest.Always(page)))
		held, loan := testkit.Must(sub.TryRecv()), testkit.Must(pub.TryLoan(page))
		steps := []func() error{
			from.Close, to.Close, pub.Close, sub.Close,
			func() error {
				defer held.Release()
				ipctest.Fill(loan.Bytes(), 0)
				loan.Discard()
				return ipctest.Intact(held, ipctest.Always(page))
			},
		}
		for _, step := range order {
			if err := steps[step](); err != nil {
				t.Fatalf("step %d of %v: %v", step, order, err)
			}
		}
		if testkit.Settle(t, before); t.Failed() {
			t.Fatalf("after closing in the order %v", order)
		}
	})
	f.expectEntries(0)
}

func TestClosingTheSessionAloneLeaksNothing(t *testing.T) {
	f := newFixture(t)
	s := testkit.Must(ipc.Open(ipc.Config{Dir: f.Dir}))
	pub := testkit.Must(s.DeclarePublisher("k", ipc.PublisherConfig{}))
	lossless, lossy := testkit.Must(s.DeclareSubscriber("k", ipctest.FIFO(4))), testkit.Must(s.DeclareSubscriber("k", ipctest.Ring(4)))
	f.send(pub, 1, 3, mixed, 2)
	testkit.OK(t, s.Close())
	f.expectEntries(0)

	_ = f.ExpectError(lossy, ipc.ErrDisconnected)
	f.expectCounts(lossy, ipc.SubscriberStats{Missed: 3})
	f.consume(lossless, 1, 3, mixed)
	testkit.Is(t, testkit.ErrOf(lossless.Recv(f.Ctx)), ipc.ErrDisconnected)
}

func TestHeldSampleSurvivesItsSubscribersClose(t *testing.T) {
	for _, queue := range []string{"ring", "fifo"} {
		f := newFixture(t)
		pub, sub := f.Publisher("k", fourPages["budget"]), f.remoteSubscriber("k", queue, 4)
		f.send(pub, 1, 2, page, 1)
		sub.do("hold", 1, 2)
		sub.do("close")
		f.send(pub, 3, 100, page, 0)
		f.expectInUse(pub, 2*page)
		sub.do("release", page)
		f.expectInUse(pub, 0)
	}
}

func TestClosingDuringTraffic(t *testing.T) {
	testkit.NoLeaks(t)
	everyOrder(4, func(order []int) {
		for _, exclusive := range []bool{false, true} {
			f := newFixture(t)
			from, to := f.Open(), f.Open()
			pub := f.PublisherIn(from, "k", ipc.PublisherConfig{PoolBytes: 128 << 10, Exclusive: exclusive})
			sub := f.SubscriberIn(to, "k", ipc.SubscriberConfig{Queue: ipc.FIFO(4), Exclusive: exclusive})
			var (
				running           sync.WaitGroup
				errSend, errFetch error
			)
			running.Go(func() { _, errSend = ipctest.Send(f.Ctx, pub, 1, 1<<40, ipctest.Sized) })
			f.consume(sub, 1, 20, mixed)
			running.Go(func() { errFetch = ipctest.Consume(f.Ctx, sub, 21, 1<<40, ipctest.Sized) })
			for _, i := range order {
				testkit.OK(t, []func() error{from.Close, to.Close, pub.Close, sub.Close}[i]())
			}
			running.Wait()
			testkit.Is(t, errSend, ipc.ErrClosed)
			if !errors.Is(errFetch, ipc.ErrDisconnected) {
				testkit.Is(t, errFetch, ipc.ErrClosed)
			}
		}
	})
}

func TestClosedSessionHandsOverAllThatReachedItsFIFO(t *testing.T) {
	f := newFixture(t)
	for range 50 {
		session := f.Open()
		sub, pub := f.SubscriberIn(session, "k", ipctest.FIFO(64)), f.Publisher("k", ipc.PublisherConfig{})
		total := 0
		sent := crowd(t, 1, func(int) (err error) {
			for reached := 1; reached == 1 && err == nil; total += reached {
				reached, err = ipctest.Send(f.Ctx, pub, total+1, total+1, ipctest.Sized)
			}
			return err
		})
		f.consume(sub, 1, 100, mixed)
		closed := crowd(t, 1, func(int) error { return session.Close() })
		testkit.Is(t, ipctest.Consume(f.Ctx, sub, 101, 1<<40, ipctest.Sized), ipc.ErrDisconnected)
		closed()
		sent()
		f.expectCounts(sub, ipc.SubscriberStats{Received: uint64(total)})
		testkit.OK(t, pub.Close())
	}
}
