package tests

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

var defaultMember = ipc.SubscriberConfig{Group: crew}

// logged returns a session, and the lines of its log.
func (f *fixture) logged() (*ipc.Session, logLines) {
	log := make(logLines, 64)
	return f.OpenWith(ipc.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}), log
}

// expectLogged checks a line that must have been written already.
func (l logLines) expectLogged(t *testing.T, words ...string) {
	t.Helper()
	select {
	case line := <-l:
		testkit.Mentions(t, errors.New(line), words...)
	default:
		t.Fatalf("nothing has been logged; want %q", words)
	}
}

func TestADefaultGroupDoesEveryJob(t *testing.T) {
	f := newFixture(t)
	const jobs = 1000
	members := []*ipc.Subscriber{f.Subscriber("k", defaultMember), f.Subscriber("k", defaultMember)}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for range 8 {
		f.jobs(pub, "queued")
	}
	testkit.Is(t, testkit.ErrOf(tryPut(pub, "one too many")), ipc.ErrFull)

	var done atomic.Int64
	for _, m := range members {
		go func() {
			for _, err := range m.Samples(f.Ctx) {
				if err == nil {
					done.Add(1)
				}
			}
		}()
	}
	for range jobs - 8 {
		f.jobs(pub, "job")
	}
	testkit.OK(t, pub.Flush(f.Ctx))
	testkit.Equal(t, "jobs done", done.Load(), jobs)
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 0)
}

func TestWhatAMemberHasNoRoomForIsDropped(t *testing.T) {
	for name, c := range map[string]struct {
		queue ipc.Queue
		pool  ipc.PublisherConfig
		lost  string
	}{
		"a full Ring":       {ipc.Ring(2), ipc.PublisherConfig{}, "[1 2 3]"},
		"an exhausted pool": {ipc.Ring(64), ipc.PublisherConfig{Slots: 2, SlotBytes: 64}, "[1 2 3]"},
		"a bounded wait":    {ipc.FIFO(2).BlockAtMost(0), ipc.PublisherConfig{}, "[3 4 5]"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			var lost []uint64
			c.pool.OnDrop = func(d ipc.Drop) {
				if d.Cause == ipc.DropOverflow {
					lost = append(lost, d.Sequence)
				}
			}
			member, pub := f.Subscriber("k", memberOf(c.queue)), f.Publisher("k", c.pool)
			for range 5 {
				testkit.Must(pub.Put(f.Ctx, nil))
			}
			testkit.Equal(t, "dropped", pub.Stats().Dropped, 3)
			testkit.Equal(t, "missed", member.Stats().Missed, 3)
			testkit.OK(t, pub.Close())
			testkit.Equal(t, "the drops", fmt.Sprint(lost), c.lost)
		})
	}
}

func TestWhatARingTrimsAcrossPublishersIsDropped(t *testing.T) {
	f := newFixture(t)
	member := f.Subscriber("k", memberOf(ipc.Ring(2)))
	first, second := f.Publisher("k", ipc.PublisherConfig{}), f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(first, "a", "b")
	f.jobs(second, "c", "d")
	f.work(member, "c", "d")
	testkit.OK(t, first.Flush(f.Ctx))
	testkit.Equal(t, "dropped", fmt.Sprint(first.Stats().Dropped, second.Stats().Dropped), "2 0")
}

