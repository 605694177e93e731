package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestWildcardSubscribers(t *testing.T) {
	f := newFixture(t)
	keys := []string{"cam", "cam/left", "cam/right", "cam/left/raw", "imu/left", "cam/@private"}
	want := map[string][]string{
		"cam/left":     {"cam/left"},
		"cam/*":        {"cam/left", "cam/right"},
		"cam/**":       {"cam", "cam/left", "cam/right", "cam/left/raw"},
		"cam/**/**":    {"cam", "cam/left", "cam/right", "cam/left/raw"},
		"*/left":       {"cam/left", "imu/left"},
		"cam/r$*":      {"cam/right"},
		"cam/@private": {"cam/@private"},
		"gps/**":       nil,
	}
	subs, reached := map[string]*ipc.Subscriber{}, map[string]int{}
	for expr, matched := range want {
		subs[expr] = f.Subscriber(expr, ipctest.FIFO(1))
		for _, key := range matched {
			reached[key]++
		}
	}
	for _, key := range keys {
		f.Put(f.Publisher(key, ipc.PublisherConfig{}), key, reached[key])
	}
	for expr, sub := range subs {
		f.expectStats(sub, ipc.SubscriberStats{Waiting: len(want[expr]), Publishers: len(want[expr])})
		for _, key := range want[expr] {
			s := f.Take(sub)
			testkit.Equal(t, "key for "+expr, s.Key(), key)
			testkit.Equal(t, "payload for "+expr, string(s.Payload()), key)
		}
		f.ExpectEmpty(sub)
	}
}

func TestDeliveryFollowsKeyGrammar(t *testing.T) {
	keys := []string{"a", "a/b", "a/xb", "a/b/c", "a/@v", "@v/b", "é/b"}
	f := newFixture(t)
	listener, s := f.Open(), f.Open()
	for expr, want := range map[string][]string{
		"a/*":     {"a/b", "a/xb"},
		"a/$*":    {"a/b", "a/xb"},
		"a/**/**": {"a", "a/b", "a/xb", "a/b/c"},
		"a/**/*":  {"a/b", "a/xb", "a/b/c"},
		"a/$*b":   {"a/b", "a/xb"},
		"*/b":     {"a/b", "é/b"},
		"**":      {"a", "a/b", "a/xb", "a/b/c", "é/b"},
		"*/@v":    {"a/@v"},
		"@v/**":   {"@v/b"},
		"@$*/b":   nil,
	} {
		sub := f.SubscriberIn(listener, expr, ipctest.FIFO(16))
		for _, key := range keys {
			pub := f.PublisherIn(s, key, ipc.PublisherConfig{})
			testkit.Must(pub.Put(f.Ctx, []byte(key)))
			testkit.OK(t, pub.Close())
		}
		f.expectOnly(sub, want...)
		for _, key := range keys {
			testkit.Must(s.Put(f.Ctx, key, []byte(key)))
		}
		f.expectOnly(sub, want...)
		testkit.OK(t, sub.Close())
	}
}

func TestWildcardPublisherRoutesByKey(t *testing.T) {
	f := newFixture(t)
	pub := f.Publisher("car/*/rpm", ipc.PublisherConfig{})
	one, all := f.Subscriber("car/1/**", ipctest.FIFO(4)), f.Subscriber("**", ipctest.FIFO(4))
	f.Subscriber("car/1/speed", ipctest.FIFO(0))
	testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 2)
	f.Put(pub, "a", 1, ipc.WithKey("car/2/rpm"))
	f.Put(pub, "b", 2, ipc.WithKey("car/1/rpm"))

	f.expectOnly(all, "a", "b")
	sample := f.Take(one)
	testkit.Equal(t, "missed, of what was not meant for it", sample.Missed(), 0)
	sample.Release()
	testkit.Equal(t, "key after Release", sample.Key(), "car/1/rpm")
	testkit.Equal(t, "sequence", sample.Sequence(), 2)
}

