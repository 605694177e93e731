package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// newLargeFixture has so many sessions that each reads only the entries that its keys lead to.
func newLargeFixture(t *testing.T) *fixture {
	f := newFixture(t)
	for i := range 150 {
		f.Subscriber(fmt.Sprint("unrelated/", i), ipc.SubscriberConfig{})
	}
	return f
}

func TestEveryKindOfPairMeetsInALargeDomain(t *testing.T) {
	f := newLargeFixture(t)
	crowd := func(s *ipc.Session, name string) *ipc.Session { // with more keys than are told apart
		for i := range 40 {
			f.SubscriberIn(s, fmt.Sprint(name, "/in/", i), ipc.SubscriberConfig{})
			f.PublisherIn(s, fmt.Sprint(name, "/out/", i), ipc.PublisherConfig{})
		}
		return s
	}
	for i := range 32 {
		name := fmt.Sprint("case", i)
		publishing, subscribing := f.Open(), f.Open()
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
			sub = f.SubscriberIn(subscribing, subscribed, ipctest.FIFO(1))
		}
		pub := f.PublisherIn(publishing, published, ipc.PublisherConfig{})
		if sub == nil {
			sub = f.SubscriberIn(subscribing, subscribed, ipctest.FIFO(1))
		}
		f.Put(pub, name, 1, ipc.WithKey(name+"/k"))
		f.Expect(sub, name)
		testkit.OK(t, sub.Remove(subscribed))
		f.Put(pub, name, 0, ipc.WithKey(name+"/k"))
		testkit.OK(t, publishing.Close())
		testkit.OK(t, subscribing.Close())
	}
}

func TestDeclarationsThatRaceMeetInALargeDomain(t *testing.T) {
	f := newLargeFixture(t)
	for i := range 100 {
		var (
			key, publishing, subscribing = fmt.Sprint("race/", i), f.Open(), f.Open()
			sub                          *ipc.Subscriber
			declaring                    sync.WaitGroup
		)
		declaring.Go(func() { sub = testkit.Must(subscribing.DeclareSubscriber(key, ipctest.FIFO(1))) })
		pub := f.PublisherIn(publishing, key, ipc.PublisherConfig{})
		declaring.Wait()
		f.Put(pub, key, 1)
		f.Expect(sub, key)
	}
}

func TestMembersAreComparedAndOwnKeysMatchInALargeDomain(t *testing.T) {
	f := newLargeFixture(t)
	f.Subscriber("jobs", ipc.SubscriberConfig{Group: "crew"})
	session := f.Open()
	testkit.Is(t, testkit.ErrOf(session.DeclareSubscriber("jobs", ipc.SubscriberConfig{Group: "crew", Queue: ipc.Ring(1)})), ipc.ErrIncompatible)
	own := f.SubscriberIn(session, "own", ipctest.FIFO(1))
	f.Put(f.PublisherIn(session, "own", ipc.PublisherConfig{}), "a", 1)
	f.Expect(own, "a")
}

func TestASessionThatEntersALargeDomainAgainIsFound(t *testing.T) {
	f := newLargeFixture(t)
	pub := f.Publisher("k/*", ipc.PublisherConfig{})
	before := map[string]bool{}
	for _, entry := range testkit.Must(filepath.Glob(f.Dir + "/*")) {
		before[entry] = true
	}
	sub := f.Subscriber("k/a", ipctest.FIFO(4))
	testkit.OK(t, sub.Add("k/b"))
	f.Put(pub, "a", 1, ipc.WithKey("k/a"))
	for _, entry := range testkit.Must(filepath.Glob(f.Dir + "/*")) {
		if !before[entry] {
			testkit.OK(t, os.RemoveAll(entry))
		}
	}
	testkit.OK(t, sub.Remove("k/a"))
	f.Put(pub, "unwanted", 0, ipc.WithKey("k/a"))
	f.Put(f.Publisher("k/b", ipc.PublisherConfig{}), "b", 1)
	f.Expect(sub, "a", "b")
}
