package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestDefaultQueueIsRingOf256ThatLogsItsFirstLoss(t *testing.T) {
	f := newFixture(t)
	var log bytes.Buffer
	s := f.OpenWith(ipc.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	sub := f.SubscriberIn(s, "k", ipc.SubscriberConfig{})
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.ExpectEmpty(sub)
	f.putNumbers(pub, 1, 300, 1)
	f.expectTally(sub, 0, 44, 256)
	testkit.Equal(t, "missed", f.Take(sub).Missed(), 44)
	f.Expect(sub, "46")
	f.putNumbers(pub, 301, 310, 1)
	f.Expect(sub, "55")
	testkit.Equal(t, "losses logged", strings.Count(log.String(), "lost samples"), 1)
}

func TestRingOfZeroKeepsTheNewest(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(0))
	a, b := f.farPublisher("k", 0), f.farPublisher("k", 0)
	a.put(1, "1", "2")
	f.expectOnly(sub, "2")
	a.put(1, "3")
	b.put(1, "4")
	f.expectOnly(sub, "4")
	f.expectTally(sub, 2, 2, 0)
}

func TestRingDropsOldestWhileItsProcessIsStopped(t *testing.T) {
	f := newFixture(t)
	sub := f.farSubscriber("k", "ring")
	sub.Stop()
	f.putNumbers(f.Publisher("k", ipc.PublisherConfig{}), 1, 1000, 1)
	sub.Continue()
	sub.receives("999", 998)
	sub.receives("1000", 0)
}

func TestFIFOBlocksWhileItsProcessIsStopped(t *testing.T) {
	f := newFixture(t)
	sub := f.farSubscriber("k", "fifo")
	sub.Stop()
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putNumbers(pub, 1, 2, 1)
	third := f.stuckPut(f.Ctx, pub, "3", 1)
	sub.Continue()
	sub.receives("1", 0)
	testkit.OK(t, third.Wait())
	sub.receives("2", 0)
	sub.receives("3", 0)
}

func TestRendezvousReturnsOnceTaken(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	put := f.stuckPut(f.Ctx, pub, "polled", 1)
	f.expectOnly(sub, "polled")
	testkit.OK(t, put.Wait())
}

func TestRendezvousWithdrawsWhatWasNotTaken(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	_, err := pub.TryPublish(f.Loan(pub, 1))
	testkit.Is(t, err, ipc.ErrFull)

	ctx, cancel := context.WithCancel(f.Ctx)
	put := f.stuckPut(ctx, pub, "withdrawn", 0)
	cancel()
	testkit.Is(t, put.Wait(), ipc.ErrFull)
	f.ExpectEmpty(sub)
	f.expectTally(sub, 0, 0, 0)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Subscribers: 1})

	put = f.stuckPut(f.Ctx, pub, "taken", 1)
	testkit.Equal(t, "sequence", f.Take(sub).Sequence(), 1)
	testkit.OK(t, put.Wait())
}

func TestRendezvousLeavesOutAKilledSubscriber(t *testing.T) {
	f := newFixture(t)
	sub := f.farSubscriber("k", "rendezvous")
	pub := f.Publisher("k", ipc.PublisherConfig{})
	put := f.stuckPut(f.Ctx, pub, "x", 0)
	sub.Kill()
	testkit.OK(t, put.Wait())
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
}

func TestRendezvousOfferOutlivesItsPublisher(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.farPublisher("k", 0)
	pub.beginPut("offered", 0)
	f.awaitReady(sub.Ready())
	pub.Kill()
	f.expectOnly(sub, "offered")
}

// A publish that is cancelled just as the subscriber takes it must say which won.
func TestRendezvousAgreesOnEveryCancelledPublish(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	received := make(chan uint64)
	go func() {
		var n uint64
		for sample, err := range sub.Samples(f.Ctx) {
			if err == nil {
				if n++; sample.Sequence() != n || sample.Missed() != 0 {
					t.Errorf("sample %d has sequence %d and missed %d", n, sample.Sequence(), sample.Missed())
				}
			}
		}
		received <- n
	}()
	var delivered uint64
	for i := range 3000 {
		ctx, cancel := context.WithTimeout(f.Ctx, time.Duration(i%30)*time.Microsecond)
		reached, err := pub.Put(ctx, nil)
		cancel()
		testkit.Equal(t, "failed", errors.Is(err, ipc.ErrFull), reached == 0)
		delivered += uint64(reached)
	}
	f.Put(pub, "last", 1)
	testkit.OK(t, sub.Drain())
	testkit.Equal(t, "received", <-received, delivered+1)
}

