package tests

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestClosedMemberPassesOnOnlyTheUnread(t *testing.T) {
	for name, drained := range map[string]bool{"closed": false, "drained first": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			leaver := f.Subscriber("k", memberOf(ipc.FIFO(8)))
			pub := f.Publisher("k", ipc.PublisherConfig{Exclusive: true})
			f.putEach(pub, "done", "held", "a", "b", "c")
			f.Expect(leaver, "done")
			held := f.Take(leaver)
			successor := f.Subscriber("k", memberOf(ipc.FIFO(1)))
			if drained {
				testkit.OK(t, leaver.Drain())
			}
			testkit.OK(t, leaver.Close())
			f.receive(successor, "a!", "b!", "c!") // with no call on the publisher
			held.Release()
			testkit.OK(t, pub.Flush(f.Ctx))
			f.ExpectEmpty(successor)
			testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 5, Subscribers: 1, Redelivered: 3})
		})
	}
}

func TestDeadMemberPassesOnWhatItHadNotReleased(t *testing.T) {
	f := newFixture(t)
	child := f.remoteMember("fifo", 8)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(pub, "a", "b", "c", "d", "e")
	child.holdText("a")
	child.receive("b", 0)
	child.holdText("c")
	successor := f.Subscriber("k", memberOf(ipc.FIFO(2)))
	child.Kill()
	f.receive(successor, "a!", "c!", "d!", "e!")
	f.ExpectEmpty(successor)
	testkit.Equal(t, "counts", pub.Stats(), ipc.PublisherStats{Published: 5, Subscribers: 1, Redelivered: 4})
}

func TestClosedMemberKeepsWhatItHoldsUntilItDies(t *testing.T) {
	f := newFixture(t)
	child := f.remoteMember("fifo", 8)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(pub, "a", "b")
	successor := f.Subscriber("k", memberOf(ipc.FIFO(8)))
	child.holdText("a")
	child.close()
	f.receive(successor, "b!")
	child.Stop()
	testkit.Equal(t, "redelivered", pub.Stats().Redelivered, 1)
	child.Kill()
	f.receive(successor, "a!")
}

var panickingMember = testkit.Role("panicking-member", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", defaultMember))
	p.Send("joined")
	for range sub.Samples(context.Background()) {
		panic("a bug")
	}
	return nil
})

func TestAWorkerThatPanicsHasNotDoneItsJob(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: workers})
	child := f.Start(panickingMember)
	child.Expect("joined")
	f.putEach(pub, "a")
	child.Wait()
	f.receive(f.Subscriber("k", defaultMember), "a!")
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
			member := f.Subscriber("k", defaultMember)
			pub := f.Publisher("k", ipc.PublisherConfig{})
			f.putEach(pub, "a")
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
				f.receive(member, "a!") // with no call on the publisher
			}
			testkit.OK(t, pub.Flush(f.Ctx))
			f.ExpectEmpty(member)
			testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
		})
	}
}

func TestAForfeitedJobGoesAheadOfLaterOnes(t *testing.T) {
	f := newFixture(t)
	member := f.Subscriber("k", defaultMember)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for range 200 {
		f.putEach(pub, "a")
		f.Take(member).Forfeit()
		f.putEach(pub, "b")
		f.receive(member, "a!", "b")
	}
}

func TestAForfeitedJobComesBackOnceTheOthersHaveGone(t *testing.T) {
	f := newFixture(t)
	other := f.Subscriber("k", memberOf(ipc.FIFO(1)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(pub, "unread")
	member := f.Subscriber("k", defaultMember)
	f.putEach(pub, "forfeited")
	f.Take(member).Forfeit()
	f.putEach(pub, "later")
	f.receive(member, "later")
	testkit.OK(t, other.Close())
	got := map[string]bool{}
	for range 2 {
		job := testkit.Must(member.Recv(f.Ctx))
		got[string(job.Payload())] = true
		job.Release()
	}
	testkit.Equal(t, "both", got["unread"] && got["forfeited"], true)
}

func TestAMemberThatForfeitsEverythingLosesNoJob(t *testing.T) {
	const jobs = 3000
	f := newFixture(t)
	broken, slow := f.Subscriber("k", defaultMember), f.Subscriber("k", defaultMember)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	forfeitOne := func() {
		if job, err := broken.TryRecv(); err == nil {
			job.Forfeit()
		}
	}
	published := 0
	publishWhatFits := func() {
		for published < jobs {
			if _, err := tryPut(pub, "job"); err != nil {
				return
			}
			published++
			forfeitOne()
		}
	}
	publishWhatFits()
	testkit.Equal(t, "the publisher was held up", published < jobs, true)
	for range jobs {
		testkit.Must(slow.Recv(f.Ctx)).Release()
		publishWhatFits()
		forfeitOne()
	}
	testkit.OK(t, pub.Flush(f.Ctx))
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 0)
}

func TestForfeitOutsideAGroupIsRelease(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(4))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putEach(pub, "a")
	f.Take(sub).Forfeit()
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
	f.ExpectEmpty(sub)
}

