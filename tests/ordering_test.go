package tests

import (
	"context"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestOrderHoldsAcrossProcesses(t *testing.T) {
	const publishers, rounds = 4, 300
	for name, cfg := range map[string]ipc.SubscriberConfig{"fifo": ipctest.FIFO(rounds), "ring": ipctest.Ring(rounds)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			eager, idle := f.Subscriber("order/*", cfg), f.Subscriber("order/*", cfg)
			check := func(sub *ipc.Subscriber) error {
				for i := range uint64(rounds) {
					s, err := sub.Recv(f.Ctx)
					if err != nil {
						return err
					}
					err = ipctest.Verify(s.Payload(), i, 16)
					s.Release()
					if err != nil {
						return fmt.Errorf("out of order: %w", err)
					}
				}
				return nil
			}
			read := concurrently(t, 1, func(int) error { return check(eager) })
			var pubs []remotePublisher
			for i := range rounds {
				if i%(rounds/publishers) == 0 { // they join while the stream runs
					pubs = append(pubs, f.remotePublisher(fmt.Sprint("order/", i), ipc.PublisherConfig{}))
				}
				pubs[ipctest.Sized(i)%len(pubs)].send(i, i, 16)
			}
			read()
			testkit.OK(t, check(idle))
		})
	}
}

func TestOrderHoldsAcrossPublishersWhileSubscriberIsStopped(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "fifo", 2)
	first := f.Publisher("k", ipc.PublisherConfig{})
	f.Put(first, "alone", 1)
	sub.receive("alone", 0)
	sub.Stop()
	f.Put(first, "1", 1)
	second := f.remotePublisher("k", ipc.PublisherConfig{})
	second.put(1, "2")
	f.Put(first, "3", 1)
	f.putIn(f.Open(), "k", "4", 1)
	second.put(1, "5")
	second.Kill()
	sub.Continue()
	for i := 1; i <= 5; i++ {
		sub.receive(fmt.Sprint(i), 0)
	}
}

func TestConcurrentBlockedPublishesKeepTheirOrder(t *testing.T) {
	for _, capacity := range []int{0, 1} {
		f := newFixture(t)
		sub := f.Subscriber("k", ipctest.FIFO(capacity))
		pub := f.Publisher("k", ipc.PublisherConfig{})
		f.putNumbers(pub, 1, capacity, 1)
		doomed, cancel := context.WithCancel(f.Ctx)
		var failing, succeeding []testkit.Pending
		for i := capacity + 1; i <= 20; i++ {
			failing = append(failing, f.blockedPut(doomed, pub, "cancelled", 0))
			succeeding = append(succeeding, f.blockedPut(f.Ctx, pub, fmt.Sprint(i), 1))
		}
		cancel()
		for _, put := range failing {
			testkit.Is(t, put.Wait(), context.Canceled)
		}
		for i := 1; i <= 20; i++ {
			sample := testkit.Must(sub.Recv(f.Ctx))
			testkit.Equal(t, "payload, sequence and missed",
				fmt.Sprintln(string(sample.Payload()), sample.Sequence(), sample.Missed()), fmt.Sprintln(i, i, 0))
			sample.Release()
		}
		for _, put := range succeeding {
			testkit.OK(t, put.Wait())
		}
		testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: 20, Subscribers: 1})
	}
}