func TestTrapPublishingIntoOwnFullFIFO(t *testing.T) {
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
				put := f.stuckPut(ctx, pub, "overflow", 0)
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

func TestTrapSessionPutIntoOwnFullFIFO(t *testing.T) {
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

func TestTrapClosingWithAnOverflowingFIFO(t *testing.T) {
	for _, first := range []string{"session", "subscriber"} {
		for _, stopped := range []bool{false, true} {
			t.Run(fmt.Sprint(first, "/stopped=", stopped), func(t *testing.T) {
				f := newFixture(t)
				s := f.Open()
				sub := f.SubscriberIn(s, "k", ipctest.FIFO(2))
				witness := f.Subscriber("k", ipctest.Ring(8))
				pub := f.farPublisher("k", 0)
				pub.put(2, "1", "2")
				pub.beginPut("3", 0)
				f.await(witness, "1", "2", "3") // so the publish has begun, and waits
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

func TestTrapBlockingRecvOnARendezvous(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(0))
	pub := f.farPublisher("k", 0)
	for i := range 100 {
		recv := f.stuckRecv(sub, fmt.Sprint(i))
		pub.put(1, fmt.Sprint(i))
		testkit.OK(t, recv.Wait())
	}
}

func TestSessionCloseByKindOfQueue(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	ring, fifo := f.SubscriberIn(s, "k", ipctest.Ring(4)), f.SubscriberIn(s, "k", ipctest.FIFO(4))
	bounded := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Queue: ipc.FIFO(4).BlockAtMost(0)})
	waits := []testkit.Pending{
		f.stuckRecv(f.SubscriberIn(s, "idle", ipctest.Ring(1)), ""),
		f.stuckRecv(f.SubscriberIn(s, "idle", ipctest.FIFO(1)), ""),
		f.stuckRecv(f.SubscriberIn(s, "idle", ipctest.FIFO(0)), ""),
	}
	far := f.farPublisher("k", 0)
	far.put(3, "1", "2")
	f.putIn(s, "k", "3", 3)
	held := f.Take(ring)

	testkit.OK(t, s.Close())
	far.put(0, "late")
	for _, recv := range waits {
		testkit.Is(t, recv.Wait(), ipc.ErrDisconnected)
	}
	_ = f.ExpectError(ring, ipc.ErrDisconnected)
	f.expectTally(ring, 1, 2, 0)
	testkit.Equal(t, "held payload", string(held.Payload()), "1")
	f.Expect(bounded, "1", "2", "3")
	_ = f.ExpectError(bounded, ipc.ErrDisconnected)

	f.Expect(fifo, "1")
	testkit.OK(t, fifo.Close()) // the rest can no longer be drained
	_ = f.ExpectError(fifo, ipc.ErrClosed)
}

func TestPullSubscriberRefusesBadDeclarations(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	for _, queue := range []ipc.Queue{
		ipc.Ring(-1), ipc.FIFO(-1), ipc.Ring(1<<24 + 1), ipc.FIFO(math.MaxInt),
		ipc.Ring(1).BlockAtMost(0), ipc.FIFO(1).BlockAtMost(-1), ipc.Queue{}.BlockAtMost(1),
	} {
		_, err := s.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: queue})
		testkit.Is(t, err, ipc.ErrInvalid)
	}
	_, err := s.DeclareSubscriber("k", ipc.SubscriberConfig{Origin: ipc.Remote + 1})
	testkit.Is(t, err, ipc.ErrInvalid)

	before := testkit.Count()
	for _, key := range []string{"", "/a", "a/", "a//b", "a#", "a?", "a$", "a*", "\xff"} {
		_, err = s.DeclareSubscriber(key, ipc.SubscriberConfig{})
		testkit.Is(t, err, ipc.ErrInvalidKey)
	}
	testkit.Settle(t, before)

	testkit.OK(t, s.Close())
	_, err = s.DeclareSubscriber("k", ipc.SubscriberConfig{})
	testkit.Is(t, err, ipc.ErrClosed)
}

func TestLargestCapacityDelivers(t *testing.T) {
	testkit.SkipIfEmulated(t, "it cannot map hundreds of GiB")
	f := newFixture(t)
	ring, fifo := f.Subscriber("k", ipctest.Ring(1<<24)), f.Subscriber("k", ipctest.FIFO(1<<24))
	f.putNumbers(f.Publisher("k", ipc.PublisherConfig{}), 1, 2, 2)
	f.expectOnly(ring, "1", "2")
	f.expectOnly(fifo, "1", "2")
}

func TestLocalityNeedsBothSides(t *testing.T) {
	all := []ipc.Locality{ipc.Anywhere, ipc.SessionLocal, ipc.Remote}
	f := newFixture(t)
	home, away := f.Open(), f.Open() // one process: locality goes by session
	for s, forbidding := range map[*ipc.Session]ipc.Locality{home: ipc.Remote, away: ipc.SessionLocal} {
		for _, destination := range all {
			for _, origin := range all {
				early := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: origin})
				pub := f.PublisherIn(home, "k", ipc.PublisherConfig{Destination: destination})
				late := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: origin})
				var want []string
				if destination != forbidding && origin != forbidding {
					want = []string{"x"}
				}
				testkit.Equal(t, "has subscribers", pub.HasSubscribers(), len(want) > 0)
				f.Put(pub, "x", 2*len(want))
				for _, sub := range []*ipc.Subscriber{early, late} {
					testkit.Equal(t, "publishers", sub.Stats().Publishers, len(want))
					f.expectOnly(sub, want...)
					testkit.OK(t, sub.Close())
				}
				testkit.OK(t, pub.Close())
			}
		}
	}
}

