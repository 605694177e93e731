package tests

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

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

func TestHistoryComesFirstAndOnce(t *testing.T) {
	f := newFixture(t)
	pub := f.remotePublisher("k", ipc.PublisherConfig{History: 3})
	pub.put(0, "1", "2", "3", "4", "5")
	for _, cfg := range []ipc.SubscriberConfig{ipctest.Ring(8), ipctest.FIFO(8), ipctest.FIFO(1), ipctest.FIFO(0), blockingAtMost(1, 0)} {
		sub := f.Subscriber("k", cfg)
		f.receive(sub, "3", "4", "5") // from a publisher that makes no call
		f.ExpectEmpty(sub)
		f.expectCounts(sub, 3, 0, 0)
		testkit.OK(t, sub.Close())
	}
	pub.Stop()
	sub := f.Subscriber("k", ipctest.FIFO(8))
	f.ExpectEmpty(sub)
	pub.startPut("6", 0)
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
	f.expectCounts(sub, 2, 4, 0)
}

func TestHistoryIsKeptForEachKey(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{History: 2})
	for i, key := range "abcabcaa" {
		f.Put(pub, fmt.Sprint(i), 0, ipc.WithKey("k/"+string(key)), ipc.WithAttachment([]byte{byte(key)}))
	}
	f.receive(f.Subscriber("k/**", ipctest.FIFO(8)), "1", "2", "4", "5", "6", "7")

	sub := f.Subscriber("k/b", ipctest.FIFO(8))
	f.receive(sub, "1", "4")
	testkit.OK(t, sub.Add("k/*"))
	f.receive(sub, "2", "5", "6")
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
	f.receive(f.Subscriber("k", ipctest.FIFO(4)), "49", "50")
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
	put := f.blockedPut(f.Ctx, pub, "new", 2)
	f.receive(f.Subscriber("k", ipctest.FIFO(4)), "old", "new")
	f.receive(full, "old", "new")
	testkit.OK(t, put.Wait())
}

func TestHistoryKeepsTheLastBySequence(t *testing.T) {
	for history, want := range map[int][]uint64{1: {4}, 2: {3, 4}} {
		f := newFixture(t)
		full := f.Subscriber("k", ipctest.FIFO(1))
		pub := f.Publisher("k", ipc.PublisherConfig{History: history})
		f.Put(pub, "1", 1)
		overtaken := f.blockedPut(f.Ctx, pub, "2", 1)
		f.Put(pub, "3", 1, ipc.WithPriority(2))
		f.Put(pub, "4", 1, ipc.WithPriority(1))
		f.receive(full, "3", "4", "1", "2")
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
		f.receive(sub, fmt.Sprint(i))
	}
}

// With this many keys, the history for an expression that has no whole chunk is found in the background.
const searchedKeys = 10_000

// Expressions that overlap are added while live samples flow. Each key must still
// deliver its versions in order, from the one that it had when it first matched.
func TestAddedKeysGetTheirHistoryOnceAndFirst(t *testing.T) {
	for seed := range uint64(4) {
		f := newFixture(t)
		random := rand.New(rand.NewPCG(seed, 0))
		pub := f.Publisher("k/*", ipc.PublisherConfig{History: 1})
		versions := make([]int, searchedKeys)
		put := func(key int) {
			versions[key]++
			testkit.Must(pub.Put(f.Ctx, fmt.Append(nil, key, versions[key]), ipc.WithKey(fmt.Sprintf("k/%04d", key))))
		}
		for key := range searchedKeys {
			put(key)
		}
		sub := f.Subscriber("k/none", ipctest.FIFO(2*searchedKeys))
		next := map[int]int{} // the version that is due, by key
		for expr, matches := range map[string]func(int) bool{
			"k/$*7":  func(key int) bool { return key%10 == 7 },
			"k/$*77": func(key int) bool { return key%100 == 77 },
			"k/0$*":  func(key int) bool { return key < 1000 },
			"k/0007": func(key int) bool { return key == 7 },
			"k/$*1":  func(key int) bool { return key%10 == 1 },
			"k/9991": func(key int) bool { return key == 9991 },
		} {
			testkit.OK(t, sub.Add(expr))
			for key := range searchedKeys {
				if next[key] == 0 && matches(key) {
					next[key] = versions[key]
				}
			}
			for range 1 + random.IntN(200) {
				put(random.IntN(searchedKeys))
			}
		}
		due := 0
		for key, version := range next {
			due += versions[key] - version + 1
		}
		for range due {
			var key, version int
			s := testkit.Must(sub.Recv(f.Ctx))
			testkit.Must(fmt.Sscan(string(s.Payload()), &key, &version))
			testkit.Equal(t, fmt.Sprint("seed ", seed, ": the version of key ", key), version, next[key])
			next[key]++
			s.Release()
		}
		testkit.OK(t, pub.Close())
		f.ExpectEmpty(sub)
	}
}

func (f *fixture) publisherWithManyKeys() *ipc.Publisher {
	pub := f.Publisher("k/*", ipc.PublisherConfig{History: 1})
	for key := range searchedKeys {
		testkit.Must(pub.Put(f.Ctx, fmt.Append(nil, key), ipc.WithKey(fmt.Sprintf("k/%04d", key))))
	}
	return pub
}

func TestAPublisherThatEndsFinishesItsSearches(t *testing.T) {
	f := newFixture(t)
	pub := f.publisherWithManyKeys()
	sub := f.Subscriber("k/0007", ipctest.FIFO(8))
	testkit.OK(t, errors.Join(sub.Add("k/$*9999"), sub.Add("k/$*0007")))
	f.Put(pub, "live", 1, ipc.WithKey("k/0007"))
	testkit.OK(t, errors.Join(sub.Remove("k/0007"), pub.End()))
	testkit.Equal(t, "two values of history and one live", sub.Stats().Waiting, 3)
}

func TestHistoryThatIsFoundLateEvictsNothing(t *testing.T) {
	f := newFixture(t)
	pub := f.publisherWithManyKeys()
	sub := f.Subscriber("k/live", ipctest.Ring(4))
	testkit.OK(t, sub.Add("k/$*7"))
	f.Put(pub, "live", 1, ipc.WithKey("k/live"))
	testkit.OK(t, pub.Close())
	testkit.Equal(t, "missed", sub.Stats().Missed, searchedKeys/10-3)
	var keys []string
	for range 4 {
		keys = append(keys, f.Take(sub).Key())
	}
	testkit.Equal(t, "the live sample has stayed", slices.Contains(keys, "k/live"), true)
}
