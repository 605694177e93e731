package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// BenchmarkStream publishes on one goroutine and receives on another.
func BenchmarkStream(b *testing.B) {
	for _, c := range []struct {
		name  string
		queue ipc.Queue
	}{{"fifo", ipc.FIFO(64)}, {"rendezvous", ipc.FIFO(0)}} {
		b.Run(c.name, func(b *testing.B) {
			eachSize(b, func(b *testing.B, size int) {
				p := newPair(b, key, ipc.PublisherConfig{}, ipc.SubscriberConfig{Queue: c.queue})
				p.stream(b, size, 1)
			})
		})
	}
}

// BenchmarkContended has that many goroutines share each of the two handles.
func BenchmarkContended(b *testing.B) {
	eachCount(b, []int{2, 8, 64}, func(b *testing.B, count int) {
		eachSize(b, func(b *testing.B, size int) {
			newPair(b, key, ipc.PublisherConfig{}, ipc.SubscriberConfig{Queue: ipc.FIFO(64)}).stream(b, size, count)
		})
	})
}

func (p pair) stream(b *testing.B, size, goroutines int) {
	payload := make([]byte, size)
	var running sync.WaitGroup
	b.ResetTimer()
	for i := range goroutines {
		share := (b.N + i) / goroutines
		running.Go(func() {
			for range share {
				must(p.pub.Put(ctx, payload))
			}
		})
		running.Go(func() {
			for range share {
				must(p.sub.Recv(ctx)).Release()
			}
		})
	}
	running.Wait()
}

// BenchmarkBlockedRecv reports what a thousand waiting receives cost the process,
// on one subscriber and on a thousand. An operation is a second of waiting.
func BenchmarkBlockedRecv(b *testing.B) {
	const receives = 1000
	eachCount(b, []int{1, receives}, func(b *testing.B, count int) {
		d := newDomain(b)
		subs := make([]*ipc.Subscriber, count)
		for i := range subs {
			subs[i] = must(d.receiving.DeclareSubscriber(fmt.Sprint("idle/", i), fifo))
		}
		waiting, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		for i := range receives {
			running.Go(func() {
				_, err := subs[i%count].Recv(waiting)
				verify(errors.Is(err, context.Canceled))
			})
		}
		time.Sleep(200 * time.Millisecond) // a receive spins before it blocks
		before := cpuTime()
		for b.Loop() {
			time.Sleep(time.Second)
		}
		b.ReportMetric(100*float64(cpuTime()-before)/float64(b.Elapsed()), "%core")
		b.ReportMetric(float64(len(must(os.ReadDir("/proc/self/task")))), "threads")
		b.ReportMetric(0, "ns/op")
	})
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	testkit.Check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
