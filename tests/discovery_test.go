package tests

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestAnyStartOrder(t *testing.T) {
	everyOrder(4, func(order []int) {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			f := newFixture(t)
			var (
				shared = f.Open()
				pubs   []*ipc.Publisher
				subs   []*ipc.Subscriber
			)
			for _, step := range order {
				session := shared
				if step >= 2 {
					session = f.Open()
				}
				if step%2 == 0 {
					pubs = append(pubs, f.PublisherIn(session, "k", ipc.PublisherConfig{}))
				} else {
					subs = append(subs, f.SubscriberIn(session, "k", ipctest.FIFO(1)))
				}
				for _, pub := range pubs {
					f.Put(pub, fmt.Sprint(step), len(subs))
					for _, sub := range subs {
						f.Expect(sub, fmt.Sprint(step))
					}
				}
			}
		})
	})
}

func TestRacingDeclarationsMeet(t *testing.T) {
	f := newFixture(t)
	from, to := f.Open(), f.Open()
	for range 200 {
		var (
			declaring sync.WaitGroup
			sub       *ipc.Subscriber
		)
		declaring.Go(func() { sub = testkit.Must(to.DeclareSubscriber("k", ipctest.FIFO(1))) })
		pub := f.PublisherIn(from, "k", ipc.PublisherConfig{})
		declaring.Wait()
		f.Put(pub, "x", 1)
		f.Expect(sub, "x")
		f.expectStats(sub, ipc.SubscriberStats{Received: 1, Publishers: 1})
		declaring.Go(func() { testkit.Check(sub.Close()) })
		testkit.OK(t, pub.Close())
		declaring.Wait()
	}
}

func TestRacingSessionsMeet(t *testing.T) {
	const sessions = 8
	for range 10 {
		f := newFixture(t)
		var (
			opening sync.WaitGroup
			pubs    [sessions]*ipc.Publisher
		)
		for i := range pubs {
			opening.Go(func() {
				s := f.Open()
				f.SubscriberIn(s, "k", ipctest.Ring(1))
				pubs[i] = f.PublisherIn(s, "k", ipc.PublisherConfig{})
			})
		}
		opening.Wait()
		for _, pub := range pubs {
			f.Put(pub, "x", sessions)
		}
	}
}

func TestSubscriberCountIsCurrent(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	session := f.Open()
	for range 100 {
		sub := f.SubscriberIn(session, "k", ipctest.FIFO(1))
		testkit.Equal(t, "HasSubscribers", pub.HasSubscribers(), true)
		f.expectStats(sub, ipc.SubscriberStats{Publishers: 1})
		testkit.OK(t, sub.Close())
		testkit.Equal(t, "HasSubscribers", pub.HasSubscribers(), false)
		f.Put(pub, "x", 0)
	}
}

func TestWaitSubscribers(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("k", ipc.PublisherConfig{})
	testkit.OK(t, pub.WaitSubscribers(testkit.Cancelled(), 0))
	waiting := testkit.Blocked(f.Ctx, t, func(ctx context.Context) error { return pub.WaitSubscribers(ctx, 2) })
	f.remoteSubscriber("k", "ring", 1)
	testkit.Is(t, pub.WaitSubscribers(testkit.Cancelled(), 2), context.Canceled)
	f.remoteSubscriber("*", "ring", 1)
	testkit.OK(t, waiting.Wait())
	f.Put(pub, "x", 2)
}

func TestDomainsAreApart(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	other.Subscriber("**", ipctest.FIFO(1))
	f.Put(f.Publisher("k", ipc.PublisherConfig{}), "x", 0)
}

func TestDeepMissingDirectory(t *testing.T) {
	f := newFixture(t)
	f.Dir = filepath.Join(f.Dir, strings.Repeat(strings.Repeat("d", 200)+"/", 10))
	sub := f.Subscriber("k", ipctest.FIFO(4))
	f.remotePublisher("k", ipc.PublisherConfig{}).send(1, 3, mixed)
	f.consume(sub, 1, 3, mixed)
	testkit.Equal(t, "permissions", testkit.Must(os.Stat(f.Dir)).Mode().Perm(), 0o700)
}

