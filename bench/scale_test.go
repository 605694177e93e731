package bench

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// BenchmarkFanOut loans one message, which every subscriber receives. The
// baseline has one subscriber.
func BenchmarkFanOut(b *testing.B) {
	eachCount(b, []int{1, 8, 64}, func(b *testing.B, count int) {
		eachSize(b, func(b *testing.B, size int) { compare(b, fanOut(b, count, size), fanOut(b, 1, size)) })
	})
}

func fanOut(b *testing.B, count, size int) work {
	p := plainPair(b)
	subs := []*ipc.Subscriber{p.sub}
	for len(subs) < count {
		subs = append(subs, must(p.receiving.DeclareSubscriber(key, fifo)))
	}
	return func(n int) {
		for range n {
			must(p.pub.Publish(ctx, must(p.pub.Loan(ctx, size))))
			for _, sub := range subs {
				must(sub.TryRecv()).Release()
			}
		}
	}
}

var fanIns = []int{1, 10, 100, 1000}

// fanIn returns a pair and all its publishers, each of which has sent a message.
func fanIn(b *testing.B, count int) (pair, []*ipc.Publisher) {
	p := plainPair(b)
	pubs := []*ipc.Publisher{p.pub}
	for len(pubs) < count {
		pubs = append(pubs, must(p.sending.DeclarePublisher(key, ipc.PublisherConfig{})))
	}
	for _, pub := range pubs {
		must(pub.Put(ctx, nil))
		must(p.sub.Recv(ctx)).Release()
	}
	return p, pubs
}

// BenchmarkFanInIdle has one publisher send while the rest stay matched.
func BenchmarkFanInIdle(b *testing.B) {
	eachCount(b, fanIns, func(b *testing.B, count int) {
		p, _ := fanIn(b, count)
		compare(b, p.puts(small), plainPair(b).puts(small))
	})
}

// BenchmarkFanInBusy keeps a message from every publisher in the queue.
func BenchmarkFanInBusy(b *testing.B) {
	eachCount(b, fanIns, func(b *testing.B, count int) {
		p, pubs := fanIn(b, count)
		payload := make([]byte, small)
		next := 0
		for _, pub := range pubs {
			must(pub.Put(ctx, payload))
		}
		rotate := func(n int) {
			for range n {
				must(p.sub.TryRecv()).Release()
				must(pubs[next].Put(ctx, payload))
				next++
				if next == count {
					next = 0
				}
			}
		}
		rotate(64 * count) // until every pool has stopped growing
		compare(b, rotate, plainPair(b).puts(small))
	})
}

// BenchmarkPutDuringAdds reports the longest Put of a publisher with 100,000 keys of history, while
// a Ring adds 200 key expressions.
func BenchmarkPutDuringAdds(b *testing.B) {
	for name, format := range map[string]string{"keys": "md/%d/last", "wildcards": "*/%d/**", "partial": "md/$*x%d/*"} {
		b.Run(name, func(b *testing.B) {
			f := ipctest.NewUnchecked(b)
			pub := must(f.Open().DeclarePublisher("md/**", ipc.PublisherConfig{History: 1}))
			for i := range 100_000 {
				must(pub.Put(ctx, nil, ipc.WithKey(fmt.Sprint("md/", i, "/last"))))
			}
			var longest []float64
			for b.Loop() {
				sub := must(f.Open().DeclareSubscriber("md/none", ipc.SubscriberConfig{}))
				var added atomic.Bool
				go func() {
					for i := range 200 {
						verify(sub.Add(fmt.Sprintf(format, i)) == nil)
					}
					added.Store(true)
				}()
				var slowest time.Duration
				for last := false; !last; {
					last = added.Load()
					began := time.Now()
					must(pub.Put(ctx, nil, ipc.WithKey("md/live")))
					slowest = max(slowest, time.Since(began))
				}
				longest = append(longest, float64(slowest.Microseconds()))
				verify(sub.Close() == nil)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(longest), "longest-µs")
		})
	}
}
