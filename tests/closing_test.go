package tests

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestClosedHandles(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	pub := f.PublisherIn(s, "the/key", ipc.PublisherConfig{})
	sub := f.SubscriberIn(s, "the/key", ipctest.FIFO(1))
	f.Put(pub, "dropped", 1)
	first, second := f.Loan(pub, 8), f.Loan(pub, 8)
	testkit.OK(t, pub.Close())
	testkit.OK(t, sub.Close())
	for _, err := range []error{
		testkit.ErrOf(pub.Loan(f.Ctx, 8)),
		testkit.ErrOf(pub.TryLoan(8)),
		testkit.ErrOf(pub.LoanBatch(f.Ctx, 8, make([]ipc.Loan, 1))),
		testkit.ErrOf(pub.Publish(f.Ctx, first)),
		testkit.ErrOf(pub.PublishBatch(f.Ctx, []ipc.Loan{second})),
		testkit.ErrOf(pub.Put(f.Ctx, nil)),
		pub.WaitSubscribers(f.Ctx, 1),
		testkit.ErrOf(sub.Recv(f.Ctx)),
		testkit.ErrOf(sub.TryRecv()),
		testkit.ErrOf(sub.RecvBatch(f.Ctx, make([]ipc.Sample, 1))),
	} {
		testkit.Is(t, err, ipc.ErrClosed)
		testkit.Mentions(t, err, "the/key")
	}
	testkit.OK(t, s.Close())
	testkit.Is(t, testkit.ErrOf(s.DeclarePublisher("k", ipc.PublisherConfig{})), ipc.ErrClosed)
	testkit.Is(t, testkit.ErrOf(s.DeclareSubscriber("k", ipc.SubscriberConfig{})), ipc.ErrClosed)
	testkit.Equal(t, "HasSubscribers", pub.HasSubscribers(), false)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 1})
	f.expectStats(sub, ipc.SubscriberStats{Missed: 1})
}

func TestSessionCloseByKindOfQueue(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	ring := f.SubscriberIn(s, "k", ipctest.Ring(4))
	fifo := f.SubscriberIn(s, "k", ipctest.FIFO(4))
	bounded := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Queue: ipc.FIFO(4).BlockAtMost(0)})
	waits := []testkit.Pending{
		f.blockedRecv(f.SubscriberIn(s, "idle", ipctest.Ring(1)), ""),
		f.blockedRecv(f.SubscriberIn(s, "idle", ipctest.FIFO(1)), ""),
		f.blockedRecv(f.SubscriberIn(s, "idle", ipctest.FIFO(0)), ""),
	}
	far := f.remotePublisher("k", ipc.PublisherConfig{})
	far.put(3, "1", "2")
	f.putIn(s, "k", "3", 3)
	held := f.Take(ring)

	testkit.OK(t, s.Close())
	far.put(0, "late")
	for _, recv := range waits {
		testkit.Is(t, recv.Wait(), ipc.ErrDisconnected)
	}
	_ = f.ExpectError(ring, ipc.ErrDisconnected)
	f.expectCounts(ring, 1, 2, 0)
	testkit.Equal(t, "held payload", string(held.Payload()), "1")
	f.Expect(bounded, "1", "2", "3")
	_ = f.ExpectError(bounded, ipc.ErrDisconnected)

	f.Expect(fifo, "1")
	testkit.OK(t, fifo.Close()) // the rest can no longer be drained
	_ = f.ExpectError(fifo, ipc.ErrClosed)
}

func TestClosedSessionHandsOverAllThatReachedItsFIFO(t *testing.T) {
	f := newFixture(t)
	for range 50 {
		session := f.Open()
		sub := f.SubscriberIn(session, "k", ipctest.FIFO(64))
		pub := f.Publisher("k", ipc.PublisherConfig{})
		total := 0
		sent := concurrently(t, 1, func(int) (err error) {
			for reached := 1; reached == 1 && err == nil; total += reached {
				reached, err = ipctest.Send(f.Ctx, pub, total+1, total+1, ipctest.Sized)
			}
			return err
		})
		f.consume(sub, 1, 100, mixed)
		closed := concurrently(t, 1, func(int) error { return session.Close() })
		testkit.Is(t, ipctest.Consume(f.Ctx, sub, 101, endless, ipctest.Sized), ipc.ErrDisconnected)
		closed()
		sent()
		f.expectStats(sub, ipc.SubscriberStats{Received: uint64(total)})
		testkit.OK(t, pub.Close())
	}
}