func TestDirectoryFromTheEnvironment(t *testing.T) {
	f := newFixture(t)
	t.Setenv("SAMEPAGE_DIR", f.Dir)
	s := testkit.Must(ipc.Open(ipc.Config{}))
	f.expectEntries(1)
	testkit.OK(t, s.Close())
	f.expectEntries(0)
}

func TestBadDirectoryIsRefused(t *testing.T) {
	testkit.NoLeaks(t)
	file := filepath.Join(t.TempDir(), "file")
	testkit.OK(t, os.WriteFile(file, nil, 0o600))
	err := testkit.ErrOf(ipc.Open(ipc.Config{Dir: file}))
	testkit.Is(t, err, syscall.ENOTDIR)
	testkit.Mentions(t, err, file)
}

func TestDeclarationsAreCompacted(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	kept := f.SubscriberIn(session, "k", ipctest.FIFO(4))
	dropped := f.SubscriberIn(session, "k", ipctest.FIFO(1))
	pub := f.remotePublisher("k", ipc.PublisherConfig{})
	pub.Stop() // it reads nothing until several compactions have passed
	testkit.OK(t, dropped.Close())
	added := f.SubscriberIn(session, "k", ipctest.FIFO(4))
	long := strings.Repeat("x", 1000)
	for i := range 1500 {
		testkit.OK(t, testkit.Must(session.DeclareSubscriber(fmt.Sprint(long, i), ipctest.Ring(1))).Close())
	}
	var used int64
	testkit.OK(t, filepath.Walk(f.Dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			used += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	if used > 1<<20 {
		t.Errorf("the domain takes %d bytes for three declarations", used)
	}
	pub.Continue()
	pub.send(1, 3, mixed)
	f.consume(kept, 1, 3, mixed)
	f.consume(added, 1, 3, mixed)
	f.Put(f.Publisher("k", ipc.PublisherConfig{}), "x", 2)
}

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
	addManyKeys := func(s *ipc.Session, name string) { // so many that the session is marked as matching any key
		for i := range 40 {
			f.SubscriberIn(s, fmt.Sprint(name, "/in/", i), ipc.SubscriberConfig{})
			f.PublisherIn(s, fmt.Sprint(name, "/out/", i), ipc.PublisherConfig{})
		}
	}
	const ( // each case is one combination of these
		wildcardPublisher = 1 << iota
		wildcardSubscriber
		publisherHasManyKeys
		subscriberHasManyKeys
		subscriberFirst
		cases
	)
	for i := range cases {
		name := fmt.Sprint("case", i)
		publishing, subscribing := f.Open(), f.Open()
		published, subscribed := name+"/k", name+"/k"
		if i&wildcardPublisher != 0 {
			published = name + "/*"
		}
		if i&wildcardSubscriber != 0 {
			subscribed = name + "/*"
		}
		if i&publisherHasManyKeys != 0 {
			addManyKeys(publishing, name+"p")
		}
		if i&subscriberHasManyKeys != 0 {
			addManyKeys(subscribing, name+"s")
		}
		var sub *ipc.Subscriber
		if i&subscriberFirst != 0 {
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
		key := fmt.Sprint("race/", i)
		publishing, subscribing := f.Open(), f.Open()
		var (
			sub       *ipc.Subscriber
			declaring sync.WaitGroup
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
	f.Subscriber("jobs", defaultMember)
	session := f.Open()
	testkit.Is(t, testkit.ErrOf(session.DeclareSubscriber("jobs", memberOf(ipc.Ring(1)))), ipc.ErrIncompatible)
	own := f.SubscriberIn(session, "own", ipctest.FIFO(1))
	f.Put(f.PublisherIn(session, "own", ipc.PublisherConfig{}), "a", 1)
	f.Expect(own, "a")
}

// The subscriber's entry is deleted from under it, so its next change must publish a new one.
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
