package tests

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

const crowdSize = 1000

// blockedCrowd blocks a thousand receives over some subscribers, and counts its
// threads before and after they have each got a sample.
var blockedCrowd = role("blocked-crowd", func(p *testkit.Parent) error {
	s := join(p)
	subs := make([]*ipc.Subscriber, p.Int(1))
	for i := range subs {
		subs[i] = testkit.Must(s.DeclareSubscriber("k", fifoOf(1)))
	}
	threads := func() int { return len(testkit.Must(os.ReadDir("/proc/self/task"))) }
	var receives sync.WaitGroup
	for i := range crowdSize {
		ctx := &watchedContext{Context: context.Background(), waiting: make(chan struct{})}
		var cancel context.CancelFunc
		ctx.Context, cancel = context.WithCancel(ctx.Context)
		receives.Go(func() {
			defer cancel()
			testkit.Check(receiveText(ctx, subs[i%len(subs)], "wake"))
		})
		<-ctx.waiting
	}
	p.Send(threads())
	receives.Wait()
	p.Send(threads())
	return s.Close()
})

func TestThousandBlockedReceivesShareAFewThreads(t *testing.T) {
	for _, subscribers := range []int{1, crowdSize} {
		t.Run(fmt.Sprint(subscribers), func(t *testing.T) {
			f := newFixture(t)
			// The runtime starts threads of its own for each processor.
			crowd := testkit.StartWith(t, testkit.Options{Env: []string{"GOMAXPROCS=4"}}, blockedCrowd, f.dir, subscribers)
			var whileBlocked, afterwards int
			crowd.Scan(&whileBlocked)
			pub := f.publisher("k", ipc.PublisherConfig{})
			for range crowdSize / subscribers {
				f.put(pub, "wake", subscribers)
			}
			crowd.Scan(&afterwards)
			crowd.Finish()
			if max(whileBlocked, afterwards) >= 20 {
				t.Fatalf("%d threads while blocked and %d afterwards, want fewer than 20", whileBlocked, afterwards)
			}
		})
	}
}

func TestThousandIdlePublishersAreEachStillHeard(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriber("k/*", reportingEnds(ipc.FIFO(4)))
	s := f.open()
	idle := make([]*ipc.Publisher, crowdSize)
	for i := range idle {
		idle[i] = f.publisherIn(s, fmt.Sprint("k/", i), ipc.PublisherConfig{PoolBytes: 4096})
	}
	busy := f.publisher("k/busy", ipc.PublisherConfig{})
	testkit.Equal(t, "publishers", sub.Stats().Publishers, crowdSize+1)
	for range 500 { // long enough for the subscriber to stop polling the rest
		f.put(busy, "busy", 1)
		f.expectOnly(sub, "busy")
	}
	for i := range idle {
		f.put(idle[i*37%crowdSize], "rare", 1)
		f.put(busy, "busy", 1)
		f.expectOnly(sub, "rare", "busy")
	}
	testkit.OK(t, s.Close())
	for remaining := crowdSize; remaining > 0; remaining-- {
		_, err := sub.TryRecv()
		testkit.Mentions(t, err, fmt.Sprintf("closed; %d remain", remaining))
	}
	f.expectEmpty(sub)
}
