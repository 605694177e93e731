package tests

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

const crew = "crew"

func memberOf(queue ipc.Queue) ipc.SubscriberConfig {
	return ipc.SubscriberConfig{Queue: queue, Group: crew}
}

// members declares n members, each in a session of its own.
func (f *fixture) members(keyExpr string, queue ipc.Queue, n int) (members []*ipc.Subscriber) {
	for range n {
		members = append(members, f.Subscriber(keyExpr, memberOf(queue)))
	}
	return members
}

// jobs publishes samples that must each reach one recipient.
func (f *fixture) jobs(pub *ipc.Publisher, texts ...string) {
	f.T.Helper()
	for _, text := range texts {
		f.Put(pub, text, 1)
	}
}

// work receives and releases samples with these payloads. A redelivered one is
// written with a final "!".
func (f *fixture) work(sub *ipc.Subscriber, texts ...string) {
	f.T.Helper()
	for _, text := range texts {
		sample, err := sub.Recv(f.Ctx)
		testkit.OK(f.T, err)
		testkit.Equal(f.T, "job", describeJob(sample), text)
		sample.Release()
	}
}

func describeJob(s ipc.Sample) string {
	if s.Redelivered() {
		return string(s.Payload()) + "!"
	}
	return string(s.Payload())
}

func waitingAt(members []*ipc.Subscriber) string {
	var counts []int
	for _, m := range members {
		counts = append(counts, m.Stats().Waiting)
	}
	return fmt.Sprint(counts)
}

func tryPut(pub *ipc.Publisher, text string, opts ...ipc.Option) (int, error) {
	return pub.Put(testkit.Cancelled(), []byte(text), opts...)
}

func TestGroupCountsAsOneRecipient(t *testing.T) {
	f := newFixture(t)
	members := f.members("k", ipc.FIFO(8), 3)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	other := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(8), Group: "other"})
	watcher := f.Subscriber("k", ipctest.FIFO(8))
	texts := []string{"a", "b", "c", "d", "e", "f"}
	for _, text := range texts {
		f.Put(pub, text, 3)
	}
	testkit.Equal(t, "waiting", waitingAt(members), "[2 2 2]")
	f.work(other, texts...)
	f.work(watcher, texts...)
}

func TestIdleMembersTakeTurns(t *testing.T) {
	f := newFixture(t)
	members, pub := f.members("k", ipc.FIFO(8), 3), f.Publisher("k", ipc.PublisherConfig{})
	for range 99 {
		f.jobs(pub, "a")
		for _, m := range members {
			if sample, err := m.TryRecv(); err == nil {
				sample.Release()
			}
		}
	}
	for _, m := range members {
		testkit.Equal(t, "received", m.Stats().Received, 33)
	}
}

func TestGroupPrefersLeastOutstanding(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	busy := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.jobs(pub, "held", "queued")
	f.Take(busy)
	quick := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	for range 100 {
		f.jobs(pub, "a", "b")
		f.Expect(quick, "a", "b")
	}
	f.jobs(pub, "a", "b", "c", "d")
	testkit.Equal(t, "waiting", waitingAt([]*ipc.Subscriber{busy, quick}), "[2 3]")
}

func TestGroupIsFullOnlyWhenEveryMemberIs(t *testing.T) {
	f := newFixture(t)
	small, large := f.Subscriber("k", memberOf(ipc.FIFO(1))), f.Subscriber("k", memberOf(ipc.FIFO(3)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(pub, "a", "b", "c", "d")
	reached, err := tryPut(pub, "refused")
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Mentions(t, err, `group "crew"`)
	testkit.Equal(t, "reached", reached, 0)

	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return testkit.ErrOf(pub.Put(ctx, []byte("e"))) })
	f.Take(large) // which leaves it the more loaded
	testkit.OK(t, waiting.Wait())
	testkit.Equal(t, "waiting", waitingAt([]*ipc.Subscriber{small, large}), "[1 3]")
}