func TestOnlyAFinishedBodyOrAReleaseAcknowledges(t *testing.T) {
	for name, c := range map[string]struct {
		body func(ipc.Sample) (goOn bool)
		done bool
	}{
		"break":              {func(ipc.Sample) bool { return false }, false},
		"panic":              {func(ipc.Sample) bool { panic("a bug") }, false},
		"Goexit":             {func(ipc.Sample) bool { runtime.Goexit(); return true }, false},
		"Release, and break": {func(s ipc.Sample) bool { s.Release(); return false }, true},
		"Acknowledge, panic": {func(s ipc.Sample) bool { s.Acknowledge(); panic("later") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			member, pub := f.Subscriber("k", defaultMember), f.Publisher("k", ipc.PublisherConfig{})
			f.jobs(pub, "a")
			var working sync.WaitGroup
			working.Go(func() {
				defer func() { _ = recover() }()
				for job := range member.Samples(f.Ctx) {
					if !c.body(job) {
						break
					}
				}
			})
			working.Wait()
			if !c.done {
				f.work(member, "a!") // with no call on the publisher
			}
			testkit.OK(t, pub.Flush(f.Ctx))
			f.ExpectEmpty(member)
			testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
		})
	}
}

var panickyMember = testkit.Role("panicky member", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", defaultMember))
	p.Send("joined")
	for range sub.Samples(context.Background()) {
		panic("a bug")
	}
	return nil
})

func TestAWorkerThatPanicsHasNotDoneItsJob(t *testing.T) {
	f := newFixture(t)
	pub, child := f.Publisher("k", ipc.PublisherConfig{RequireGroup: crew}), f.Start(panickyMember)
	child.Expect("joined")
	f.jobs(pub, "a")
	child.Wait()
	f.work(f.Subscriber("k", defaultMember), "a!")
}

func TestForfeitsCountTowardMaxDeathsAndDeclinesDoNot(t *testing.T) {
	f := newFixture(t)
	session, log := f.logged()
	member, pub := f.Subscriber("k", defaultMember), f.PublisherIn(session, "k", ipc.PublisherConfig{MaxDeaths: 2})
	f.jobs(pub, "a")
	for range 5 {
		testkit.Must(member.Recv(f.Ctx)).Decline()
	}
	for range 2 {
		testkit.Must(member.Recv(f.Ctx)).Forfeit()
	}
	testkit.OK(t, pub.Flush(f.Ctx))
	f.ExpectEmpty(member)
	testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 1, Subscribers: 1, Redelivered: 6, Dropped: 1})
	testkit.OK(t, pub.Close())
	log.expectLogged(t, "members forfeited them")
}

func TestAConcludedJobKeepsItsBytesWhileItIsHeld(t *testing.T) {
	f := newFixture(t)
	member, pub := f.Subscriber("k", defaultMember), f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	f.jobs(pub, "a")
	first := f.Take(member)
	first.Retain().Forfeit()
	second := testkit.Must(member.Recv(f.Ctx)) // the same buffer, on the same link
	second.Acknowledge()
	testkit.OK(t, pub.Flush(f.Ctx))
	for _, held := range []ipc.Sample{first, second} {
		testkit.Is(t, testkit.ErrOf(pub.TryLoan(1)), ipc.ErrExhausted)
		testkit.Equal(t, "payload", string(held.Payload()), "a")
		held.Release()
	}
	f.jobs(pub, "b")
	f.work(member, "b")
}

func TestForfeitOutsideAGroupIsRelease(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.Subscriber("k", ipctest.FIFO(4)), f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(pub, "a")
	f.Take(sub).Forfeit()
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
	f.ExpectEmpty(sub)
}