func TestAFinishedJobKeepsItsBytesWhileItIsHeld(t *testing.T) {
	f := newFixture(t)
	member := f.Subscriber("k", defaultMember)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	f.putEach(pub, "a")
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
	f.putEach(pub, "b")
	f.receive(member, "b")
}

func TestRedeliveryKeepsASamplesMetadata(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	leaver := f.Subscriber("jobs/*", ipc.SubscriberConfig{Queue: ipc.FIFO(8), Group: workers, Timestamps: true})
	before := time.Now()
	testkit.Must(session.Put(f.Ctx, "jobs/low", []byte("a"), ipc.WithAttachment(make([]byte, 8<<10)))) // a large envelope
	testkit.Must(session.Put(f.Ctx, "jobs/high", []byte("b"), ipc.WithPriority(2), ipc.WithEncoding("e"), ipc.WithAttachment([]byte("x"))))
	after := time.Now()
	low := f.Subscriber("jobs/low", memberOf(ipc.FIFO(8)))
	high := f.Subscriber("jobs/high", ipc.SubscriberConfig{Queue: ipc.FIFO(8), Group: workers, Timestamps: true})
	testkit.OK(t, leaver.Close())

	f.receive(low, "a!")
	s := testkit.Must(high.Recv(f.Ctx))
	defer s.Release()
	metadata := fmt.Sprintln(textOf(s), s.Key(), s.Sequence(), s.Priority(), s.Encoding(), string(s.Attachment()))
	testkit.Equal(t, "metadata", metadata, "b! jobs/high 2 2 e x\n")
	expectTimeWithin(t, s, before, after)
}

// One buffer carries a small envelope, a large one and none in turn. No job that is
// redelivered or dropped may end up with the envelope of another.
func TestOrphansKeepTheirOwnEnvelopes(t *testing.T) {
	f := newFixture(t)
	drops := make(chan ipc.Drop, 1)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64, OnDrop: func(d ipc.Drop) { drops <- d }})
	for _, attachment := range []string{"small", "", strings.Repeat("large", 100), "small again", ""} {
		var opts []ipc.Option
		if attachment != "" {
			opts = append(opts, ipc.WithAttachment([]byte(attachment)))
		}
		leaver := f.Subscriber("k", memberOf(ipc.FIFO(1)))
		f.Put(pub, "job", 1, opts...)
		successor := f.Subscriber("k", memberOf(ipc.FIFO(1)))
		testkit.OK(t, leaver.Close())
		sample := testkit.Must(successor.Recv(f.Ctx))
		testkit.Equal(t, "redelivered attachment", string(sample.Attachment()), attachment)
		testkit.OK(t, successor.Close())
		sample.Forfeit()
		testkit.Equal(t, "dropped attachment", string((<-drops).Attachment), attachment)
	}
}

// A publisher remembers that a member matches no orphan, but only while that is so.
func TestMemberPassedOverGetsLaterOrphans(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{RequireGroup: workers})
	strand := func(key string) {
		leaver := f.Subscriber(key, memberOf(ipc.FIFO(8)))
		f.Put(pub, key, 1, ipc.WithKey(key))
		testkit.OK(t, leaver.Close())
		pub.Stats() // it is an orphan by now
	}
	strand("k/nobody")
	strand("k/added")
	member := f.Subscriber("k/own", memberOf(ipc.FIFO(1)))
	f.Put(pub, "first", 1, ipc.WithKey("k/own"))
	leaver := f.Subscriber("k/own", memberOf(ipc.FIFO(1)))
	f.Put(pub, "second", 1, ipc.WithKey("k/own"))
	f.receive(member, "first")
	pub.Stats()
	testkit.OK(t, leaver.Close())
	f.receive(member, "second!")
	testkit.OK(t, member.Add("k/added"))
	f.receive(member, "k/added!")
}

// Members come and go, and none dies, so every job is done exactly once.
func TestGroupChurnLosesAndRepeatsNothing(t *testing.T) {
	for _, capacity := range []int{0, 4} {
		f := newFixture(t)
		const jobs = 2000
		pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: workers})
		ctx, finish := context.WithCancel(f.Ctx)
		var working sync.WaitGroup
		done := make(chan uint64, 2*jobs)
		for worker := range 3 {
			session := f.Open()
			working.Go(func() {
				for life := 0; ctx.Err() == nil; life++ {
					sub := testkit.Must(session.DeclareSubscriber("k", memberOf(ipc.FIFO(capacity))))
					taken := 0
					for sample, err := range sub.Samples(ctx) {
						if err != nil {
							break
						}
						done <- sample.Sequence()
						taken++
						if taken != 20+worker {
							continue
						}
						if life%2 == 0 {
							sample.Release()
							break
						}
						testkit.Check(sub.Drain())
					}
					testkit.Check(sub.Close())
				}
			})
		}
		for range jobs {
			f.putEach(pub, "job")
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
