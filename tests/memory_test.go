package tests

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestFixedPoolLendsOneSlotPerLoan(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 70, SlotBytes: 5000})
	var loans []ipc.Loan
	for i := range 70 {
		loans = append(loans, f.Loan(pub, i*72))
		ipctest.Fill(loans[i].Bytes(), uint64(i))
	}
	err := testkit.ErrOf(pub.TryLoan(0))
	testkit.Is(t, err, ipc.ErrExhausted)
	testkit.Mentions(t, err, "loans", "Slots")
	for i, l := range loans {
		testkit.OK(t, ipctest.Verify(l.Bytes(), uint64(i), i*72))
	}
	loans[33].Discard()
	f.Loan(pub, 5000)
}

func TestBudgetServesAnySizeInTurn(t *testing.T) {
	const budget = 256 << 10
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(1<<16)), f.Publisher("k", ipc.PublisherConfig{PoolBytes: budget})
	next := 1
	for _, size := range []int{64, budget, 1024, page, 128, budget / 2} {
		last := next + budget/size - 1
		testkit.Must(ipctest.Send(testkit.Cancelled(), pub, next, last, ipctest.Always(size)))
		f.expectInUse(pub, budget)
		testkit.Is(t, testkit.ErrOf(pub.TryLoan(1)), ipc.ErrExhausted)
		f.consume(sub, next, last, size)
		next = last + 1
	}
}

func TestStreamThatKeepsUpReusesItsBuffers(t *testing.T) {
	testkit.SkipInCheckMode(t, "each loan has an address of its own")
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(64)), f.Publisher("k", ipc.PublisherConfig{})
	buffers := map[*byte]bool{}
	for range 200 {
		l := f.Loan(pub, 1<<20)
		buffers[&l.Bytes()[0]] = true
		testkit.Must(pub.Publish(f.Ctx, l))
		f.Take(sub).Release()
	}
	if len(buffers) > 3 {
		t.Errorf("the stream touched %d buffers", len(buffers))
	}
}

func TestTruncate(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(1)), f.Publisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20})
	for _, n := range []int{0, 1, page + 1, 1 << 20} {
		l := f.Loan(pub, 1<<20)
		ipctest.Fill(l.Bytes()[:n], 9)
		expectPanic(t, "truncate", func() { l.Truncate(-1) })
		l.Truncate(n)
		expectPanic(t, "truncate", func() { l.Truncate(n + 1) })
		testkit.Must(pub.Publish(f.Ctx, l))
		if inUse := pub.Stats().BytesInUse; inUse > n+page {
			t.Errorf("%d bytes take %d", n, inUse)
		}
		s := f.Take(sub)
		testkit.OK(t, ipctest.Verify(s.Payload(), 9, n))
		s.Release()
	}
}

var fourPages = map[string]ipc.PublisherConfig{"budget": {PoolBytes: 4 * page}, "fixed": {Slots: 4, SlotBytes: page}}

func TestShortMemoryEvictsFromAllRings(t *testing.T) {
	for name, cfg := range fourPages {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a, b, pub := f.Subscriber("k", ipctest.Ring(100)), f.Subscriber("k", ipctest.Ring(100)), f.Publisher("k", cfg)
			testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 1, 20, ipctest.Always(page)))
			for _, sub := range []*ipc.Subscriber{a, b} {
				f.expectCounts(sub, ipc.SubscriberStats{Missed: 16, Waiting: 4, Publishers: 1})
				f.expectNumber(sub, 17, 16)
				f.consume(sub, 18, 20, page)
			}
		})
	}
}

func TestNoEvictionThatFreesNothing(t *testing.T) {
	for name, cfg := range fourPages {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			lossy, lossless, pub := f.Subscriber("k", ipctest.Ring(100)), f.Subscriber("k", ipctest.FIFO(100)), f.Publisher("k", cfg)
			f.send(pub, 1, 4, page, 2)
			testkit.Is(t, testkit.ErrOf(pub.TryLoan(page)), ipc.ErrExhausted)
			f.expectCounts(lossy, ipc.SubscriberStats{Waiting: 4, Publishers: 1})

			// Once only the ring has the oldest, a waiting loan takes it.
			publishing := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
				return testkit.ErrOf(ipctest.Send(ctx, pub, 5, 5, ipctest.Always(page)))
			})
			f.consume(lossless, 1, 1, page)
			testkit.OK(t, publishing.Wait())
			f.expectCounts(lossy, ipc.SubscriberStats{Missed: 1, Waiting: 4, Publishers: 1})
		})
	}
}