// Whatever members do with them, and in whatever order, each job ends up done once or dropped once.
func TestEveryJobIsDoneOrDropped(t *testing.T) {
	for _, queue := range []ipc.Queue{{}, ipc.FIFO(0), ipc.Ring(3)} {
		f := newFixture(t)
		const jobs = 1500
		var fates [jobs + 1]atomic.Int32
		pub := f.Publisher("k/*", ipc.PublisherConfig{RequireGroup: crew, History: 1, Slots: 16, SlotBytes: 64,
			OnDrop: func(d ipc.Drop) { fates[d.Sequence].Add(1) }})
		ctx, finish := context.WithCancel(f.Ctx)
		var working sync.WaitGroup
		for worker, keys := range []string{"k/0", "k/*", "k/1"} {
			member := f.Subscriber(keys, memberOf(queue))
			working.Go(func() {
				var kept ipc.Sample
				defer func() { kept.Release() }()
				for turn := worker; ; turn++ {
					job, err := member.Recv(ctx)
					if err != nil {
						return
					}
					kept.Release()
					switch kept = job.Retain(); turn % 5 {
					case 0, 1:
						job.Forfeit()
					case 2:
						job.Decline()
					default:
						fates[job.Sequence()].Add(1)
						job.Acknowledge()
						job.Release()
					}
				}
			})
		}
		for i := range jobs {
			f.Put(pub, "job", 1, ipc.WithKey(fmt.Sprint("k/", i%2)))
		}
		testkit.OK(t, pub.Flush(f.Ctx))
		finish()
		working.Wait()
		testkit.OK(t, pub.Close())
		for sequence := 1; sequence <= jobs; sequence++ {
			testkit.Equal(t, fmt.Sprint("fates of job ", sequence, " with ", queue), fates[sequence].Load(), 1)
		}
	}
}

func TestAMemberSaysWhatNoPublisherCanTakeBack(t *testing.T) {
	f := newFixture(t)
	session, log := f.logged()
	own, ownLog := f.logged()
	member, pub := f.SubscriberIn(session, "k", defaultMember), f.PublisherIn(own, "k", ipc.PublisherConfig{})
	f.jobs(pub, "a", "b", "c", "d")
	f.work(member, "a")
	testkit.OK(t, pub.End())
	ownLog.expectLogged(t, "unfinished", "jobs=3")

	f.Take(member).Forfeit()
	log.expectLogged(t, "jobs are lost", "group=crew jobs=1")
	testkit.OK(t, session.Close())
	log.expectLogged(t, "lost unless this member still receives them", "jobs=2")
	testkit.OK(t, member.Close())
	log.expectLogged(t, "jobs are lost", "jobs=2")
	testkit.Equal(t, "stranded", member.Stats().Stranded, 3)
}

// One of the two must count the job, however their closing interleaves.
func TestAMemberAndItsPublisherCloseAtOnce(t *testing.T) {
	f := newFixture(t)
	quiet := ipc.Config{Logger: slog.New(slog.DiscardHandler)}
	ours, theirs := f.OpenWith(quiet), f.OpenWith(quiet)
	for round := range 200 {
		member, pub := f.SubscriberIn(ours, "k", defaultMember), f.PublisherIn(theirs, "k", ipc.PublisherConfig{})
		f.jobs(pub, "a")
		var closing sync.WaitGroup
		closing.Go(func() { testkit.Check(pub.Close()) })
		closing.Go(func() {
			if round%2 == 0 {
				testkit.Must(member.TryRecv()).Forfeit()
			}
			testkit.Check(member.Close())
		})
		closing.Wait()
		if pub.Stats().Dropped+member.Stats().Stranded == 0 {
			t.Fatalf("in round %d nobody counted the job", round)
		}
	}
}

func TestAMemberThatDiedJustBeforeCloseIsCounted(t *testing.T) {
	f := newFixture(t)
	child, pub := f.member(), f.Publisher("k", ipc.PublisherConfig{OnDrop: func(ipc.Drop) {}})
	f.jobs(pub, "a", "b")
	converse(child, "hold", "a")
	child.Kill()
	testkit.OK(t, pub.Close())
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 2)
}

func TestFlushWaitsForNoPlainRing(t *testing.T) {
	f := newFixture(t)
	monitor, logger := f.Subscriber("**", ipc.SubscriberConfig{}), f.Subscriber("**", ipctest.FIFO(8))
	member, pub := f.Subscriber("k", memberOf(ipc.Ring(8))), f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "a", 3)
	f.Put(pub, "b", 3)
	f.Take(monitor)
	testkit.Mentions(t, pub.FlushGroups(testkit.Cancelled()), "2 samples", `group "crew"`)
	f.work(member, "a", "b")
	testkit.OK(t, pub.FlushGroups(testkit.Cancelled()))
	testkit.Is(t, pub.Flush(testkit.Cancelled()), context.Canceled)
	f.work(logger, "a", "b")
	testkit.OK(t, pub.Flush(testkit.Cancelled()))
}

