package tests

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// logLines passes on each line of a log, for tests that check the lines one at a time.
type logLines chan string

// expectNext checks a line that must have been written already.
func (l logLines) expectNext(t *testing.T, words ...string) {
	t.Helper()
	select {
	case line := <-l:
		testkit.Mentions(t, errors.New(line), words...)
	default:
		t.Fatalf("nothing has been logged; want %q", words)
	}
}

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// openLogged returns a new session, and the lines of its log.
func (f *fixture) openLogged() (*ipc.Session, logLines) {
	log := make(logLines, 64)
	return f.OpenWith(ipc.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}), log
}

func TestGroupWithNoMemberLeftDrops(t *testing.T) {
	f := newFixture(t)
	drops := make(chan ipc.Drop, 2)
	pub := f.Publisher("k", ipc.PublisherConfig{OnDrop: func(d ipc.Drop) { drops <- d }})
	member := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.Put(pub, "a", 1, ipc.WithAttachment([]byte("x")))
	testkit.OK(t, member.Close())
	d := <-drops
	testkit.Equal(t, "drop", fmt.Sprintln(d.Group, d.Key, d.Sequence, string(d.Attachment), d.Cause), "workers k 1 x no member is left\n")
	f.Put(pub, "b", 0)
	testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 2, Dropped: 1})
}

func TestPoisonIsDroppedAfterThreeDeaths(t *testing.T) {
	f := newFixture(t)
	session, log := f.openLogged()
	pub := f.PublisherIn(session, "k", ipc.PublisherConfig{RequireGroup: workers})
	first := f.remoteMember("fifo", 8)
	f.putEach(pub, "poison", "innocent")
	first.holdText("poison")
	first.Kill()
	for range 2 {
		pub.Stats() // the death is seen before the next member is
		next := f.remoteMember("fifo", 8)
		next.holdText("poison!")
		next.Kill()
	}
	if line := <-log; !strings.Contains(line, `group=workers samples=1 sequence=1 cause="members died holding them"`) {
		t.Errorf("the log says %s", line)
	}
	// The next job has the same buffer, and none of its deaths.
	fourth := f.remoteMember("fifo", 8)
	fourth.receive("innocent!", 0)
	f.putEach(pub, "next")
	fourth.holdText("next")
	fourth.Kill()
	f.remoteMember("fifo", 8).receive("next!", 0)
	testkit.OK(t, pub.Flush(f.Ctx))
	testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 3, Subscribers: 1, Redelivered: 6, Dropped: 1})
}

func TestForfeitsCountTowardMaxDeathsAndDeclinesDoNot(t *testing.T) {
	f := newFixture(t)
	session, log := f.openLogged()
	member := f.Subscriber("k", defaultMember)
	pub := f.PublisherIn(session, "k", ipc.PublisherConfig{MaxDeaths: 2})
	f.putEach(pub, "a")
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
	log.expectNext(t, "members forfeited them")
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
			member := f.Subscriber("k", memberOf(c.queue))
			pub := f.Publisher("k", c.pool)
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
	first := f.Publisher("k", ipc.PublisherConfig{})
	second := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(first, "a", "b")
	f.putEach(second, "c", "d")
	f.receive(member, "c", "d")
	testkit.OK(t, first.Flush(f.Ctx))
	testkit.Equal(t, "dropped", fmt.Sprint(first.Stats().Dropped, second.Stats().Dropped), "2 0")
}

func TestClosingAPublisherCountsItsOrphans(t *testing.T) {
	f := newFixture(t)
	drops := make(chan ipc.Drop, 1)
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: workers, OnDrop: func(d ipc.Drop) { drops <- d }})
	member := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.putEach(pub, "a")
	testkit.OK(t, member.Close())
	pub.Stats()
	flush := testkit.Blocked(f.Ctx, t, pub.Flush)
	testkit.OK(t, pub.Close())
	testkit.Is(t, flush.Wait(), ipc.ErrClosed)
	testkit.Equal(t, "cause", (<-drops).Cause, ipc.DropClosed)
}

