package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

const nodes, keysPerNode = 256, 8

// node publishes on its own keys, and subscribes to the next node's.
func node(p *testkit.Parent) error {
	session := ipctest.Join(p)
	index := p.Int(1)
	var publishers []*ipc.Publisher
	for i := range keysPerNode {
		publishers = append(publishers, must(session.DeclarePublisher(fmt.Sprint("node/", index, "/", i), ipc.PublisherConfig{})))
		must(session.DeclareSubscriber(fmt.Sprint("node/", (index+1)%nodes, "/", i), fifo))
	}
	p.Send("declared")
	p.Expect("publish")
	for _, pub := range publishers {
		verify(must(pub.Put(ctx, make([]byte, small))) == 1)
	}
	p.Send("published")
	p.ReadLine()
	return nil
}

// BenchmarkShmctlLs lists 256 processes with 4,096 endpoints, all linked. An
// operation is shmctl from start to exit, or one call of ipc.Inspect.
func BenchmarkShmctlLs(b *testing.B) {
	program := buildShmctl(b)
	f := ipctest.NewUnchecked(b)
	var members []*testkit.Child
	for i := range nodes {
		members = append(members, f.Start("node", i))
		members[i].Expect("declared")
	}
	for _, member := range members {
		member.Send("publish")
		member.Expect("published")
	}
	b.Run("ls", func(b *testing.B) {
		var slowest time.Duration
		for b.Loop() {
			began := time.Now()
			listing := must(exec.Command(program, "ls", "--dir", f.Dir, "--timeout", "1m").Output())
			slowest = max(slowest, time.Since(began))
			testkit.Equal(b, "endpoints", bytes.Count(listing, []byte(" ok\n")), 2*nodes*keysPerNode)
		}
		b.ReportMetric(float64(slowest.Nanoseconds()), "max-ns/op")
	})
	b.Run("Inspect", func(b *testing.B) {
		for b.Loop() {
			snapshot := must(ipc.Inspect(ctx, ipc.InspectConfig{Dir: f.Dir, Timeout: time.Minute}))
			testkit.Equal(b, "subscribers", len(snapshot.Subscribers), nodes*keysPerNode)
		}
	})
}

// pinger is one side of a ping-pong of 64 B messages.
type pinger struct {
	pub     *ipc.Publisher
	sub     *ipc.Subscriber
	polls   bool
	payload [small]byte
}

func newPinger(s *ipc.Session, sends, receives, mode string) *pinger {
	return &pinger{
		pub:   must(s.DeclarePublisher(sends, ipc.PublisherConfig{Exclusive: true})),
		sub:   must(s.DeclareSubscriber(receives, ipc.SubscriberConfig{Exclusive: true})),
		polls: mode == "poll",
	}
}

func (p *pinger) send() { verify(must(p.pub.Put(ctx, p.payload[:])) == 1) }

func (p *pinger) receive() {
	for p.polls {
		if sample, err := p.sub.TryRecv(); !errors.Is(err, ipc.ErrEmpty) {
			must(sample, err).Release()
			return
		}
	}
	must(p.sub.Recv(ctx)).Release()
}

func ponger(p *testkit.Parent) error {
	side := newPinger(ipctest.Join(p), "pong", "ping", p.Args[1])
	p.Send("declared")
	for {
		side.receive()
		side.send()
	}
}

// p50 returns half the median round trip over a span of time.
func (p *pinger) p50(span time.Duration, trips []float64) float64 {
	for last, end := clock.Now(), clock.Now()+int64(span); last < end; {
		p.send()
		p.receive()
		now := clock.Now()
		trips = append(trips, float64(now-last))
		last = now
	}
	return median(trips) / 2
}

// BenchmarkLatencyUnderTop times a ping-pong between two processes, in slices
// with "shmctl top" running on a terminal and slices with it stopped. It looks
// twenty times as often as by default, so that every slice has a look.
func BenchmarkLatencyUnderTop(b *testing.B) {
	const slice = 50 * time.Millisecond
	program := buildShmctl(b)
	trips := make([]float64, 0, 1<<20)
	for _, mode := range []string{"poll", "block"} {
		b.Run(mode, func(b *testing.B) {
			f := ipctest.NewUnchecked(b)
			side := newPinger(f.Open(), "ping", "pong", mode)
			f.Start("ponger", mode).Expect("declared")
			top := startTop(b, exec.CommandContext(b.Context(), program, "top", "--dir", f.Dir, "--interval", slice.String()))
			var c comparison
			for b.Loop() {
				testkit.OK(b, top.Process.Signal(syscall.SIGSTOP))
				without := side.p50(slice, trips)
				testkit.OK(b, top.Process.Signal(syscall.SIGCONT))
				with := side.p50(slice, trips)
				c.add(with, without)
			}
			c.report(b)
		})
	}
}

// startTop returns once top has drawn its screen.
func startTop(b *testing.B, top *exec.Cmd) *exec.Cmd {
	top.Env = append(top.Environ(), "TERM=xterm")
	terminal := must(pty.StartWithSize(top, &pty.Winsize{Cols: 80, Rows: 24}))
	b.Cleanup(func() {
		_ = top.Wait()
		_ = terminal.Close()
	}) // its context has killed it
	screen := bufio.NewReader(terminal)
	must(screen.ReadString('%'))
	go io.Copy(io.Discard, screen) //nolint:errcheck // a terminal ends with an error
	return top
}
