package tests

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestHistoryComesFirstAndOnce(t *testing.T) {
	f := newFixture(t)
	pub := f.farPublisher("k", 3)
	pub.put(0, "1", "2", "3", "4", "5")
	for _, cfg := range []ipc.SubscriberConfig{ipctest.Ring(8), ipctest.FIFO(8), ipctest.FIFO(1), ipctest.FIFO(0), blockingAtMost(1, 0)} {
		sub := f.Subscriber("k", cfg)
		f.await(sub, "3", "4", "5") // from a publisher that makes no call
		f.ExpectEmpty(sub)
		f.expectTally(sub, 3, 0, 0)
		testkit.OK(t, sub.Close())
	}
	pub.Stop()
	sub := f.Subscriber("k", ipctest.FIFO(8))
	f.ExpectEmpty(sub)
	pub.beginPut("6", 0)
	pub.Continue()
	pub.Expect(1)
	pub.Kill()
	f.expectOnly(sub, "3", "4", "5", "6")
}

func TestHistoryBeyondARingIsMissed(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{History: 5})
	f.putNumbers(pub, 1, 5, 0)
	sub := f.Subscriber("k", ipctest.Ring(2))
	f.Put(pub, "6", 1)
	f.expectOnly(sub, "5", "6")
	f.expectTally(sub, 2, 4, 0)
}

func TestHistoryIsKeptForEachKey(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{History: 2})
	for i, key := range "abcabcaa" {
		f.Put(pub, fmt.Sprint(i), 0, ipc.WithKey("k/"+string(key)), ipc.WithAttachment([]byte{byte(key)}))
	}
	f.await(f.Subscriber("k/**", ipctest.FIFO(8)), "1", "2", "4", "5", "6", "7")

	sub := f.Subscriber("k/b", ipctest.FIFO(8))
	f.await(sub, "1", "4")
	testkit.OK(t, sub.Add("k/*"))
	f.await(sub, "2", "5", "6")
	last := testkit.Must(sub.Recv(f.Ctx))
	defer last.Release()
	testkit.Equal(t, "key, attachment and sequence",
		fmt.Sprintln(last.Key(), string(last.Attachment()), last.Sequence()), "k/a a 8\n")
	f.ExpectEmpty(sub)
}

func TestHistorySurvivesEvictionAndCountsAsInUse(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 3, SlotBytes: 64, History: 2})
	unread := f.Subscriber("k", ipctest.Ring(100))
	f.putNumbers(pub, 1, 50, 1)
	testkit.OK(t, unread.Close())
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 2*64)
	f.await(f.Subscriber("k", ipctest.FIFO(4)), "49", "50")
}

func TestHistoryThatFillsThePoolIsNamed(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{Slots: 2, SlotBytes: 64, History: 1})
	f.Put(pub, "a", 0, ipc.WithKey("k/a"))
	f.Put(pub, "b", 0, ipc.WithKey("k/b"))
	_, err := pub.Put(f.Ctx, nil, ipc.WithKey("k/c"))
	testkit.Is(t, err, ipc.ErrExhausted)
	testkit.Mentions(t, err, "history")
	testkit.OK(t, f.Ctx.Err())
}

func TestHistoryIncludesAPublishThatIsStillWaiting(t *testing.T) {
	f := newFixture(t)
	full := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{History: 1})
	f.Put(pub, "old", 1)
	put := f.stuckPut(f.Ctx, pub, "new", 2)
	f.await(f.Subscriber("k", ipctest.FIFO(4)), "old", "new")
	f.await(full, "old", "new")
	testkit.OK(t, put.Wait())
}

func TestHistoryKeepsTheLastBySequence(t *testing.T) {
	for history, want := range map[int][]uint64{1: {4}, 2: {3, 4}} {
		f := newFixture(t)
		full := f.Subscriber("k", ipctest.FIFO(1))
		pub := f.Publisher("k", ipc.PublisherConfig{History: history})
		f.Put(pub, "1", 1)
		overtaken := f.stuckPut(f.Ctx, pub, "2", 1)
		f.Put(pub, "3", 1, ipc.WithPriority(2))
		f.Put(pub, "4", 1, ipc.WithPriority(1))
		f.await(full, "3", "4", "1", "2")
		testkit.OK(t, overtaken.Wait())

		late := f.Subscriber("k", ipctest.FIFO(4))
		testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 2)
		for _, sequence := range want {
			testkit.Equal(t, "sequence", f.Take(late).Sequence(), sequence)
		}
		f.ExpectEmpty(late)
	}
}

// Each Add must wake the publisher's session, even one that is still busy with the last.
func TestHistoryFollowsEveryAdd(t *testing.T) {
	const keys = 1000
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{History: 1})
	for i := range keys {
		f.Put(pub, fmt.Sprint(i), 0, ipc.WithKey(fmt.Sprint("k/", i)))
	}
	sub := f.Subscriber("none", ipctest.FIFO(1))
	for i := range keys {
		testkit.OK(t, sub.Add(fmt.Sprint("k/", i)))
		f.await(sub, fmt.Sprint(i))
	}
}