func TestNoEvictionThatFreesTooLittle(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.Ring(100)), f.Publisher("k", fourPages["budget"])
	f.send(pub, 1, 4, page, 1)
	f.Take(sub)
	testkit.Is(t, testkit.ErrOf(pub.TryLoan(4*page)), ipc.ErrExhausted)
	f.consume(sub, 2, 4, page)
}

func TestNewestSampleIsEvictedLast(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.Ring(100)), f.Publisher("k", fourPages["fixed"])
	f.send(pub, 1, 4, page, 1)
	for waiting := 3; waiting >= 0; waiting-- {
		f.Loan(pub, page)
		f.expectCounts(sub, ipc.SubscriberStats{Missed: uint64(4 - waiting), Waiting: waiting, Publishers: 1})
	}
	f.ExpectEmpty(sub)
}

func TestUnreadRingsNeverStarveAPublisher(t *testing.T) {
	const budget = 64 << 10
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: budget})
	subs := []*ipc.Subscriber{f.Subscriber("k", ipctest.Ring(1)), f.Subscriber("k", ipctest.Ring(50)), f.Subscriber("k", ipctest.Ring(1<<16))}
	testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 1, 20_000, ipctest.Sized))
	testkit.Must(ipctest.Send(testkit.Cancelled(), pub, 20_001, 20_001, ipctest.Always(budget)))
	for _, sub := range subs {
		f.expectNumber(sub, 20_001, 20_000)
	}
}

func TestClosedSubscribersQueueGoesBeforeAnyEviction(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", fourPages["fixed"])
	leaving := f.Subscriber("k", ipctest.FIFO(8))
	f.send(pub, 1, 2, page, 1)
	held := f.Take(leaving) // keeps its link
	testkit.OK(t, leaving.Drain())
	staying := f.Subscriber("k", ipctest.Ring(8))
	f.send(pub, 3, 4, page, 1)
	testkit.OK(t, leaving.Close())
	f.send(pub, 5, 5, page, 1)
	f.consume(staying, 3, 5, page)
	testkit.OK(t, ipctest.Intact(held, ipctest.Always(page)))
}

func TestExhaustedNamesTheHolder(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("the/key", fourPages["budget"])
	hog, modest := f.remoteSubscriber("the/*", "fifo", 8), f.Subscriber("the/key", ipctest.FIFO(8))
	f.send(pub, 1, 4, page, 2)
	hog.do("hold", 1, 3)
	f.consume(modest, 1, 3, page)
	for _, err := range []error{testkit.ErrOf(pub.TryLoan(1)), testkit.ErrOf(pub.Loan(testkit.Cancelled(), 1)), testkit.ErrOf(pub.Put(testkit.Cancelled(), nil))} {
		testkit.Is(t, err, ipc.ErrExhausted)
		testkit.Mentions(t, err, "the/key", "the/*", peerName, fmt.Sprint(hog.Pid()), "PoolBytes")
	}
	borrowing := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
		return testkit.ErrOf(ipctest.Send(ctx, pub, 5, 5, ipctest.Always(3*page)))
	})
	hog.do("release", page)
	testkit.OK(t, borrowing.Wait())
}

func TestDiscardFreesAWaitingLoan(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 8})
	only := f.Loan(pub, 8)
	borrowing := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return testkit.ErrOf(pub.Put(ctx, nil)) })
	only.Discard()
	testkit.OK(t, borrowing.Wait())
}

func TestHoldingLimit(t *testing.T) {
	for name, c := range map[string]struct{ maxHeld, poolBytes, size, want int }{
		"MaxHeld":        {maxHeld: 5, size: 64, want: 5},
		"MaxHeld of one": {maxHeld: 1, size: 64, want: 1},
		"default":        {size: 64, want: 1024},
		"three quarters": {poolBytes: 16 * page, size: page, want: 12},
		"always two":     {poolBytes: 9 * page, size: 4 * page, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub := f.Subscriber("the/key", ipc.SubscriberConfig{Queue: ipc.Ring(4), MaxHeld: c.maxHeld})
			pub := f.Publisher("the/key", ipc.PublisherConfig{PoolBytes: c.poolBytes})
			var held []ipc.Sample
			for i := 1; i <= c.want; i++ {
				f.send(pub, i, i, c.size, 1)
				held = append(held, f.Take(sub))
			}
			// The leak costs the publisher nothing.
			testkit.Must(ipctest.Send(testkit.Cancelled(), pub, c.want+1, c.want+100, ipctest.Always(min(c.size, page))))
			testkit.Mentions(t, f.ExpectError(sub, ipc.ErrHeldLimit), "the/key", "release")
			for _, s := range held {
				testkit.OK(t, ipctest.Intact(s, ipctest.Always(c.size)))
			}
			held[0].Release()
			f.Take(sub)
		})
	}
}