func TestGroupSpreadsBatches(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	members := f.members("k", ipc.FIFO(64), 1)
	f.jobs(pub, "a", "b", "c", "d")
	members = append(members, f.members("k", ipc.FIFO(64), 3)...)
	watcher := f.Subscriber("k", ipctest.FIFO(64))
	loans := make([]ipc.Loan, 36)
	testkit.Equal(t, "loans", testkit.Must(pub.LoanBatch(f.Ctx, 1, loans)), len(loans))
	for _, l := range loans {
		l.Bytes()[0] = 'x'
	}
	testkit.Equal(t, "published", testkit.Must(pub.PublishBatch(f.Ctx, loans)), len(loans))
	testkit.Equal(t, "waiting", waitingAt(append(members, watcher)), "[10 10 10 10 36]")

	f.Take(members[1]).Release() // so that it leaves part of a row
	for _, m := range members[1:] {
		testkit.OK(t, m.Close())
	}
	f.work(members[0], "a", "b", "c", "d", "x", "x", "x", "x", "x", "x")
	f.work(members[0], strings.Fields(strings.Repeat("x! ", 29))...)
	f.ExpectEmpty(members[0])
}

func TestRingGroupLosesOnlyWhenAllAreFull(t *testing.T) {
	f := newFixture(t)
	members := []*ipc.Subscriber{f.Subscriber("k", memberOf(ipc.Ring(1))), f.Subscriber("k", memberOf(ipc.Ring(3)))}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	missed := func() uint64 { return members[0].Stats().Missed + members[1].Stats().Missed }
	f.jobs(pub, "a", "b", "c", "d")
	testkit.Equal(t, "missed", missed(), 0)
	f.jobs(pub, "e", "f")
	testkit.Equal(t, "missed", missed(), 2)
	testkit.Equal(t, "waiting", waitingAt(members), "[1 3]")

	for range 3 {
		f.Take(members[1]).Release()
	}
	testkit.OK(t, members[0].Close())
	f.work(members[1], "f!")
}

func TestBoundedGroupCountsOneMiss(t *testing.T) {
	f := newFixture(t)
	members := f.members("k", ipc.FIFO(1).BlockAtMost(time.Millisecond), 2)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.jobs(pub, "a", "b")
	f.Put(pub, "c", 0)
	testkit.Equal(t, "missed", members[0].Stats().Missed+members[1].Stats().Missed, 1)
}

func TestRendezvousGroupMovesAnOffer(t *testing.T) {
	f := newFixture(t)
	first := f.Subscriber("k", memberOf(ipc.FIFO(0)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error {
		if reached, err := pub.Put(ctx, []byte("a")); reached != 1 {
			return fmt.Errorf("reached %d: %w", reached, err)
		}
		return nil
	})
	second := f.Subscriber("k", memberOf(ipc.FIFO(0)))
	testkit.OK(t, first.Close())
	f.work(second, "a")
	testkit.OK(t, waiting.Wait())
}

func TestWaitingPublishLeavesOutAGroupThatEmpties(t *testing.T) {
	f := newFixture(t)
	member, pub := f.Subscriber("k", memberOf(ipc.FIFO(0))), f.Publisher("k", ipc.PublisherConfig{})
	reached := -1
	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) (err error) {
		reached, err = pub.Put(ctx, nil)
		return err
	})
	testkit.OK(t, member.Close())
	testkit.OK(t, waiting.Wait())
	testkit.Equal(t, "reached", reached, 0)
}

func TestClosedMemberPassesOnOnlyTheUnread(t *testing.T) {
	for name, drained := range map[string]bool{"closed": false, "drained first": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			leaver := f.Subscriber("k", memberOf(ipc.FIFO(8)))
			pub := f.Publisher("k", ipc.PublisherConfig{Exclusive: true})
			f.jobs(pub, "done", "held", "a", "b", "c")
			f.Expect(leaver, "done")
			held := f.Take(leaver)
			heir := f.Subscriber("k", memberOf(ipc.FIFO(1)))
			if drained {
				testkit.OK(t, leaver.Drain())
			}
			testkit.OK(t, leaver.Close())
			f.work(heir, "a!", "b!", "c!") // with no call on the publisher
			held.Release()
			testkit.OK(t, pub.Flush(f.Ctx))
			f.ExpectEmpty(heir)
			testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 5, Subscribers: 1, Redelivered: 3})
		})
	}
}

