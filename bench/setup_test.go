package bench

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// BenchmarkSetUp builds a domain of a usual size and one of ten times that, up
// to a first message over each link. It reports the time, heap and shared memory
// for each unit, which stay level if the totals are linear.
func BenchmarkSetUp(b *testing.B) {
	for _, shape := range []struct {
		name  string
		usual int
		build func(d domain, n int)
	}{
		{"topics", 400, func(d domain, n int) {
			for i := range n {
				topic := fmt.Sprint("topic/", i)
				sub := must(d.receiving.DeclareSubscriber(topic, fifo))
				sendFirst(must(d.sending.DeclarePublisher(topic, ipc.PublisherConfig{})), sub)
			}
		}},
		{"expressions", 400, func(d domain, n int) {
			sub := must(d.receiving.DeclareSubscriber(key, fifo))
			for i := range n {
				topic := fmt.Sprint("topic/", i)
				pub := must(d.sending.DeclarePublisher(topic, ipc.PublisherConfig{}))
				verify(sub.Add(topic) == nil)
				sendFirst(pub, sub)
			}
		}},
		{"publishers", 400, func(d domain, n int) {
			sub := must(d.receiving.DeclareSubscriber(key, fifo))
			for range n {
				sendFirst(must(d.sending.DeclarePublisher(key, ipc.PublisherConfig{})), sub)
			}
		}},
		{"subscribers", 400, func(d domain, n int) {
			pub := must(d.sending.DeclarePublisher(key, ipc.PublisherConfig{}))
			subs := make([]*ipc.Subscriber, n)
			for i := range subs {
				subs[i] = must(d.receiving.DeclareSubscriber(key, fifo))
			}
			sendFirst(pub, subs...)
		}},
	} {
		b.Run(shape.name, func(b *testing.B) {
			eachCount(b, []int{shape.usual, 10 * shape.usual}, func(b *testing.B, n int) {
				perUnit(b, n, func() (build, tearDown func()) {
					d := newDomain(b)
					return func() { shape.build(d, n) }, func() { verify(d.sending.Close() == nil && d.receiving.Close() == nil) }
				})
			})
		})
	}
}

// BenchmarkJoin is one more process's set-up in a domain of so many sessions,
// each with a subscriber that it reaches. The unit is one of those.
func BenchmarkJoin(b *testing.B) {
	eachCount(b, []int{26, 260}, func(b *testing.B, n int) {
		f := ipctest.NewUnchecked(b)
		subs := make([]*ipc.Subscriber, n)
		for i := range subs {
			subs[i] = must(f.Open().DeclareSubscriber(key, fifo))
		}
		perUnit(b, n, func() (build, tearDown func()) {
			var s *ipc.Session
			build = func() {
				s = must(ipc.Open(ipc.Config{Dir: f.Dir}))
				sendFirst(must(s.DeclarePublisher(key, ipc.PublisherConfig{})), subs...)
			}
			return build, func() {
				verify(s.Close() == nil)
				for _, sub := range subs {
					verify(sub.Stats().Publishers == 0)
				}
			}
		})
	})
}

// sendFirst passes a first message to each subscriber, which makes their links.
func sendFirst(pub *ipc.Publisher, subs ...*ipc.Subscriber) {
	verify(must(pub.Put(ctx, nil)) == len(subs))
	for _, sub := range subs {
		must(sub.TryRecv()).Release()
	}
}

// perUnit measures a build, and reports the medians of its costs divided by units.
// Shared memory counts once for each end that maps it.
func perUnit(b *testing.B, units int, prepare func() (build, tearDown func())) {
	var times, cpus, heaps, shares []float64
	for b.Loop() {
		build, tearDown := prepare()
		heapBefore, sharedBefore := memory()
		began := time.Now()
		cpuBefore := cpuTime()
		build()
		times = append(times, float64(time.Since(began).Microseconds()))
		cpus = append(cpus, float64((cpuTime() - cpuBefore).Microseconds()))
		heap, shared := memory()
		heaps, shares = append(heaps, heap-heapBefore), append(shares, shared-sharedBefore)
		tearDown()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times)/float64(units), "µs/unit")
	b.ReportMetric(median(cpus)/float64(units), "cpu-µs/unit")
	b.ReportMetric(median(heaps)/float64(units), "heap-B/unit")
	b.ReportMetric(median(shares)/float64(units), "shared-B/unit")
}

func memory() (heap, shared float64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc), float64(testkit.ProcStatusBytes(os.Getpid(), "RssShmem"))
}
