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

// With this many keys, the history for an expression that has no whole chunk is found in the background.
const searchedKeys = 10_000

func TestAddedKeysGetTheirHistoryOnceAndFirst(t *testing.T) {
	for seed := range uint64(4) {
		f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		pub, versions := f.Publisher("k/*", ipc.PublisherConfig{History: 1}), make([]int, searchedKeys)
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
			"k/$*7": func(key int) bool { return key%10 == 7 }, "k/$*77": func(key int) bool { return key%100 == 77 },
			"k/0$*": func(key int) bool { return key < 1000 }, "k/0007": func(key int) bool { return key == 7 },
			"k/$*1": func(key int) bool { return key%10 == 1 }, "k/9991": func(key int) bool { return key == 9991 },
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

func (f *fixture) searchedPublisher() *ipc.Publisher {
	pub := f.Publisher("k/*", ipc.PublisherConfig{History: 1})
	for key := range searchedKeys {
		testkit.Must(pub.Put(f.Ctx, fmt.Append(nil, key), ipc.WithKey(fmt.Sprintf("k/%04d", key))))
	}
	return pub
}

func TestAPublisherThatEndsFinishesItsSearches(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.searchedPublisher(), f.Subscriber("k/0007", ipctest.FIFO(8))
	testkit.OK(t, errors.Join(sub.Add("k/$*9999"), sub.Add("k/$*0007")))
	f.Put(pub, "live", 1, ipc.WithKey("k/0007"))
	testkit.OK(t, errors.Join(sub.Remove("k/0007"), pub.End()))
	testkit.Equal(t, "two values of history and one live", sub.Stats().Waiting, 3)
}

func TestHistoryThatIsFoundLateEvictsNothing(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.searchedPublisher(), f.Subscriber("k/live", ipctest.Ring(4))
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
