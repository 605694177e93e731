package tests

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// workers is the group that these tests use.
const workers = "workers"

var defaultMember = ipc.SubscriberConfig{Group: workers}

func memberOf(queue ipc.Queue) ipc.SubscriberConfig {
	return ipc.SubscriberConfig{Queue: queue, Group: workers}
}

// members declares n members, each in a session of its own.
func (f *fixture) members(keyExpr string, queue ipc.Queue, n int) (members []*ipc.Subscriber) {
	for range n {
		members = append(members, f.Subscriber(keyExpr, memberOf(queue)))
	}
	return members
}

// waitingCounts prints how many samples wait for each member.
func waitingCounts(members []*ipc.Subscriber) string {
	var counts []int
	for _, m := range members {
		counts = append(counts, m.Stats().Waiting)
	}
	return fmt.Sprint(counts)
}

func TestADefaultGroupDoesEveryJob(t *testing.T) {
	f := newFixture(t)
	const jobs = 1000
	members := []*ipc.Subscriber{f.Subscriber("k", defaultMember), f.Subscriber("k", defaultMember)}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for range 8 {
		f.putEach(pub, "queued")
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
		f.putEach(pub, "job")
	}
	testkit.OK(t, pub.Flush(f.Ctx))
	testkit.Equal(t, "jobs done", done.Load(), jobs)
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 0)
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
	testkit.Equal(t, "waiting", waitingCounts(members), "[2 2 2]")
	f.receive(other, texts...)
	f.receive(watcher, texts...)
}

func TestOnlyTheCountGroupCounts(t *testing.T) {
	f := newFixture(t)
	watcher := f.Subscriber("k", ipctest.FIFO(8))
	pub := f.Publisher("k", ipc.PublisherConfig{CountGroup: workers})
	f.Subscriber("k", ipc.SubscriberConfig{Group: "other"})
	testkit.Equal(t, "whether it has subscribers", pub.HasSubscribers(), false)
	f.Put(pub, "a", 0)
	member := f.Subscriber("k", memberOf(ipc.FIFO(1)))
	testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 1)
	f.Put(pub, "b", 1)
	waiting := f.blockedPut(f.Ctx, pub, "c", 0)
	testkit.OK(t, member.Close())
	testkit.OK(t, waiting.Wait())
	f.receive(watcher, "a", "b", "c")
}