func TestWildcardPublisherOverManyKeys(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k/*", ipctest.FIFO(1))
	pub := f.Publisher("k/**", ipc.PublisherConfig{})
	// Long enough to overflow any bounded cache of keys.
	padding := strings.Repeat("x", 4000)
	for i := range 9000 {
		key := fmt.Sprint("k/", i%8500, padding)
		f.Put(pub, "", 1, ipc.WithKey(key))
		sample := testkit.Must(sub.TryRecv())
		sample.Release()
		testkit.Equal(t, "key", sample.Key(), key)
	}
}

func TestWithKeyMustBeConcreteAndMatch(t *testing.T) {
	f := newFixture(t)
	wild := f.Publisher("a/*", ipc.PublisherConfig{})
	plain := f.Publisher("a/b", ipc.PublisherConfig{})
	for _, pub := range []*ipc.Publisher{wild, plain} {
		for _, key := range []string{"", "a/*", "b/b", "a/b/c", "a/@v"} {
			_, err := pub.Publish(f.Ctx, f.Loan(pub, 1), ipc.WithKey(key))
			testkit.Is(t, err, ipc.ErrInvalidKey)
		}
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{})
		f.Put(pub, "x", 0, ipc.WithKey("a/b"))
	}
	_, err := wild.Put(f.Ctx, nil)
	testkit.Mentions(t, err, "WithKey")
	_, err = wild.PublishBatch(f.Ctx, []ipc.Loan{f.Loan(wild, 1)})
	testkit.Mentions(t, err, "WithKey")
}

func TestUnusualKeysWork(t *testing.T) {
	f := newFixture(t)
	from, to := f.Open(), f.Open()
	for _, key := range []string{"..", "a b/\"c\"\\", "line\nbreak", "é/日本", strings.Repeat("<", 4096)} {
		sub := f.SubscriberIn(to, key, ipctest.FIFO(1))
		f.Put(f.PublisherIn(from, key, ipc.PublisherConfig{}), "x", 1)
		testkit.Equal(t, "key", f.Take(sub).Key(), key)
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	testkit.NoLeaks(t) // a refusal keeps nothing, even while the session lives
	for _, key := range []string{
		"", "/", "/a", "a/", "a//b", "a*", "a#", "a/#", "a?", "a?b", "a$", "a/$b", "\xff", strings.Repeat("k", 4097),
	} {
		testkit.Is(t, testkit.ErrOf(s.DeclarePublisher(key, ipc.PublisherConfig{})), ipc.ErrInvalidKey)
		testkit.Is(t, testkit.ErrOf(s.DeclareSubscriber(key, ipc.SubscriberConfig{})), ipc.ErrInvalidKey)
	}
	testkit.Mentions(t, testkit.ErrOf(s.DeclareSubscriber("cam//left", ipc.SubscriberConfig{})), "cam//left")
}

func TestLocalityNeedsBothSides(t *testing.T) {
	all := []ipc.Locality{ipc.Anywhere, ipc.SessionLocal, ipc.Remote}
	f := newFixture(t)
	home, away := f.Open(), f.Open() // one process: locality goes by session
	for s, forbidding := range map[*ipc.Session]ipc.Locality{home: ipc.Remote, away: ipc.SessionLocal} {
		for _, destination := range all {
			for _, origin := range all {
				early := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: origin})
				pub := f.PublisherIn(home, "k", ipc.PublisherConfig{Destination: destination})
				late := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: origin})
				var want []string
				if destination != forbidding && origin != forbidding {
					want = []string{"x"}
				}
				testkit.Equal(t, "has subscribers", pub.HasSubscribers(), len(want) > 0)
				f.Put(pub, "x", 2*len(want))
				for _, sub := range []*ipc.Subscriber{early, late} {
					testkit.Equal(t, "publishers", sub.Stats().Publishers, len(want))
					f.expectOnly(sub, want...)
					testkit.OK(t, sub.Close())
				}
				testkit.OK(t, pub.Close())
			}
		}
	}
}

func TestOriginFiltersSessionPutAndOtherProcesses(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	local := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: ipc.SessionLocal})
	remote := f.SubscriberIn(s, "k", ipc.SubscriberConfig{Origin: ipc.Remote})
	f.putIn(s, "k", "own", 1)
	f.putIn(f.Open(), "k", "neighbour", 1)
	f.remotePublisher("k", ipc.PublisherConfig{}).put(1, "far")
	f.expectOnly(local, "own")
	f.expectOnly(remote, "neighbour", "far")
}
