package tests

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

const crowdSize = 1000

// blockedCrowd blocks a thousand receives over some subscribers, and counts its
// threads before and after they have each got a sample.
var blockedCrowd = testkit.Role("blocked-crowd", func(p *testkit.Parent) error {
	s := ipctest.Join(p)
	subs := make([]*ipc.Subscriber, p.Int(1))
	for i := range subs {
		subs[i] = testkit.Must(s.DeclareSubscriber("k", ipctest.FIFO(1)))
	}
	threads := func() int { return len(testkit.Must(os.ReadDir("/proc/self/task"))) }
	var receives sync.WaitGroup
	for i := range crowdSize {
		ctx, cancel := context.WithCancel(context.Background())
		watched, waiting := testkit.Watch(ctx)
		receives.Go(func() {
			defer cancel()
			testkit.Check(receiveText(watched, subs[i%len(subs)], "wake"))
		})
		<-waiting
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
			crowd := testkit.StartWith(t, testkit.Options{Env: []string{"GOMAXPROCS=4"}}, blockedCrowd, f.Dir, subscribers)
			var whileBlocked, afterwards int
			crowd.Scan(&whileBlocked)
			pub := f.Publisher("k", ipc.PublisherConfig{})
			for range crowdSize / subscribers {
				f.Put(pub, "wake", subscribers)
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
	sub := f.Subscriber("k/*", reportingEnds(ipc.FIFO(4)))
	s := f.Open()
	idle := make([]*ipc.Publisher, crowdSize)
	for i := range idle {
		idle[i] = f.PublisherIn(s, fmt.Sprint("k/", i), ipc.PublisherConfig{PoolBytes: 4096})
	}
	busy := f.Publisher("k/busy", ipc.PublisherConfig{})
	testkit.Equal(t, "publishers", sub.Stats().Publishers, crowdSize+1)
	for range 500 { // long enough for the subscriber to stop polling the rest
		f.Put(busy, "busy", 1)
		f.expectOnly(sub, "busy")
	}
	for i := range idle {
		f.Put(idle[i*37%crowdSize], "rare", 1)
		f.Put(busy, "busy", 1)
		f.expectOnly(sub, "rare", "busy")
	}
	testkit.OK(t, s.Close())
	for remaining := crowdSize; remaining > 0; remaining-- {
		_, err := sub.TryRecv()
		testkit.Mentions(t, err, fmt.Sprintf("closed; %d remain", remaining))
	}
	f.ExpectEmpty(sub)
}