func TestCloseReturnsAfterEveryOnDrop(t *testing.T) {
	for name, closeIt := range map[string]func(*ipc.Session, *ipc.Publisher) error{
		"Close":         func(_ *ipc.Session, p *ipc.Publisher) error { return p.Close() },
		"End":           func(_ *ipc.Session, p *ipc.Publisher) error { return p.End() },
		"Session.Close": func(s *ipc.Session, _ *ipc.Publisher) error { return s.Close() },
	} {
		for _, reentrant := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", reentrant), func(t *testing.T) {
				f := newFixture(t)
				var (
					session = f.Open()
					pub     *ipc.Publisher
					told    int
				)
				pub = f.PublisherIn(session, "k", ipc.PublisherConfig{RequireGroup: crew, OnDrop: func(ipc.Drop) {
					if time.Sleep(time.Millisecond); reentrant {
						testkit.Check(errors.Join(pub.Close(), session.Close()))
					}
					told++
				}})
				member := f.Subscriber("k", defaultMember)
				f.jobs(pub, "a", "b", "c", "d")
				testkit.OK(t, member.Close())
				testkit.OK(t, closeIt(session, pub))
				testkit.Equal(t, "drops reported", told, 4)
			})
		}
	}
}

func TestARestartedGroupGetsOnlyWhatItHasNeverHad(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{History: 3})
	f.Put(pub, "replayed", 0)
	first := f.Subscriber("k", defaultMember)
	f.work(first, "replayed")
	f.jobs(pub, "live")
	f.work(first, "live")
	testkit.OK(t, first.Close())
	testkit.Eventually(t, func() bool { // until the publisher has forgotten the group
		pub.Stats()
		return len(testkit.Must(ipc.Inspect(f.Ctx, ipc.InspectConfig{Dir: f.Dir, Timeout: testkit.Timeout})).Publishers[0].Groups) == 0
	})
	f.Put(pub, "meanwhile", 0)

	second := f.Subscriber("k", defaultMember)
	f.work(second, "meanwhile")
	f.ExpectEmpty(second)
	f.work(f.Subscriber("k", ipc.SubscriberConfig{Group: "other"}), "replayed", "live", "meanwhile")
}

func TestHistoryAtAnAddWaitsForAMembersShortQueue(t *testing.T) {
	f := newFixture(t)
	member, pub := f.Subscriber("k/a", defaultMember), f.Publisher("k/*", ipc.PublisherConfig{History: 10})
	texts := strings.Fields("0 1 2 3 4 5 6 7 8 9")
	for _, text := range texts {
		f.Put(pub, text, 0, ipc.WithKey("k/b"))
	}
	testkit.OK(t, member.Add("k/b"))
	f.work(member, texts...)
}

func TestOnlyTheCountGroupCounts(t *testing.T) {
	f := newFixture(t)
	watcher, pub := f.Subscriber("k", ipctest.FIFO(8)), f.Publisher("k", ipc.PublisherConfig{CountGroup: crew})
	f.Subscriber("k", ipc.SubscriberConfig{Group: "other"})
	testkit.Equal(t, "whether it has subscribers", pub.HasSubscribers(), false)
	f.Put(pub, "a", 0)
	member := f.Subscriber("k", memberOf(ipc.FIFO(1)))
	testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 1)
	f.Put(pub, "b", 1)
	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
		if reached, err := pub.Put(ctx, []byte("c")); reached != 0 || err != nil {
			return fmt.Errorf("reached %d: %w", reached, err)
		}
		return nil
	})
	testkit.OK(t, member.Close())
	testkit.OK(t, waiting.Wait())
	f.work(watcher, "a", "b", "c")
}

