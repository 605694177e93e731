package tests

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc"
)

// With this many keys, the history for an expression that has no whole chunk is found in the background.
const searchedKeys = 10_000

func TestAddedKeysGetTheirHistoryOnceAndFirst(t *testing.T) {
	for seed := range uint64(4) {
		f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		pub, versions := f.publisher("k/*", ipc.PublisherConfig{History: 1}), make([]int, searchedKeys)
		put := func(key int) {
			versions[key]++
			testproc.Must(pub.Put(f.ctx, fmt.Append(nil, key, versions[key]), ipc.WithKey(fmt.Sprintf("k/%04d", key))))
		}
		for key := range searchedKeys {
			put(key)
		}
		sub := f.subscriber("k/none", fifoOf(2*searchedKeys))
		next := map[int]int{} // the version that is due, by key
		for expr, matches := range map[string]func(int) bool{
			"k/$*7": func(key int) bool { return key%10 == 7 }, "k/$*77": func(key int) bool { return key%100 == 77 },
			"k/0$*": func(key int) bool { return key < 1000 }, "k/0007": func(key int) bool { return key == 7 },
			"k/$*1": func(key int) bool { return key%10 == 1 }, "k/9991": func(key int) bool { return key == 9991 },
		} {
			testproc.OK(t, sub.Add(expr))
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
			s := testproc.Must(sub.Recv(f.ctx))
			testproc.Must(fmt.Sscan(string(s.Payload()), &key, &version))
			testproc.Equal(t, fmt.Sprint("seed ", seed, ": the version of key ", key), version, next[key])
			next[key]++
			s.Release()
		}
		testproc.OK(t, pub.Close())
		f.expectEmpty(sub)
	}
}
