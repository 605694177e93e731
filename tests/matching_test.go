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

// everyOrder calls run with each permutation of the numbers below n.
func everyOrder(n int, run func(order []int)) {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	var permute func(int)
	permute = func(at int) {
		if at == n {
			run(order)
		}
		for i := at; i < n; i++ {
			order[at], order[i] = order[i], order[at]
			permute(at + 1)
			order[at], order[i] = order[i], order[at]
		}
	}
	permute(0)
}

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
		f.expectCounts(sub, ipc.SubscriberStats{Received: 1, Publishers: 1})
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
		f.expectCounts(sub, ipc.SubscriberStats{Waiting: len(want[expr]), Publishers: len(want[expr])})
		for _, key := range want[expr] {
			s := f.Take(sub)
			testkit.Equal(t, "key for "+expr, s.Key(), key)
			testkit.Equal(t, "payload for "+expr, string(s.Payload()), key)
		}
		f.ExpectEmpty(sub)
	}
}

func TestSubscriberCountIsCurrent(t *testing.T) {
	f := newFixture(t)
	pub, session := f.Publisher("k", ipc.PublisherConfig{}), f.Open()
	for range 100 {
		sub := f.SubscriberIn(session, "k", ipctest.FIFO(1))
		testkit.Equal(t, "HasSubscribers", pub.HasSubscribers(), true)
		f.expectCounts(sub, ipc.SubscriberStats{Publishers: 1})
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
	f.remotePublisher("k", 0).do("send", 1, 3, mixed)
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

func TestDeclarationsAreCompacted(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	kept, dropped := f.SubscriberIn(session, "k", ipctest.FIFO(4)), f.SubscriberIn(session, "k", ipctest.FIFO(1))
	pub := f.remotePublisher("k", 0)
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
	pub.do("send", 1, 3, mixed)
	f.consume(kept, 1, 3, mixed)
	f.consume(added, 1, 3, mixed)
	f.Put(f.Publisher("k", ipc.PublisherConfig{}), "x", 2)
}
