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
		sub := f.subscriberIn(s, "quiet", ipc.SubscriberConfig{Exclusive: exclusive})
		f.publisher("quiet", ipc.PublisherConfig{})
		return func(ctx context.Context) error { return errOf(sub.Recv(ctx)) }, sub.Close
	},
	"RecvBatch": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		sub := f.subscriberIn(s, "unmatched", ipc.SubscriberConfig{Queue: ipc.FIFO(1), Exclusive: exclusive})
		return func(ctx context.Context) error { return errOf(sub.RecvBatch(ctx, make([]ipc.Sample, 2))) }, sub.Close
	},
	"Publish": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		pub := f.publisherIn(s, "full", ipc.PublisherConfig{Exclusive: exclusive})
		f.subscriber("full", fifoOf(1))
		f.put(pub, "x", 1)
		return func(ctx context.Context) error { return errOf(pub.Put(ctx, nil)) }, pub.Close
	},
	"Loan": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		pub := f.publisherIn(s, "short", ipc.PublisherConfig{Slots: 1, SlotBytes: 1, Exclusive: exclusive})
		f.loan(pub, 1)
		return func(ctx context.Context) error { return errOf(pub.Loan(ctx, 1)) }, pub.Close
	},
	"WaitSubscribers": func(f *fixture, s *ipc.Session, exclusive bool) (func(context.Context) error, func() error) {
		pub := f.publisherIn(s, "lonely", ipc.PublisherConfig{Exclusive: exclusive})
		return func(ctx context.Context) error { return pub.WaitSubscribers(ctx, 1) }, pub.Close
	},
}

func TestEveryWaitCanBeEnded(t *testing.T) {
	for name, prepare := range waits {
		for _, by := range []string{"context", "handle", "session"} {
			for exclusive, callers := range map[bool]int{false: 4, true: 1} {
				t.Run(fmt.Sprintf("%s/%s/exclusive=%v", name, by, exclusive), func(t *testing.T) {
					testkit.NoLeaks(t)
					f := newFixture(t)
					session := f.open()
					call, closeHandle := prepare(f, session, exclusive)
					ctx, cancel := context.WithCancel(f.ctx)
					defer cancel()
					var calls []pending
					for range callers {
						calls = append(calls, blocked(ctx, t, call))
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
						testkit.Is(t, c.wait(), want)
					}
				})
			}
		}
	}
}

func TestEndingOneWaitLeavesTheOthers(t *testing.T) {
	everyOrder(4, func(order []int) {
		f := newFixture(t)
		session := f.open()
		var (
			calls   []pending
			cancels []context.CancelFunc
		)
		for _, name := range []string{"Recv", "Publish", "Loan", "WaitSubscribers"} {
			call, _ := waits[name](f, session, false)
			ctx, cancel := context.WithCancel(f.ctx)
			calls, cancels = append(calls, blocked(ctx, t, call)), append(cancels, cancel)
		}
		sub, pub := f.subscriberIn(session, "k", fifoOf(1)), f.publisher("k", ipc.PublisherConfig{})
		for n, i := range order {
			receiving := blocked(f.ctx, t, func(ctx context.Context) error { return ipctest.Consume(ctx, sub, n+1, n+1, ipctest.Sized) })
			cancels[i]()
			testkit.Is(t, calls[i].wait(), context.Canceled)
			f.send(pub, n+1, n+1, mixed, 1)
			testkit.OK(t, receiving.wait())
		}
	})
}

func TestClosingInEveryOrder(t *testing.T) {
	dir := t.TempDir()
	everyOrder(5, func(order []int) {
		before := testkit.Count()
		from, to := testkit.Must(ipc.Open(ipc.Config{Dir: dir})), testkit.Must(ipc.Open(ipc.Config{Dir: dir}))
		pub := testkit.Must(from.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4 * page}))
		sub := testkit.Must(to.DeclareSubscriber("k", fifoOf(4)))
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
	(&fixture{t: t, dir: dir}).expectEntries(0)
}

func TestClosingTheSessionAloneLeaksNothing(t *testing.T) {
	testkit.NoLeaks(t)
	f := newFixture(t)
	s := testkit.Must(ipc.Open(ipc.Config{Dir: f.dir}))
	pub := testkit.Must(s.DeclarePublisher("k", ipc.PublisherConfig{}))
	lossless, lossy := testkit.Must(s.DeclareSubscriber("k", fifoOf(4))), testkit.Must(s.DeclareSubscriber("k", ringOf(4)))
	f.send(pub, 1, 3, mixed, 2)
	testkit.OK(t, s.Close())
	f.expectEntries(0)

	_ = f.expectError(lossy, ipc.ErrDisconnected)
	f.expectCounts(lossy, ipc.SubscriberStats{Missed: 3})
	f.consume(lossless, 1, 3, mixed)
	testkit.Is(t, errOf(lossless.Recv(f.ctx)), ipc.ErrDisconnected)
}

func TestHeldSampleSurvivesItsSubscribersClose(t *testing.T) {
	for _, queue := range []string{"ring", "fifo"} {
		f := newFixture(t)
		pub, sub := f.publisher("k", fourPages["budget"]), f.remoteSubscriber("k", queue, 4)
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
			from, to := f.open(), f.open()
			pub := f.publisherIn(from, "k", ipc.PublisherConfig{PoolBytes: 128 << 10, Exclusive: exclusive})
			sub := f.subscriberIn(to, "k", ipc.SubscriberConfig{Queue: ipc.FIFO(4), Exclusive: exclusive})
			var (
				running           sync.WaitGroup
				errSend, errFetch error
			)
			running.Go(func() { _, errSend = ipctest.Send(f.ctx, pub, 1, 1<<40, ipctest.Sized) })
			f.consume(sub, 1, 20, mixed)
			running.Go(func() { errFetch = ipctest.Consume(f.ctx, sub, 21, 1<<40, ipctest.Sized) })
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
		session := f.open()
		sub, pub := f.subscriberIn(session, "k", fifoOf(64)), f.publisher("k", ipc.PublisherConfig{})
		total := 0
		sent := crowd(t, 1, func(int) (err error) {
			for reached := 1; reached == 1 && err == nil; total += reached {
				reached, err = ipctest.Send(f.ctx, pub, total+1, total+1, ipctest.Sized)
			}
			return err
		})
		f.consume(sub, 1, 100, mixed)
		closed := crowd(t, 1, func(int) error { return session.Close() })
		testkit.Is(t, ipctest.Consume(f.ctx, sub, 101, 1<<40, ipctest.Sized), ipc.ErrDisconnected)
		closed()
		sent()
		f.expectCounts(sub, ipc.SubscriberStats{Received: uint64(total)})
		testkit.OK(t, pub.Close())
	}
}
