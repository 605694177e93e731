package tests

import (
	"fmt"
	"math"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestBadConfigsAreRefused(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	testkit.NoLeaks(t) // a refusal keeps nothing, even while the session lives
	refused := func(err error, words ...string) {
		t.Helper()
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, words...)
	}
	for _, n := range []int{-1, math.MinInt, 1 << 40, math.MaxInt} {
		for _, cfg := range []ipc.SubscriberConfig{ipctest.Ring(n), ipctest.FIFO(n)} {
			refused(testkit.ErrOf(s.DeclareSubscriber("the/key", cfg)), "the/key", "capacity", fmt.Sprint(n))
		}
		refused(testkit.ErrOf(s.DeclareSubscriber("the/key", ipc.SubscriberConfig{MaxHeld: n})), "MaxHeld")
		refused(testkit.ErrOf(ipc.Open(ipc.Config{Dir: f.Dir, PoolBytes: n})), "PoolBytes")
		refused(testkit.ErrOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{PoolBytes: n})), "the/key", "PoolBytes")
		refused(testkit.ErrOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{Slots: n, SlotBytes: 1})), "Slots")
		refused(testkit.ErrOf(s.DeclarePublisher("the/key", ipc.PublisherConfig{Slots: 1, SlotBytes: n})), "SlotBytes")
	}
	for _, cfg := range []ipc.SubscriberConfig{ipctest.Ring(1<<24 + 1), ipctest.FIFO(1<<24 + 1)} {
		refused(testkit.ErrOf(s.DeclareSubscriber("k", cfg)), "capacity")
	}
	for _, queue := range []ipc.Queue{ipc.Ring(1).BlockAtMost(0), ipc.FIFO(1).BlockAtMost(-1), ipc.Queue{}.BlockAtMost(1)} {
		refused(testkit.ErrOf(s.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: queue})))
	}
	refused(testkit.ErrOf(s.DeclareSubscriber("k", ipc.SubscriberConfig{Origin: ipc.Remote + 1})))
	for _, cfg := range []ipc.PublisherConfig{
		{Slots: 4}, {SlotBytes: 64}, {Slots: 4, SlotBytes: 64, PoolBytes: page}, {Slots: 1 << 24, SlotBytes: 1 << 36},
	} {
		refused(testkit.ErrOf(s.DeclarePublisher("k", cfg)), "Slot")
	}
	f.expectEntries(1)
}

func TestLargestQueuesAndPoolWork(t *testing.T) {
	testkit.SkipIfEmulated(t, "it cannot map hundreds of GiB")
	for name, c := range map[string]struct{ poolBytes, maxHeld int }{
		"default pool and MaxHeld": {},
		"largest pool and MaxHeld": {ipc.MaxPoolBytes, 1 << 24},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			ring := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.Ring(1 << 24), MaxHeld: c.maxHeld})
			fifo := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(1 << 24), MaxHeld: c.maxHeld})
			f.putNumbers(f.Publisher("k", ipc.PublisherConfig{PoolBytes: c.poolBytes}), 1, 2, 2)
			f.expectOnly(ring, "1", "2")
			f.expectOnly(fifo, "1", "2")
		})
	}
}