func TestRedeliveryKeepsASamplesFacts(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	leaver := f.Subscriber("jobs/*", ipc.SubscriberConfig{Queue: ipc.FIFO(8), Group: crew, Timestamps: true})
	before := time.Now()
	testkit.Must(session.Put(f.Ctx, "jobs/low", []byte("a"), ipc.WithAttachment(make([]byte, 8<<10)))) // too large to be mirrored
	testkit.Must(session.Put(f.Ctx, "jobs/high", []byte("b"), ipc.WithPriority(2), ipc.WithEncoding("e"), ipc.WithAttachment([]byte("x"))))
	after := time.Now()
	low := f.Subscriber("jobs/low", memberOf(ipc.FIFO(8)))
	high := f.Subscriber("jobs/high", ipc.SubscriberConfig{Queue: ipc.FIFO(8), Group: crew, Timestamps: true})
	testkit.OK(t, leaver.Close())

	f.work(low, "a!")
	s := testkit.Must(high.Recv(f.Ctx))
	defer s.Release()
	testkit.Equal(t, "facts", fmt.Sprintln(describeJob(s), s.Key(), s.Sequence(), s.Priority(), s.Encoding(), string(s.Attachment())), "b! jobs/high 2 2 e x\n")
	if s.Time().Before(before) || s.Time().After(after) {
		t.Errorf("its time is %v, and it was published between %v and %v", s.Time(), before, after)
	}
}

func TestWildcardGroupIsFullKeyByKey(t *testing.T) {
	f := newFixture(t)
	a, b := f.Subscriber("k/a", memberOf(ipc.FIFO(1))), f.Subscriber("k/b", memberOf(ipc.FIFO(1)))
	pub := f.Publisher("k/*", ipc.PublisherConfig{})
	f.Put(pub, "1", 1, ipc.WithKey("k/a"))
	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return testkit.ErrOf(pub.Put(ctx, []byte("2"), ipc.WithKey("k/a"))) })
	f.Put(pub, "3", 1, ipc.WithKey("k/b"))
	f.Put(pub, "4", 0, ipc.WithKey("k/c"))
	f.work(b, "3")
	f.work(a, "1", "2")
	testkit.OK(t, waiting.Wait())
}

func TestGroupGetsHistoryOnce(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{History: 2})
	f.Put(pub, "a", 0)
	f.Put(pub, "b", 0)
	first := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.work(first, "a")
	second := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	testkit.OK(t, first.Close())
	f.work(second, "b!")
	f.ExpectEmpty(second)
}

func TestGroupWithNoMemberLeftDrops(t *testing.T) {
	f := newFixture(t)
	drops := make(chan ipc.Drop, 2)
	pub := f.Publisher("k", ipc.PublisherConfig{OnDrop: func(d ipc.Drop) { drops <- d }})
	member := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.Put(pub, "a", 1, ipc.WithAttachment([]byte("x")))
	testkit.OK(t, member.Close())
	d := <-drops
	testkit.Equal(t, "drop", fmt.Sprintln(d.Group, d.Key, d.Sequence, string(d.Attachment), d.Cause), "crew k 1 x no member is left\n")
	f.Put(pub, "b", 0)
	testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 2, Dropped: 1})
}

func TestRequiredGroupWaitsForAMember(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: crew, History: 4})
	reached, err := tryPut(pub, "refused")
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Mentions(t, err, `"crew" has no member`)
	testkit.Equal(t, "reached", reached, 0)

	first := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.jobs(pub, "a", "b", "c")
	f.Expect(first, "a")
	testkit.OK(t, first.Close())
	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return testkit.ErrOf(pub.Put(ctx, []byte("d"))) })
	seen := testkit.Must(ipc.Inspect(f.Ctx, ipc.InspectConfig{Dir: f.Dir, Timeout: testkit.Timeout})).Publishers[0]
	testkit.Equal(t, "as inspected", fmt.Sprintf("%s %+v", seen.RequireGroup, seen.Groups),
		"crew [{Name:crew Members:0 Blocked:1 Orphaned:2 OrphanedBytes:128 Redelivered:0 Dropped:0}]")

	second := f.Subscriber("k", memberOf(ipc.FIFO(1)))
	f.work(second, "b!", "c!", "d")
	testkit.OK(t, waiting.Wait())
	testkit.OK(t, second.Close())

	f.Subscriber("k", ipctest.FIFO(8))
	_, err = tryPut(pub, "partial")
	testkit.Is(t, err, ipc.ErrPartial)
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 1)
}

func TestClosingAPublisherCountsItsOrphans(t *testing.T) {
	f := newFixture(t)
	drops := make(chan ipc.Drop, 1)
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: crew, OnDrop: func(d ipc.Drop) { drops <- d }})
	member := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.jobs(pub, "a")
	testkit.OK(t, member.Close())
	pub.Stats()
	flush := testkit.Blocked(f.Ctx, t, pub.Flush)
	testkit.OK(t, pub.Close())
	testkit.Is(t, flush.Wait(), ipc.ErrClosed)
	testkit.Equal(t, "cause", (<-drops).Cause, ipc.DropClosed)
}