func TestOriginFiltersSessionPutAndOtherProcesses(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	local := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: ipc.SessionLocal})
	remote := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: ipc.Remote})
	f.putIn(s, "k", "own", 1)
	f.putIn(f.Open(), "k", "neighbour", 1)
	f.farPublisher("k", 0).put(1, "far")
	f.expectOnly(local, "own")
	f.expectOnly(remote, "neighbour", "far")
}

func TestDeliveryFollowsKeyGrammar(t *testing.T) {
	keys := []string{"a", "a/b", "a/xb", "a/b/c", "a/@v", "@v/b", "é/b"}
	f := newFixture(t)
	listener, s := f.Open(), f.Open()
	for expr, want := range map[string][]string{
		"a/*":     {"a/b", "a/xb"},
		"a/$*":    {"a/b", "a/xb"},
		"a/**/**": {"a", "a/b", "a/xb", "a/b/c"},
		"a/**/*":  {"a/b", "a/xb", "a/b/c"},
		"a/$*b":   {"a/b", "a/xb"},
		"*/b":     {"a/b", "é/b"},
		"**":      {"a", "a/b", "a/xb", "a/b/c", "é/b"},
		"*/@v":    {"a/@v"},
		"@v/**":   {"@v/b"},
		"@$*/b":   nil,
	} {
		sub := f.SubscriberIn(listener, expr, ipctest.FIFO(16))
		for _, key := range keys {
			pub := f.PublisherIn(s, key, ipc.PublisherConfig{})
			testkit.Must(pub.Put(f.Ctx, []byte(key)))
			testkit.OK(t, pub.Close())
		}
		f.expectOnly(sub, want...)
		for _, key := range keys {
			testkit.Must(s.Put(f.Ctx, key, []byte(key)))
		}
		f.expectOnly(sub, want...)
		testkit.OK(t, sub.Close())
	}
}

func TestNothingIsReplayedByDefault(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	early := f.Subscriber("k", ipc.SubscriberConfig{RetainPayload: true})
	f.Put(pub, "before", 1)
	f.Take(early)
	late := f.Subscriber("k", ipctest.FIFO(4))
	f.Put(pub, "after", 2)
	f.expectOnly(late, "after")
}
