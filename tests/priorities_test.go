package tests

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestHigherPriorityGoesFirstAcrossProcesses(t *testing.T) {
	for _, cfg := range []ipc.SubscriberConfig{ipctest.FIFO(2), ipctest.Ring(2)} {
		f := newFixture(t)
		sub := f.Subscriber("k", cfg)
		pubs := [2]remotePublisher{f.remotePublisher("k", ipc.PublisherConfig{}), f.remotePublisher("k", ipc.PublisherConfig{})}
		priorities := []int{0, 5, 32767, 0, 5, 32767}
		for i, priority := range priorities {
			pubs[i%2].startPut(fmt.Sprint(i), priority)
			pubs[i%2].Expect(1)
		}
		for _, i := range []int{2, 5, 1, 4, 0, 3} {
			sample := f.Take(sub)
			testkit.Equal(t, "payload", string(sample.Payload()), fmt.Sprint(i))
			testkit.Equal(t, "priority", sample.Priority(), priorities[i])
			testkit.Equal(t, "missed", sample.Missed(), 0)
		}
	}
}

func TestPriorityLimits(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	for _, priority := range []int{-1, 32768} {
		_, err := pub.Put(f.Ctx, nil, ipc.WithPriority(priority))
		testkit.Is(t, err, ipc.ErrInvalid)
	}
	for i := range 64 {
		f.Put(pub, fmt.Sprint(i), 1, ipc.WithPriority(i*500))
	}
	_, err := pub.Put(f.Ctx, nil, ipc.WithPriority(1))
	testkit.Is(t, err, ipc.ErrLimit)
	testkit.Mentions(t, err, "64")
	testkit.Equal(t, "published", pub.Stats().Published, 64)
	for i := 63; i >= 0; i-- {
		f.Expect(sub, fmt.Sprint(i))
	}
	f.Put(pub, "one in use", 1, ipc.WithPriority(500))
}

// The limit of 64 is on priorities with unread samples, not on all that were ever used.
func TestPrioritiesCanBeReusedWithoutLimit(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	for _, cfg := range []ipc.SubscriberConfig{ipctest.FIFO(4), ipctest.Ring(4), {Queue: ipc.FIFO(4), Group: "g"}} {
		sub := f.Subscriber("k", cfg)
		put := func(priority int) {
			testkit.Equal(t, "reached", testkit.Must(session.Put(f.Ctx, "k", nil, ipc.WithPriority(priority))), 1)
		}
		for low := 0; low < 600; low += 3 {
			put(low + 1)
			put(low)
			put(low + 2)
			for priority := low + 2; priority >= low; priority-- {
				sample := f.Take(sub)
				testkit.Equal(t, "priority", sample.Priority(), priority)
				sample.Release()
			}
		}
		put(0)
		f.Expect(sub, "")
		testkit.OK(t, sub.Close())
	}
}

func TestALossyQueueThatIsOutOfPrioritiesFailsNoPublish(t *testing.T) {
	const priorities = 100
	f := newFixture(t)
	recorder := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	ring := f.Subscriber("k", ipctest.Ring(4))
	bounded := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(4).BlockAtMost(0)})
	for priority := range priorities {
		testkit.Must(pub.Put(f.Ctx, nil, ipc.WithPriority(priority)))
		f.Expect(recorder, "")
	}
	for sub, highest := range map[*ipc.Subscriber]int{ring: priorities - 1, bounded: 63} {
		for i := range 64 {
			sample := f.Take(sub)
			testkit.Equal(t, "priority", sample.Priority(), highest-i)
			sample.Release()
		}
		testkit.Equal(t, "missed", sub.Stats().Missed, priorities-64)
	}
	f.Put(pub, "all have room again", 3, ipc.WithPriority(priorities-1))
}

// The urgent sample goes into a lane that had another priority, while the subscriber is
// partway through a run of lower priority.
func TestAReusedLaneIsSeenInTheMiddleOfAnotherPublishersRun(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(64))
	steady := f.Publisher("k", ipc.PublisherConfig{})
	evicting := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	for priority := range 64 {
		f.Put(evicting, "", 1, ipc.WithPriority(priority))
		f.Expect(sub, "")
	}
	f.Put(evicting, "evicted", 1, ipc.WithPriority(63))
	loans := make([]ipc.Loan, 8)
	testkit.Must(steady.PublishBatch(f.Ctx, loans[:testkit.Must(steady.LoanBatch(f.Ctx, 8, loans))], ipc.WithPriority(100)))
	f.Take(sub).Release()
	f.Put(evicting, "urgent", 1, ipc.WithPriority(200))
	f.Expect(sub, "urgent")
}

func TestFullFIFOBlocksOnlyThatPublisherAndPriority(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(pub, "1", 1)
	flood := f.blockedPut(f.Ctx, pub, "2", 1)
	f.Put(pub, "urgent", 1, ipc.WithPriority(1))
	f.remotePublisher("k", ipc.PublisherConfig{}).put(1, "other")
	f.Expect(sub, "urgent", "1")
	testkit.OK(t, flood.Wait())
	f.expectOnly(sub, "other", "2")
}
