package bridge

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

// BenchmarkThroughput times a stream from a publisher through two bridges to a
// subscriber, alternately with one between two nats.go connections to the same server.
// "share" is the bridge's part of nats.go's rate.
func BenchmarkThroughput(b *testing.B) {
	// The server has a process, and the bridges and the four ends share this one.
	b.Run("in-process", func(b *testing.B) {
		compareSizes(b, func(b *testing.B, cpus cpuClocks) (near, far machine) {
			url := cpus.startServer(b)
			near, far = newMachine(b, url), newMachine(b, url)
			far.startBridge(Config{In: everything, heartbeat: time.Second})
			near.startBridge(Config{Out: everything, heartbeat: time.Second})
			return near, far
		})
	})
	// The server and each shmctl have a process, and the four ends share this one.
	for _, c := range []struct {
		name  string
		floor int // added to this process's heap, which makes collections rare and so speeds up the baseline
	}{{"processes", 0}, {"same-heap", HeapFloor}} {
		b.Run(c.name, func(b *testing.B) {
			shmctl := buildShmctl(b)
			defer runtime.KeepAlive(make([]byte, c.floor))
			compareSizes(b, func(b *testing.B, cpus cpuClocks) (near, far machine) {
				url := cpus.startServer(b)
				near, far = newMachine(b, url), newMachine(b, url)
				cpus.startBridge(b, "in", shmctl, "--server", url, "--dir", far.Dir, "--in", "**")
				cpus.startBridge(b, "out", shmctl, "--server", url, "--dir", near.Dir, "--out", "**")
				return near, far
			})
		})
	}
}

func buildShmctl(b *testing.B) (program string) {
	program = filepath.Join(b.TempDir(), "program")
	if output, err := exec.Command("go", "build", "-o", program, "../..").CombinedOutput(); err != nil {
		b.Fatalf("building shmctl: %v\n%s", err, output)
	}
	return program
}

// cpuClocks names the CPU clock of each process.
type cpuClocks map[string]int32

// read returns nanoseconds, by the unit that they are reported in.
func (c cpuClocks) read() map[string]int64 {
	times := map[string]int64{"ns/op": clock.Machine()}
	for name, id := range c {
		var t unix.Timespec
		testkit.Check(unix.ClockGettime(id, &t))
		times[name+"-cpu-ns/op"] = t.Nano()
	}
	return times
}

// add makes a process's clock ID as clock_getcpuclockid does.
func (c cpuClocks) add(name string, pid int) { c[name] = int32(^pid<<3 | 2) }

// startServer starts a server, adds its clock, and returns its URL.
func (c cpuClocks) startServer(b *testing.B) string {
	s := natstest.Start(b, natstest.Options{})
	c.add("server", s.Pid())
	return s.DirectURL()
}