func TestClosingTheSessionAloneLeaksNothing(t *testing.T) {
	f := newFixture(t)
	s := testkit.Must(ipc.Open(ipc.Config{Dir: f.Dir}))
	pub := testkit.Must(s.DeclarePublisher("k", ipc.PublisherConfig{}))
	lossless := testkit.Must(s.DeclareSubscriber("k", ipctest.FIFO(4)))
	lossy := testkit.Must(s.DeclareSubscriber("k", ipctest.Ring(4)))
	f.send(pub, 1, 3, mixed, 2)
	testkit.OK(t, s.Close())
	f.expectEntries(0)

	_ = f.ExpectError(lossy, ipc.ErrDisconnected)
	f.expectStats(lossy, ipc.SubscriberStats{Missed: 3})
	f.consume(lossless, 1, 3, mixed)
	testkit.Is(t, testkit.ErrOf(lossless.Recv(f.Ctx)), ipc.ErrDisconnected)
}

func TestClosingInEveryOrder(t *testing.T) {
	f := newFixture(t)
	everyOrder(5, func(order []int) {
		before := testkit.Count()
		from := testkit.Must(ipc.Open(ipc.Config{Dir: f.Dir}))
		to := testkit.Must(ipc.Open(ipc.Config{Dir: f.Dir}))
		pub := testkit.Must(from.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4 * page}))
		sub := testkit.Must(to.DeclareSubscriber("k", ipctest.FIFO(4)))
		testkit.Must(ipctest.Send(t.Context(), pub, 1, 2, ipctest.Always(page)))
		held := testkit.Must(sub.TryRecv())
		loan := testkit.Must(pub.TryLoan(page))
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
		testkit.Settle(t, before)
		if t.Failed() {
			t.Fatalf("after closing in the order %v", order)
		}
	})
	f.expectEntries(0)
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
			running.Go(func() { _, errSend = ipctest.Send(f.Ctx, pub, 1, endless, ipctest.Sized) })
			f.consume(sub, 1, 20, mixed)
			running.Go(func() { errFetch = ipctest.Consume(f.Ctx, sub, 21, endless, ipctest.Sized) })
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

func TestHeldSampleSurvivesItsSubscribersClose(t *testing.T) {
	for _, queue := range []string{"ring", "fifo"} {
		f := newFixture(t)
		pub := f.Publisher("k", fourPages["budget"])
		sub := f.remoteSubscriber("k", queue, 4)
		f.send(pub, 1, 2, page, 1)
		sub.hold(2)
		sub.closeSession()
		f.send(pub, 3, 100, page, 0)
		f.expectInUse(pub, 2*page)
		sub.release(page)
		f.expectInUse(pub, 0)
	}
}

func TestClosingAFullFIFOFreesItsPublisher(t *testing.T) {
	for _, first := range []string{"session", "subscriber"} {
		for _, stopped := range []bool{false, true} {
			t.Run(fmt.Sprint(first, "/stopped=", stopped), func(t *testing.T) {
				f := newFixture(t)
				s := f.Open()
				sub := f.SubscriberIn(s, "k", ipctest.FIFO(2))
				witness := f.Subscriber("k", ipctest.Ring(8))
				pub := f.remotePublisher("k", ipc.PublisherConfig{})
				pub.put(2, "1", "2")
				pub.startPut("3", 0)
				f.receive(witness, "1", "2", "3") // so the publish has begun, and waits
				if stopped {
					pub.Stop()
				}
				if first == "subscriber" {
					testkit.OK(t, sub.Close())
				}
				testkit.OK(t, s.Close())
				pub.Continue()
				pub.Expect(1)
				pub.put(1, "4")
				if first == "subscriber" {
					_ = f.ExpectError(sub, ipc.ErrClosed)
					return
				}
				f.Expect(sub, "1", "2")
				_ = f.ExpectError(sub, ipc.ErrDisconnected)
			})
		}
	}
}