func TestAnOfferThatWasWithdrawnComesAsHistory(t *testing.T) {
	f := newFixture(t)
	member, pub := f.Subscriber("k", memberOf(ipc.FIFO(0))), f.Publisher("k", ipc.PublisherConfig{History: 1})
	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return testkit.ErrOf(pub.Put(ctx, []byte("a"))) })
	testkit.OK(t, member.Close())
	testkit.OK(t, waiting.Wait())
	f.work(f.Subscriber("k", memberOf(ipc.FIFO(0))), "a")
}

func TestAForfeitedJobGoesAheadOfLaterOnes(t *testing.T) {
	f := newFixture(t)
	member, pub := f.Subscriber("k", defaultMember), f.Publisher("k", ipc.PublisherConfig{})
	for range 200 {
		f.jobs(pub, "a")
		f.Take(member).Forfeit()
		f.jobs(pub, "b")
		f.work(member, "a!", "b")
	}
}

func TestAcknowledgedJobsMakeNoBusyMemberLookIdle(t *testing.T) {
	f := newFixture(t)
	busy, pub := f.Subscriber("k", defaultMember), f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(pub, "done", "under way")
	idle := f.Subscriber("k", defaultMember)
	f.jobs(pub, "first")
	f.work(idle, "first")
	done := f.Take(busy)
	done.Acknowledge()
	done.Release()
	f.jobs(pub, "next")
	f.Expect(idle, "next")
}

func TestASlowOnDropIsToldOfTheRestInOneCount(t *testing.T) {
	f := newFixture(t)
	const jobs = 20000
	var (
		proceed     = make(chan struct{})
		calls, told uint64
	)
	f.Subscriber("k", memberOf(ipc.Ring(1)))
	pub := f.Publisher("k", ipc.PublisherConfig{OnDrop: func(d ipc.Drop) {
		<-proceed
		calls, told = calls+1, told+1+d.More
	}})
	for range jobs {
		f.jobs(pub, "job")
	}
	close(proceed)
	testkit.OK(t, pub.Close())
	testkit.Equal(t, "drops told", told, jobs-1)
	testkit.Equal(t, "whether the backlog was bounded", calls < jobs/2, true)
}

func TestAMemberThatForfeitsEverythingSpoilsNothing(t *testing.T) {
	const jobs = 3000
	f := newFixture(t)
	broken, slow := f.Subscriber("k", defaultMember), f.Subscriber("k", defaultMember)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	published := 0
	publishWhatFits := func() {
		for published < jobs && testkit.ErrOf(tryPut(pub, "job")) == nil {
			published++
			if job, err := broken.TryRecv(); err == nil {
				job.Forfeit()
			}
		}
	}
	publishWhatFits()
	testkit.Equal(t, "the publisher was held up", published < jobs, true)
	for range jobs {
		testkit.Must(slow.Recv(f.Ctx)).Release()
		publishWhatFits()
		if job, err := broken.TryRecv(); err == nil {
			job.Forfeit()
		}
	}
	testkit.OK(t, pub.Flush(f.Ctx))
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 0)
}

func TestAForfeitedJobComesBackOnceTheOthersHaveGone(t *testing.T) {
	f := newFixture(t)
	other, pub := f.Subscriber("k", memberOf(ipc.FIFO(1))), f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(pub, "unread")
	member := f.Subscriber("k", defaultMember)
	f.jobs(pub, "forfeited")
	f.Take(member).Forfeit()
	f.jobs(pub, "later")
	f.work(member, "later")
	testkit.OK(t, other.Close())
	got := map[string]bool{}
	for range 2 {
		job := testkit.Must(member.Recv(f.Ctx))
		got[string(job.Payload())] = true
		job.Release()
	}
	testkit.Equal(t, "both", got["unread"] && got["forfeited"], true)
}