func TestRecvAtTheHoldingLimitWaitsForARelease(t *testing.T) {
	f := newParallelFixture(t) // it waits out the second
	sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(4), MaxHeld: 1})
	f.send(f.Publisher("k", ipc.PublisherConfig{}), 1, 2, 64, 1)
	held := f.Take(sub)
	testkit.Is(t, testkit.ErrOf(sub.Recv(f.Ctx)), ipc.ErrHeldLimit)

	receiving := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return ipctest.Consume(ctx, sub, 2, 2, ipctest.Always(64)) })
	held.Release()
	// Only a stall of a whole second, just here, excuses the limit.
	if err := receiving.Wait(); errors.Is(err, ipc.ErrHeldLimit) {
		t.Skip("the release came too late")
	} else {
		testkit.OK(t, err)
	}
}

func TestWaitingReceiversMeetTheHoldingLimitTogether(t *testing.T) {
	const receivers = 100 // a second each would outlast the fixture's patience
	f := newParallelFixture(t)
	sub := f.Subscriber("k", ipc.SubscriberConfig{MaxHeld: 1})
	var calls []testkit.Pending
	for range receivers {
		calls = append(calls, testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
			s, err := sub.Recv(ctx)
			t.Cleanup(s.Release)
			return err
		}))
	}
	f.send(f.Publisher("k", ipc.PublisherConfig{}), 1, 2, 64, 1)
	refused := 0
	for _, call := range calls {
		if err := call.Wait(); err != nil {
			testkit.Is(t, err, ipc.ErrHeldLimit)
			refused++
		}
	}
	testkit.Equal(t, "receivers refused", refused, receivers-1)
}

func TestAHoarderMeetsItsLimitFirstWhateverTheSizes(t *testing.T) {
	sizes := []int{64, 100, 700, 1000, 1300, 2048, page}
	f := newFixture(t)
	session := f.Open()
	for _, poolBytes := range []int{64 << 10, 1 << 20} {
		for i := range len(sizes) * len(sizes) {
			pair := []int{sizes[i/len(sizes)], sizes[i%len(sizes)]}
			sub := f.SubscriberIn(session, "k", ipc.SubscriberConfig{Queue: ipc.Ring(2), MaxHeld: 1 << 20})
			pub := f.PublisherIn(session, "k", ipc.PublisherConfig{PoolBytes: poolBytes})
			var held []ipc.Sample
			for refusals := 0; refusals < 10; {
				loan, err := pub.TryLoan(pair[(len(held)+refusals)%2])
				if err != nil {
					t.Fatalf("sizes %v: %v", pair, err)
				}
				testkit.Must(pub.TryPublish(loan))
				if sample, err := sub.TryRecv(); err == nil {
					held = append(held, sample)
				} else {
					testkit.Is(t, err, ipc.ErrHeldLimit)
					refusals++
				}
			}
			ipc.ReleaseAll(held)
			testkit.OK(t, errors.Join(pub.Close(), sub.Close()))
		}
	}
}

func TestStalledBoundedQueuesLeaveMemoryWhateverTheSizes(t *testing.T) {
	const subscribers = 8
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{PoolBytes: 1 << 20})
	for i := range subscribers {
		f.Subscriber(fmt.Sprint("k/", i), ipc.SubscriberConfig{Queue: ipc.FIFO(1000).BlockAtMost(0)})
	}
	for i := range 5000 {
		loan, err := pub.TryLoan([]int{2048, 64, 1300}[i%3])
		testkit.OK(t, err)
		testkit.Must(pub.TryPublish(loan, ipc.WithKey(fmt.Sprint("k/", i%subscribers))))
	}
}