func TestFlushWaitsForEarlierSamplesOnly(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(8))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	testkit.OK(t, pub.Flush(testkit.Cancelled()))
	f.jobs(pub, "a")
	held := f.Take(sub)
	err := pub.Flush(testkit.Cancelled())
	testkit.Is(t, err, context.Canceled)
	testkit.Mentions(t, err, "1 samples", "the subscriber to")

	flush := testkit.Blocked(f.Ctx, t, pub.Flush)
	f.jobs(pub, "later")
	held.Release()
	testkit.OK(t, flush.Wait())
}

func TestMembersMustAgreeOnTheQueueKind(t *testing.T) {
	f := newFixture(t)
	f.Subscriber("k/*", memberOf(ipc.FIFO(8)))
	session := f.Open()
	for _, queue := range []ipc.Queue{ipc.Ring(8), ipc.FIFO(0), ipc.FIFO(8).BlockAtMost(0)} {
		_, err := session.DeclareSubscriber("k/a", memberOf(queue))
		testkit.Is(t, err, ipc.ErrIncompatible)
		testkit.Mentions(t, err, `"crew"`, "a FIFO")
	}
	elsewhere := f.Subscriber("other", memberOf(ipc.Ring(8)))
	testkit.Is(t, elsewhere.Add("k/a"), ipc.ErrIncompatible)
	for _, name := range []string{"\xff", strings.Repeat("x", 256)} {
		_, err := session.DeclareSubscriber("k", ipc.SubscriberConfig{Group: name})
		testkit.Is(t, err, ipc.ErrInvalid)
	}
}

func TestRacingMembersCannotDisagree(t *testing.T) {
	f := newFixture(t)
	sessions, queues := []*ipc.Session{f.Open(), f.Open()}, []ipc.Queue{ipc.FIFO(8), ipc.Ring(8)}
	for round := range 100 {
		var (
			racing sync.WaitGroup
			errs   [2]error
		)
		for i := range errs {
			racing.Go(func() { _, errs[i] = sessions[i].DeclareSubscriber(fmt.Sprint(round), memberOf(queues[i])) })
		}
		racing.Wait()
		testkit.Is(t, errors.Join(errs[:]...), ipc.ErrIncompatible)
	}
}

// Members come and go, and none dies, so every job is done exactly once.
func TestGroupChurnLosesAndRepeatsNothing(t *testing.T) {
	for _, capacity := range []int{0, 4} {
		f := newFixture(t)
		const jobs = 2000
		pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: crew})
		ctx, finish := context.WithCancel(f.Ctx)
		var working sync.WaitGroup
		done := make(chan uint64, 2*jobs)
		for worker := range 3 {
			session := f.Open()
			working.Go(func() {
				for life := 0; ctx.Err() == nil; life++ {
					sub, taken := testkit.Must(session.DeclareSubscriber("k", memberOf(ipc.FIFO(capacity)))), 0
					for sample, err := range sub.Samples(ctx) {
						if err != nil {
							break
						}
						done <- sample.Sequence()
						if taken++; taken == 20+worker && life%2 == 0 {
							sample.Release()
							break
						} else if taken == 20+worker {
							testkit.Check(sub.Drain())
						}
					}
					testkit.Check(sub.Close())
				}
			})
		}
		for range jobs {
			f.jobs(pub, "job")
		}
		testkit.OK(t, pub.Flush(f.Ctx))
		finish()
		working.Wait()
		testkit.Equal(t, "jobs done", len(done), jobs)
		seen := map[uint64]bool{}
		for range jobs {
			seen[<-done] = true
		}
		testkit.Equal(t, "different jobs done", len(seen), jobs)
	}
}

func TestGroupAllocatesNothing(t *testing.T) {
	testkit.SkipInCheckMode(t, "it maps every sample")
	f := newFixture(t)
	members, pub := f.members("k", ipc.FIFO(8), 2), f.Publisher("k", ipc.PublisherConfig{})
	round := func() {
		for range members {
			testkit.Must(pub.Put(f.Ctx, nil))
		}
		for _, m := range members {
			testkit.Must(m.TryRecv()).Release()
		}
	}
	for range 1000 {
		round()
	}
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, round), 0)
}
