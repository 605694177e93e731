package bench

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// stuckSubscriber never receives. The kernel closes a dead process's files one by
// one, so it keeps a pipe on either side of its link's descriptor.
func stuckSubscriber(p *testkit.Parent) error {
	const second, high = 4, 512
	testkit.Check(errors.Join(unix.Dup3(second, high, 0), unix.Close(second)))
	session := ipctest.Join(p)
	sub := must(session.DeclareSubscriber(key, ipc.SubscriberConfig{Queue: ipc.FIFO(1)}))
	p.Send("declared")
	p.Expect("count")
	p.Send(sub.Stats().Waiting)
	p.ReadLine()
	return nil
}

// BenchmarkRecovery kills a subscriber for which a publisher waits, and measures
// until the publish returns: from the kernel's notice, which is when a thread in
// poll(2) first sees a pipe of that process close, and from the kill(2) call.
func BenchmarkRecovery(b *testing.B) {
	f := ipctest.NewUnchecked(b)
	pub := must(f.Open().DeclarePublisher(key, ipc.PublisherConfig{}))
	var fromNotice, fromKill []time.Duration
	for b.Loop() {
		killed, noticed, resumed := recoverOnce(b, f, pub)
		fromNotice = append(fromNotice, resumed.Sub(noticed))
		fromKill = append(fromKill, resumed.Sub(killed))
	}
	quantile := func(times []time.Duration, percent int) float64 {
		slices.Sort(times)
		return float64(times[(len(times)-1)*percent/100])
	}
	b.ReportMetric(quantile(fromNotice, 50), "ns/op")
	b.ReportMetric(quantile(fromNotice, 90), "p90-ns")
	b.ReportMetric(quantile(fromNotice, 99), "p99-ns")
	b.ReportMetric(quantile(fromKill, 50), "from-kill-ns")
}

// recoverOnce starts a subscriber, has a publish wait for it, and kills it.
func recoverOnce(b *testing.B, f *ipctest.Fixture, pub *ipc.Publisher) (killed, noticed, resumed time.Time) {
	var (
		watched []unix.PollFd
		given   []*os.File
	)
	for range 2 {
		r, w, err := os.Pipe()
		testkit.OK(b, err)
		defer r.Close() //nolint:errcheck // only watched
		watched, given = append(watched, unix.PollFd{Fd: int32(r.Fd())}), append(given, w)
	}
	child := f.StartWith(testkit.Options{Files: given}, "stuck")
	testkit.OK(b, errors.Join(given[0].Close(), given[1].Close()))
	child.Expect("declared")
	verify(must(pub.Put(ctx, nil)) == 1)
	child.Send("count")
	child.Expect(1)

	notice, resumption := make(chan time.Time, 1), make(chan time.Time, 1)
	go func() {
		for closed := 0; closed <= 0; { // a signal ends the call too
			closed, _ = unix.Poll(watched, -1)
		}
		notice <- time.Now()
	}()
	go func() {
		reached := must(pub.Put(ctx, nil))
		resumption <- time.Now()
		verify(reached == 0)
	}()
	// Past the publisher's early looks, so that only the death can wake it soon.
	time.Sleep(15 * time.Millisecond)
	killed = time.Now()
	child.Signal(unix.SIGKILL)
	noticed, resumed = <-notice, <-resumption
	child.Wait()
	return killed, noticed, resumed
}
