package tests

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestAddAndRemoveShareOneQueue(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	wild := f.PublisherIn(s, "**", ipc.PublisherConfig{})
	plain := map[string]*ipc.Publisher{}
	for _, key := range []string{"a/x", "b"} {
		plain[key] = f.PublisherIn(s, key, ipc.PublisherConfig{})
	}
	for _, put := range []func(key, text string, reached int){
		func(key, text string, reached int) { f.Put(plain[key], text, reached) },
		func(key, text string, reached int) { f.Put(wild, text, reached, ipc.WithKey(key)) },
		func(key, text string, reached int) { f.putIn(s, key, text, reached) },
	} {
		sub := f.Subscriber("a/*", ipctest.FIFO(8))
		put("b", "unheard", 0)
		for _, expr := range []string{"b", "a/x", "a/$*"} {
			testkit.OK(t, sub.Add(expr))
		}
		put("a/x", "1", 1)
		put("b", "2", 1)
		testkit.OK(t, sub.Remove("a/*"))
		put("a/x", "3", 1)
		testkit.OK(t, sub.Remove("a/x"))
		put("a/x", "unheard", 0)
		testkit.OK(t, sub.Remove("b"))
		put("b", "unheard", 0)
		testkit.Equal(t, "publishers", sub.Stats().Publishers, 0)
		testkit.OK(t, sub.Add("b"))
		put("b", "4", 1)
		f.expectOnly(sub, "1", "2", "3", "4")
		f.expectCounts(sub, 4, 0, 0)
		testkit.OK(t, sub.Close())
	}
}

func TestAddAndRemoveRefusals(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("a/*", ipctest.FIFO(1))
	testkit.Is(t, sub.Add("a//b"), ipc.ErrInvalidKey)
	testkit.Is(t, sub.Remove("a/b"), ipc.ErrInvalid)
	testkit.OK(t, sub.Drain())
	testkit.Is(t, sub.Add("b"), ipc.ErrDisconnected)
	testkit.OK(t, sub.Close())
	testkit.Is(t, sub.Add("b"), ipc.ErrClosed)
	testkit.Is(t, sub.Remove("a/*"), ipc.ErrClosed)
	testkit.Is(t, sub.Drain(), ipc.ErrClosed)
}

func TestAddRemoveAndDrainNeedNoRunningPublisher(t *testing.T) {
	f := newFixture(t)
	pub := f.remotePublisher("k", ipc.PublisherConfig{})
	sub := f.Subscriber("other", ipctest.FIFO(8))
	for _, step := range []struct {
		change  func() error
		text    string
		reached int
	}{
		{func() error { return sub.Add("k") }, "1", 1},
		{func() error { return sub.Remove("k") }, "unheard", 0},
		{func() error { return sub.Add("k") }, "2", 1},
		{func() error { return errors.Join(sub.Remove("k"), sub.Add("k")) }, "3", 1},
		{sub.Drain, "unheard", 0},
	} {
		pub.Stop()
		testkit.OK(t, step.change())
		testkit.Equal(t, "publishers", sub.Stats().Publishers, step.reached)
		pub.startPut(step.text, 0)
		pub.Continue()
		pub.Expect(step.reached)
	}
	pub.Stop()
	f.Expect(sub, "1", "2", "3")
	_ = f.ExpectError(sub, ipc.ErrDisconnected)
}

func TestRemoveAndDrainFreeABlockedPublisher(t *testing.T) {
	for name, leave := range map[string]func(*ipc.Subscriber) error{
		"remove": func(sub *ipc.Subscriber) error { return sub.Remove("k/a") },
		"drain":  (*ipc.Subscriber).Drain,
	} {
		for capacity := range 2 {
			t.Run(fmt.Sprint(name, capacity), func(t *testing.T) {
				f := newFixture(t)
				sub := f.Subscriber("k/a", ipctest.FIFO(capacity))
				pub := f.Publisher("k/*", ipc.PublisherConfig{})
				f.putNumbers(pub, 1, capacity, 1, ipc.WithKey("k/a"))
				put := f.blockedPut(f.Ctx, pub, "unwanted", 0, ipc.WithKey("k/a"))
				testkit.OK(t, leave(sub))
				testkit.OK(t, put.Wait())
				f.expectCounts(sub, 0, 0, capacity)
			})
		}
	}
}

func TestDrainHandsOverARingAndWakesReceivers(t *testing.T) {
	f := newFixture(t)
	ring, idle := f.Subscriber("k", ipctest.Ring(2)), f.Subscriber("idle", ipctest.FIFO(2))
	f.putNumbers(f.Publisher("k", ipc.PublisherConfig{}), 1, 3, 1)
	recv := f.blockedRecv(idle, "")
	testkit.OK(t, errors.Join(ring.Drain(), ring.Drain(), idle.Drain()))
	testkit.Is(t, recv.Wait(), ipc.ErrDisconnected)
	f.Expect(ring, "2", "3")
	_ = f.ExpectError(ring, ipc.ErrDisconnected)
}

// busyPublisher publishes to each round's subscriber until it has left, and
// says how many publishes reached it. Priorities keep new lanes coming.
var busyPublisher = testkit.Role("busy-publisher", func(p *testkit.Parent) error {
	s := ipctest.Join(p)
	ctx := context.Background()
	pub := testkit.Must(s.DeclarePublisher("k", ipc.PublisherConfig{}))
	put := func(priority ipc.Option) (int, error) { return pub.Put(ctx, nil, priority) }
	if p.Args[1] == "session" {
		put = func(priority ipc.Option) (int, error) { return s.Put(ctx, "k", nil, priority) }
	}
	for {
		p.Expect("go")
		p.Send(publishUntilUnheard(func(n int) (int, error) { return put(ipc.WithPriority(n / 8 % 64)) }))
	}
})

// Whenever a subscriber drains or its session closes, it gets each sample that a publish
// counted as having reached it.
func TestLeavingLosesNothingToBusyPublishers(t *testing.T) {
	f := newFixture(t)
	pubs := []*testkit.Child{f.Start(busyPublisher, "publisher"), f.Start(busyPublisher, "session")}
	queues := []ipc.SubscriberConfig{ipctest.FIFO(0), ipctest.FIFO(1), ipctest.FIFO(4096), ipctest.Ring(16), ipctest.Ring(1 << 20)}
	rounds := 140
	if testkit.Emulated() { // it keeps a record of every page of each link that it maps
		rounds = 15
	}
	for round := range rounds {
		s := f.Open()
		cfg := queues[round%len(queues)]
		sub := f.SubscriberIn(s, "k", cfg)
		for _, pub := range pubs {
			pub.Send("go")
		}
		received := 0
		for ; received < round%7*5; received++ {
			testkit.Must(sub.Recv(f.Ctx)).Release()
		}
		if round%2 == 0 && round%len(queues) < 3 {
			testkit.OK(t, s.Close()) // for a FIFO it does as much
		} else {
			testkit.OK(t, sub.Drain())
		}
		for _, err := range sub.Samples(f.Ctx) {
			if err == nil {
				received++
			} else {
				testkit.Is(t, err, ipc.ErrDisconnected)
			}
		}
		reached := 0
		for _, pub := range pubs {
			var n int
			pub.Scan(&n)
			reached += n
		}
		if cfg == ipctest.Ring(16) {
			received += int(sub.Stats().Missed)
		}
		testkit.Equal(t, fmt.Sprint("accounted for in round ", round), received, reached)
		testkit.OK(t, s.Close())
	}
}