// startBridge starts shmctl bridge, adds its clock, and waits until it has connected.
func (c cpuClocks) startBridge(b *testing.B, name, shmctl string, args ...string) {
	cmd := exec.CommandContext(b.Context(), shmctl, append([]string{"bridge"}, args...)...)
	cmd.Env = []string{} // so that no NATS variable applies
	lines := bufio.NewScanner(testkit.Must(cmd.StderrPipe()))
	testkit.OK(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	c.add(name, cmd.Process.Pid)
	for lines.Scan() {
		if strings.Contains(lines.Text(), "connected to ") {
			return
		}
	}
	b.Fatalf("%q ended early", args)
}

// compareSizes reports, for each size of payload, the medians of the bridges' figures and the baseline's.
func compareSizes(b *testing.B, setUp func(*testing.B, cpuClocks) (near, far machine)) {
	for _, c := range []struct {
		name string
		size int
	}{{"64B", 64}, {"4KiB", 4 << 10}, {"512KiB", 512 << 10}, {"6MiB", 6 << 20}} {
		b.Run(c.name, func(b *testing.B) {
			cpus := cpuClocks{"self": unix.CLOCK_PROCESS_CPUTIME_ID}
			near, far := setUp(b, cpus)
			payload := noise(c.size)
			bridged := bridgeLoad(b, near, far, payload)
			baseline := natsLoad(b, near.serverURL, payload)
			bridged.measure(b, cpus) // to warm up
			baseline.measure(b, cpus)
			results := map[string][]float64{}
			for b.Loop() {
				ours := bridged.measure(b, cpus)
				theirs := baseline.measure(b, cpus)
				results["share"] = append(results["share"], theirs["ns/op"]/ours["ns/op"])
				for unit := range ours {
					results[unit] = append(results[unit], ours[unit])
					results["base-"+unit] = append(results["base-"+unit], theirs[unit])
				}
			}
			for unit, values := range results {
				slices.Sort(values)
				b.ReportMetric(values[len(values)/2], unit)
			}
		})
	}
}

const (
	stepsInFlight    = 4
	stepsInRound     = 16
	maxBytesInFlight = 24 << 20
)

// load is a producer and a consumer that work at once. Neither path pushes back on its
// producer before it drops, so a window of steps bounds what is on the way.
type load struct {
	step     int // in samples
	send     func()
	received int
	arrived  chan struct{} // after each step
}

func newLoad(payload []byte) *load {
	inFlight := min(DefaultQueue, maxBytesInFlight/len(payload))
	return &load{step: inFlight / stepsInFlight, arrived: make(chan struct{}, stepsInFlight)}
}

func (l *load) receive() {
	l.received++
	if l.received%l.step == 0 {
		l.arrived <- struct{}{}
	}
}

// measure runs one round, and returns the nanoseconds for each sample by each clock.
func (l *load) measure(b *testing.B, cpus cpuClocks) map[string]float64 {
	lost := time.After(10 * time.Second)
	before := cpus.read()
	for i := range stepsInRound + stepsInFlight {
		if i >= stepsInFlight {
			select {
			case <-l.arrived:
			case <-lost:
				b.Fatal("some samples never came")
			}
		}
		for n := 0; n < l.step && i < stepsInRound; n++ {
			l.send()
		}
	}
	each := map[string]float64{}
	for unit, after := range cpus.read() {
		each[unit] = float64(after-before[unit]) / float64(stepsInRound*l.step)
	}
	return each
}

func bridgeLoad(b *testing.B, near, far machine, payload []byte) *load {
	l := newLoad(payload)
	ctx := b.Context()
	pub := near.publisher("bench/k")
	sub := far.listen("bench/k", stepsInFlight*l.step)
	l.send = func() { testkit.Must(pub.Put(ctx, payload)) }
	var consumer sync.WaitGroup
	b.Cleanup(consumer.Wait)
	consumer.Go(func() {
		for {
			s, err := sub.Recv(ctx)
			if err != nil {
				return
			}
			s.Release()
			l.receive()
		}
	})
	return l
}

// natsLoad sends a payload above max_payload in pieces, and does not rejoin them.
func natsLoad(b *testing.B, url string, payload []byte) *load {
	const subject = "baseline.bench.k" // as long as the bridge's
	from := testkit.Must(nats.Connect(url, nats.NoReconnect()))
	to := testkit.Must(nats.Connect(url, nats.NoReconnect()))
	b.Cleanup(from.Close)
	b.Cleanup(to.Close)
	l := newLoad(payload)
	pieces := slices.Collect(slices.Chunk(payload, int(from.MaxPayload())))
	got := 0
	testkit.Must(to.Subscribe(subject, func(*nats.Msg) {
		got++
		if got == len(pieces) {
			got = 0
			l.receive()
		}
	}))
	testkit.OK(b, to.Flush())
	l.send = func() {
		for _, piece := range pieces {
			testkit.Check(from.Publish(subject, piece))
		}
	}
	return l
}
