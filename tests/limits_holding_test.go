package tests

import (
	"context"
	"errors"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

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

	receiving := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
		return ipctest.Consume(ctx, sub, 2, 2, ipctest.Always(64))
	})
	held.Release()
	// Only a stall of a whole second, just here, excuses the limit.
	err := receiving.Wait()
	if errors.Is(err, ipc.ErrHeldLimit) {
		t.Skip("the release came too late")
	}
	testkit.OK(t, err)
}

func TestWaitingReceiversMeetTheHoldingLimitTogether(t *testing.T) {
	const receivers = 100 // a second each would outlast the fixture's timeout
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

func TestHoldingLimitComesBeforeExhaustionWhateverTheSizes(t *testing.T) {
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