func TestAMemberThatDiedJustBeforeCloseIsCounted(t *testing.T) {
	f := newFixture(t)
	child := f.remoteMember("fifo", 8)
	pub := f.Publisher("k", ipc.PublisherConfig{OnDrop: func(ipc.Drop) {}})
	f.putEach(pub, "a", "b")
	child.holdText("a")
	child.Kill()
	testkit.OK(t, pub.Close())
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 2)
}

func TestAMemberSaysWhatNoPublisherCanTakeBack(t *testing.T) {
	f := newFixture(t)
	session, log := f.openLogged()
	own, ownLog := f.openLogged()
	member := f.SubscriberIn(session, "k", defaultMember)
	pub := f.PublisherIn(own, "k", ipc.PublisherConfig{})
	f.putEach(pub, "a", "b", "c", "d")
	f.receive(member, "a")
	testkit.OK(t, pub.End())
	ownLog.expectNext(t, "unfinished", "jobs=3")

	f.Take(member).Forfeit()
	log.expectNext(t, "jobs are lost", "group=workers jobs=1")
	testkit.OK(t, session.Close())
	log.expectNext(t, "lost unless this member still receives them", "jobs=2")
	testkit.OK(t, member.Close())
	log.expectNext(t, "jobs are lost", "jobs=2")
	testkit.Equal(t, "stranded", member.Stats().Stranded, 3)
}

// One of the two must count the job, however their closing interleaves.
func TestAMemberAndItsPublisherCloseAtOnce(t *testing.T) {
	f := newFixture(t)
	ours, theirs := f.Open(), f.Open()
	for round := range 200 {
		member := f.SubscriberIn(ours, "k", defaultMember)
		pub := f.PublisherIn(theirs, "k", ipc.PublisherConfig{})
		f.putEach(pub, "a")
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
				pub = f.PublisherIn(session, "k", ipc.PublisherConfig{RequireGroup: workers, OnDrop: func(ipc.Drop) {
					time.Sleep(time.Millisecond)
					if reentrant {
						testkit.Check(errors.Join(pub.Close(), session.Close()))
					}
					told++
				}})
				member := f.Subscriber("k", defaultMember)
				f.putEach(pub, "a", "b", "c", "d")
				testkit.OK(t, member.Close())
				testkit.OK(t, closeIt(session, pub))
				testkit.Equal(t, "drops reported", told, 4)
			})
		}
	}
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
		calls++
		told += 1 + d.More
	}})
	for range jobs {
		f.putEach(pub, "job")
	}
	close(proceed)
	testkit.OK(t, pub.Close())
	testkit.Equal(t, "drops told", told, jobs-1)
	testkit.Equal(t, "whether the backlog was bounded", calls < jobs/2, true)
}

// Whatever members do with them, and in whatever order, each job ends up done once or dropped once.
func TestEveryJobIsDoneOrDropped(t *testing.T) {
	for _, queue := range []ipc.Queue{{}, ipc.FIFO(0), ipc.Ring(3)} {
		f := newFixture(t)
		const jobs = 1500
		var outcomes [jobs + 1]atomic.Int32
		pub := f.Publisher("k/*", ipc.PublisherConfig{
			RequireGroup: workers,
			History:      1,
			Slots:        16,
			SlotBytes:    64,
			OnDrop:       func(d ipc.Drop) { outcomes[d.Sequence].Add(1) },
		})
		ctx, finish := context.WithCancel(f.Ctx)
		var working sync.WaitGroup
		for worker, keys := range []string{"k/0", "k/*", "k/1"} {
			member := f.Subscriber(keys, memberOf(queue))
			working.Go(func() {
				var kept ipc.Sample
				defer func() { kept.Release() }()
				for round := worker; ; round++ {
					job, err := member.Recv(ctx)
					if err != nil {
						return
					}
					kept.Release()
					kept = job.Retain()
					switch round % 5 {
					case 0, 1:
						job.Forfeit()
					case 2:
						job.Decline()
					default:
						outcomes[job.Sequence()].Add(1)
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
			testkit.Equal(t, fmt.Sprint("outcomes of job ", sequence, " with ", queue), outcomes[sequence].Load(), 1)
		}
	}
}
