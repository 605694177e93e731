package tests

import (
	"context"
	"errors"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestKilledSubscriberFreesABlockedPublish(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	pub := f.PublisherIn(session, "k", ipc.PublisherConfig{})
	survivor := f.SubscriberIn(session, "k", ipctest.FIFO(8))
	victim := f.remoteSubscriber("k", "fifo", 2)
	f.send(pub, 1, 2, page, 2)
	victim.hold(2)
	f.send(pub, 3, 4, page, 2)
	publishing := f.blockedSend(pub, 5, page, 1)
	victim.Kill()
	testkit.OK(t, publishing.Wait())
	f.consume(survivor, 1, 5, page)
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 5, Subscribers: 1})
	testkit.OK(t, session.Close())
	f.expectEntries(0)
}

func TestKilledSubscriberFreesABlockedLoan(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 4 * page})
	victim := f.remoteSubscriber("k", "fifo", 8)
	f.send(pub, 1, 4, page, 1)
	victim.hold(3)
	borrowing := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
		l, err := pub.Loan(ctx, 4*page)
		l.Discard()
		return err
	})
	victim.Kill()
	testkit.OK(t, borrowing.Wait())
	f.expectInUse(pub, 0)
}

func TestSubscriberKilledBeforeItTookItsLink(t *testing.T) {
	f := newFixture(t)
	victim := f.remoteSubscriber("k", "fifo", 2)
	victim.Stop()
	session := f.Open()
	pub := f.PublisherIn(session, "k", ipc.PublisherConfig{})
	f.send(pub, 1, 2, page, 1)
	victim.Kill()
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 2})

	// Its entry is still there, and means nothing.
	late := f.PublisherIn(session, "k", ipc.PublisherConfig{})
	testkit.Equal(t, "HasSubscribers", late.HasSubscribers(), false)
	f.send(late, 1, 5, page, 0)
}

func TestSamplesOutliveAKilledPublisher(t *testing.T) {
	for name, cfg := range map[string]ipc.SubscriberConfig{"fifo": ipctest.FIFO(8), "ring": ipctest.Ring(8)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			session := f.Open()
			sub := f.SubscriberIn(session, "k", cfg)
			victim := f.remotePublisher("k", ipc.PublisherConfig{PoolBytes: 8 * page})
			victim.send(1, 6, page)
			held := f.Take(sub)
			victim.Kill()
			f.expectStats(sub, ipc.SubscriberStats{Received: 1, Waiting: 5, Held: 1})

			successor := f.remotePublisher("k", ipc.PublisherConfig{PoolBytes: 8 * page})
			successor.send(1, 3, 100)
			successor.Kill()
			f.consume(sub, 2, 6, page)
			if f.Take(sub).Source() == held.Source() {
				t.Error("a restarted publisher has the same Source")
			}
			f.consume(sub, 2, 3, 100)
			testkit.OK(t, ipctest.Intact(held, ipctest.Always(page)))
			f.expectStats(sub, ipc.SubscriberStats{Received: 9, Held: 2})
			testkit.OK(t, session.Close())
			f.expectEntries(0)
		})
	}
}

func TestSamplesOutliveAPublisherThatExitsAtOnce(t *testing.T) {
	for _, how := range []string{"close", "exit"} {
		for _, queue := range []string{"ring", "fifo"} {
			t.Run(how+"/"+queue, func(t *testing.T) {
				f := newFixture(t)
				sub := f.remoteSubscriber("brief", queue, 8)
				sub.Stop() // so it cannot take the link while the publisher lives
				pub := f.remotePublisher("brief", ipc.PublisherConfig{})
				pub.send(1, 5, mixed)
				if how == "close" {
					pub.closeSession()
				}
				pub.exit()
				sub.Continue()
				sub.consume(1, 5, mixed)
			})
		}
	}
}

func TestPublisherKilledBeforeItLinked(t *testing.T) {
	f := newFixture(t)
	victim := f.remotePublisher("k", ipc.PublisherConfig{})
	victim.Stop()
	sub := f.Subscriber("k", ipctest.FIFO(1))
	victim.Kill()
	f.expectStats(sub, ipc.SubscriberStats{})
	f.ExpectEmpty(sub)
}

