package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// newLargeFixture has so many sessions that each reads only the entries that its keys lead to.
func newLargeFixture(t *testing.T) *fixture {
	f := newFixture(t)
	for i := range 150 {
		f.subscriber(fmt.Sprint("unrelated/", i), ipc.SubscriberConfig{})
	}
	return f
}

func TestEveryKindOfPairMeetsInALargeDomain(t *testing.T) {
	f := newLargeFixture(t)
	crowd := func(s *ipc.Session, name string) *ipc.Session { // with more keys than are told apart
		for i := range 40 {
			f.subscriberIn(s, fmt.Sprint(name, "/in/", i), ipc.SubscriberConfig{})
			f.publisherIn(s, fmt.Sprint(name, "/out/", i), ipc.PublisherConfig{})
		}
		return s
	}
	for i := range 32 {
		name := fmt.Sprint("case", i)
		publishing, subscribing := f.open(), f.open()
		published, subscribed := name+"/k", name+"/k"
		if i&1 != 0 {
			published = name + "/*"
		}
		if i&2 != 0 {
			subscribed = name + "/*"
		}
		if i&4 != 0 {
			crowd(publishing, name+"p")
		}
		if i&8 != 0 {
			crowd(subscribing, name+"s")
		}
		var sub *ipc.Subscriber
		if i&16 != 0 {
			sub = f.subscriberIn(subscribing, subscribed, fifoOf(1))
		}
		pub := f.publisherIn(publishing, published, ipc.PublisherConfig{})
		if sub == nil {
			sub = f.subscriberIn(subscribing, subscribed, fifoOf(1))
		}
		f.put(pub, name, 1, ipc.WithKey(name+"/k"))
		f.expect(sub, name)
		testkit.OK(t, sub.Remove(subscribed))
		f.put(pub, name, 0, ipc.WithKey(name+"/k"))
		testkit.OK(t, publishing.Close())
		testkit.OK(t, subscribing.Close())
	}
}

func TestDeclarationsThatRaceMeetInALargeDomain(t *testing.T) {
	f := newLargeFixture(t)
	for i := range 100 {
		var (
			key, publishing, subscribing = fmt.Sprint("race/", i), f.open(), f.open()
			sub                          *ipc.Subscriber
			declaring                    sync.WaitGroup
		)
		declaring.Go(func() { sub = testkit.Must(subscribing.DeclareSubscriber(key, fifoOf(1))) })
		pub := f.publisherIn(publishing, key, ipc.PublisherConfig{})
		declaring.Wait()
		f.put(pub, key, 1)
		f.expect(sub, key)
	}
}

func TestMembersAreComparedAndOwnKeysMatchInALargeDomain(t *testing.T) {
	f := newLargeFixture(t)
	f.subscriber("jobs", ipc.SubscriberConfig{Group: "crew"})
	session := f.open()
	testkit.Is(t, errOf(session.DeclareSubscriber("jobs", ipc.SubscriberConfig{Group: "crew", Queue: ipc.Ring(1)})), ipc.ErrIncompatible)
	own := f.subscriberIn(session, "own", fifoOf(1))
	f.put(f.publisherIn(session, "own", ipc.PublisherConfig{}), "a", 1)
	f.expect(own, "a")
}

func TestASessionThatEntersALargeDomainAgainIsFound(t *testing.T) {
	f := newLargeFixture(t)
	pub := f.publisher("k/*", ipc.PublisherConfig{})
	before := map[string]bool{}
	for _, entry := range testkit.Must(filepath.Glob(f.dir + "/*")) {
		before[entry] = true
	}
	sub := f.subscriber("k/a", fifoOf(4))
	testkit.OK(t, sub.Add("k/b"))
	f.put(pub, "a", 1, ipc.WithKey("k/a"))
	for _, entry := range testkit.Must(filepath.Glob(f.dir + "/*")) {
		if !before[entry] {
			testkit.OK(t, os.RemoveAll(entry))
		}
	}
	testkit.OK(t, sub.Remove("k/a"))
	f.put(pub, "unwanted", 0, ipc.WithKey("k/a"))
	f.put(f.publisher("k/b", ipc.PublisherConfig{}), "b", 1)
	f.expect(sub, "a", "b")
}