func TestIdleMembersShareJobsEvenly(t *testing.T) {
	f := newFixture(t)
	members := f.members("k", ipc.FIFO(8), 3)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for range 99 {
		f.putEach(pub, "a")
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
	f.putEach(pub, "held", "queued")
	f.Take(busy)
	fast := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	for range 100 {
		f.putEach(pub, "a", "b")
		f.Expect(fast, "a", "b")
	}
	f.putEach(pub, "a", "b", "c", "d")
	testkit.Equal(t, "waiting", waitingCounts([]*ipc.Subscriber{busy, fast}), "[2 3]")
}

// A job that is acknowledged and then released must lower its member's load only once.
func TestAcknowledgedJobsMakeNoBusyMemberLookIdle(t *testing.T) {
	f := newFixture(t)
	busy := f.Subscriber("k", defaultMember)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(pub, "done", "under way")
	idle := f.Subscriber("k", defaultMember)
	f.putEach(pub, "first")
	f.receive(idle, "first")
	done := f.Take(busy)
	done.Acknowledge()
	done.Release()
	f.putEach(pub, "next")
	f.Expect(idle, "next")
}

func TestGroupSpreadsBatches(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	members := f.members("k", ipc.FIFO(64), 1)
	f.putEach(pub, "a", "b", "c", "d")
	members = append(members, f.members("k", ipc.FIFO(64), 3)...)
	watcher := f.Subscriber("k", ipctest.FIFO(64))
	loans := make([]ipc.Loan, 36)
	testkit.Equal(t, "loans", testkit.Must(pub.LoanBatch(f.Ctx, 1, loans)), len(loans))
	for _, l := range loans {
		l.Bytes()[0] = 'x'
	}
	testkit.Equal(t, "published", testkit.Must(pub.PublishBatch(f.Ctx, loans)), len(loans))
	testkit.Equal(t, "waiting", waitingCounts(append(members, watcher)), "[10 10 10 10 36]")

	f.Take(members[1]).Release() // so that it leaves part of a run
	for _, m := range members[1:] {
		testkit.OK(t, m.Close())
	}
	f.receive(members[0], "a", "b", "c", "d", "x", "x", "x", "x", "x", "x")
	f.receive(members[0], strings.Fields(strings.Repeat("x! ", 29))...)
	f.ExpectEmpty(members[0])
}

func TestGroupIsFullOnlyWhenEveryMemberIs(t *testing.T) {
	f := newFixture(t)
	small := f.Subscriber("k", memberOf(ipc.FIFO(1)))
	large := f.Subscriber("k", memberOf(ipc.FIFO(3)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(pub, "a", "b", "c", "d")
	reached, err := tryPut(pub, "refused")
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Mentions(t, err, `group "workers"`)
	testkit.Equal(t, "reached", reached, 0)

	waiting := f.blockedPut(f.Ctx, pub, "e", 1)
	f.Take(large) // which leaves it the more loaded
	testkit.OK(t, waiting.Wait())
	testkit.Equal(t, "waiting", waitingCounts([]*ipc.Subscriber{small, large}), "[1 3]")
}

func TestWildcardGroupIsFullKeyByKey(t *testing.T) {
	f := newFixture(t)
	a := f.Subscriber("k/a", memberOf(ipc.FIFO(1)))
	b := f.Subscriber("k/b", memberOf(ipc.FIFO(1)))
	pub := f.Publisher("k/*", ipc.PublisherConfig{})
	f.Put(pub, "1", 1, ipc.WithKey("k/a"))
	waiting := f.blockedPut(f.Ctx, pub, "2", 1, ipc.WithKey("k/a"))
	f.Put(pub, "3", 1, ipc.WithKey("k/b"))
	f.Put(pub, "4", 0, ipc.WithKey("k/c"))
	f.receive(b, "3")
	f.receive(a, "1", "2")
	testkit.OK(t, waiting.Wait())
}

func TestRingGroupLosesOnlyWhenAllAreFull(t *testing.T) {
	f := newFixture(t)
	members := []*ipc.Subscriber{f.Subscriber("k", memberOf(ipc.Ring(1))), f.Subscriber("k", memberOf(ipc.Ring(3)))}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	missed := func() uint64 { return members[0].Stats().Missed + members[1].Stats().Missed }
	f.putEach(pub, "a", "b", "c", "d")
	testkit.Equal(t, "missed", missed(), 0)
	f.putEach(pub, "e", "f")
	testkit.Equal(t, "missed", missed(), 2)
	testkit.Equal(t, "waiting", waitingCounts(members), "[1 3]")

	for range 3 {
		f.Take(members[1]).Release()
	}
	testkit.OK(t, members[0].Close())
	f.receive(members[1], "f!")
}

func TestBoundedGroupCountsOneMiss(t *testing.T) {
	f := newFixture(t)
	members := f.members("k", ipc.FIFO(1).BlockAtMost(time.Millisecond), 2)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(pub, "a", "b")
	f.Put(pub, "c", 0)
	testkit.Equal(t, "missed", members[0].Stats().Missed+members[1].Stats().Missed, 1)
}

func TestRendezvousGroupMovesAnOffer(t *testing.T) {
	f := newFixture(t)
	first := f.Subscriber("k", memberOf(ipc.FIFO(0)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	waiting := f.blockedPut(f.Ctx, pub, "a", 1)
	second := f.Subscriber("k", memberOf(ipc.FIFO(0)))
	testkit.OK(t, first.Close())
	f.receive(second, "a")
	testkit.OK(t, waiting.Wait())
}

func TestWaitingPublishLeavesOutAGroupThatEmpties(t *testing.T) {
	f := newFixture(t)
	member := f.Subscriber("k", memberOf(ipc.FIFO(0)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	waiting := f.blockedPut(f.Ctx, pub, "", 0)
	testkit.OK(t, member.Close())
	testkit.OK(t, waiting.Wait())
}

func TestRequiredGroupWaitsForAMember(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: workers, History: 4})
	reached, err := tryPut(pub, "refused")
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Mentions(t, err, `"workers" has no member`)
	testkit.Equal(t, "reached", reached, 0)

	first := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	f.putEach(pub, "a", "b", "c")
	f.Expect(first, "a")
	testkit.OK(t, first.Close())
	waiting := f.blockedPut(f.Ctx, pub, "d", 1)
	seen := f.inspect().Publishers[0]
	testkit.Equal(t, "as inspected", fmt.Sprintf("%s %+v", seen.RequireGroup, seen.Groups),
		"workers [{Name:workers Members:0 Blocked:1 Orphaned:2 OrphanedBytes:128 Redelivered:0 Dropped:0}]")

	second := f.Subscriber("k", memberOf(ipc.FIFO(1)))
	f.receive(second, "b!", "c!", "d")
	testkit.OK(t, waiting.Wait())
	testkit.OK(t, second.Close())

	f.Subscriber("k", ipctest.FIFO(8))
	_, err = tryPut(pub, "partial")
	testkit.Is(t, err, ipc.ErrPartial)
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 1)
}

func TestMembersMustAgreeOnTheQueueKind(t *testing.T) {
	f := newFixture(t)
	f.Subscriber("k/*", memberOf(ipc.FIFO(8)))
	session := f.Open()
	for _, queue := range []ipc.Queue{ipc.Ring(8), ipc.FIFO(0), ipc.FIFO(8).BlockAtMost(0)} {
		_, err := session.DeclareSubscriber("k/a", memberOf(queue))
		testkit.Is(t, err, ipc.ErrIncompatible)
		testkit.Mentions(t, err, `"workers"`, "a FIFO")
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

func TestDeadMemberDoesNotFixTheQueueKind(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	f.remoteMember("fifo", 8).Kill()
	f.SubscriberIn(session, "k", memberOf(ipc.Ring(8)))
}