func TestOpenSweepsTheDeadOnly(t *testing.T) {
	f := newFixture(t)
	f.remoteSubscriber("k", "ring", 1).Stop()
	f.remoteSubscriber("k", "ring", 1).Kill()
	f.Open()
	f.expectEntries(2)
}

func TestPublishersKilledMidStream(t *testing.T) {
	for name, cfg := range map[string]ipc.SubscriberConfig{"fifo": ipctest.FIFO(16), "ring": ipctest.Ring(16)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub := f.Subscriber("k", cfg)
			mappings := testkit.Count().Mappings
			var published uint64
			for round := range 15 {
				victim := f.remotePublisher("k", ipc.PublisherConfig{PoolBytes: 256 << 10})
				victim.startSend(1, endless, mixed)
				var last uint64
				check := func(s ipc.Sample, err error) {
					testkit.OK(t, err)
					testkit.OK(t, ipctest.Intact(s, ipctest.Sized))
					testkit.Equal(t, "sequence", s.Sequence(), last+s.Missed()+1)
					last = s.Sequence()
					s.Release()
				}
				for range 1 + ipctest.Sized(round+1) {
					check(sub.Recv(f.Ctx))
				}
				victim.Kill()
				for {
					s, err := sub.TryRecv()
					if errors.Is(err, ipc.ErrEmpty) {
						break
					}
					check(s, err)
				}
				stats := sub.Stats()
				published += last
				if stats.Received+stats.Missed != published || stats.Waiting+stats.Publishers != 0 {
					t.Fatalf("after %d samples the stats are %+v", published, stats)
				}
				testkit.Equal(t, "mappings", testkit.Count().Mappings, mappings)
			}
		})
	}
}

func TestSubscribersKilledMidStream(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{PoolBytes: 256 << 10})
	mappings := testkit.Count().Mappings
	next := 1
	for round := range 15 {
		victim := f.remoteSubscriber("k", "fifo", 4)
		victim.startConsume(next, endless, mixed)
		f.send(pub, next, next+10+ipctest.Sized(round+1), mixed, 1)
		next += 11 + ipctest.Sized(round+1)
		victim.Signal(syscall.SIGKILL)
		testkit.Must(ipctest.Send(f.Ctx, pub, next, next+99, ipctest.Sized))
		next += 100
		victim.Wait()
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: uint64(next - 1)})
		testkit.Equal(t, "mappings", testkit.Count().Mappings, mappings)
	}
}

// joinAndLeave opens a session, publishes and closes it, over and over.
var joinAndLeave = testkit.Role("join-and-leave", func(p *testkit.Parent) error {
	for {
		s := ipctest.Join(p)
		sub := testkit.Must(s.DeclareSubscriber("down", ipctest.FIFO(1)))
		pub := testkit.Must(s.DeclarePublisher("up", ipc.PublisherConfig{}))
		testkit.Must(ipctest.Send(context.Background(), pub, 1, 2, ipctest.Sized))
		p.Send("joined")
		if err := errors.Join(sub.Close(), s.Close()); err != nil {
			return err
		}
	}
})

// The victim is killed at a different moment of its life in each round.
func TestKillWhileJoiningAndLeaving(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	pub := f.PublisherIn(session, "down", ipc.PublisherConfig{})
	sub := f.SubscriberIn(session, "up", ipctest.Ring(64))
	for round := range 25 {
		victim := f.Start(joinAndLeave)
		victim.Expect("joined")
		testkit.Must(ipctest.Send(f.Ctx, pub, 1, round*round*4, ipctest.Always(8)))
		victim.Kill()
		testkit.Must(ipctest.Send(f.Ctx, pub, 1, 3, ipctest.Always(8)))
		for range sub.Stats().Waiting {
			s := f.Take(sub)
			testkit.OK(t, ipctest.Intact(s, ipctest.Sized))
			s.Release()
		}
		testkit.Equal(t, "publishers", sub.Stats().Publishers, 0)
		testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 0)
		f.expectInUse(pub, 0)
	}
	testkit.OK(t, session.Close())
	f.expectEntries(0)
}
