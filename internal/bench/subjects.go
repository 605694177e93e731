package bench

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// Kind says what a row measures.
type Kind string

// The kinds.
const (
	Latency    Kind = "latency"    // half a round trip, back to back
	Throughput Kind = "throughput" // time per message of a one-way stream
	Paced      Kind = "paced"      // from the intended send time to the receiver, at 1 kHz
)

// loop is one side's part in n round trips or messages. Both sides are called
// with the same n. If times is not nil, the driver puts in it how long each took.
type loop func(n int, times []int64) error

// subject is one thing to time.
type subject struct {
	name  string
	kind  Kind
	bytes int
	spins bool // it never gives up its CPU, so it needs two
	// open runs on both sides at once, and returns the loop for that side.
	open func(*side, subject) (loop, error)
}

var sizes = []struct {
	name  string
	bytes int
}{{"64B", 64}, {"4KiB", 4 << 10}, {"64KiB", 64 << 10}, {"4MiB", 4 << 20}}

// subjects returns those whose names match, in the order that they run. The
// ones that sleep come last: see settleTime.
func subjects(only *regexp.Regexp) []subject {
	var all []subject
	everySize := func(name string, spins bool, open func(*side, subject) (loop, error)) {
		for _, size := range sizes {
			all = append(all, subject{fmt.Sprintf("%s/%s", name, size.name), Latency, size.bytes, spins, open})
		}
	}
	small := func(name string, kind Kind, open func(*side, subject) (loop, error)) {
		all = append(all, subject{name: name, kind: kind, bytes: touched, open: open})
	}
	everySize("poll/exclusive", true, pingPong{poll: true, exclusive: true}.open)
	everySize("poll/default", true, pingPong{poll: true}.open)
	everySize("block/exclusive", false, pingPong{exclusive: true}.open)
	everySize("block/default", false, pingPong{}.open)
	small("stream/exclusive", Throughput, stream{exclusive: true}.open)
	small("stream/default", Throughput, stream{}.open)
	small("stream/exclusive/batch64", Throughput, stream{exclusive: true, batched: true}.open)
	small("stream/default/batch64", Throughput, stream{batched: true}.open)
	small("stream/socket", Throughput, openSocketStream)
	everySize("socket", false, openSocketPingPong)
	small("paced/block", Paced, openPacedRecv)
	small("paced/futex", Paced, openPacedFutex)
	return slices.DeleteFunc(all, func(s subject) bool { return !only.MatchString(s.name) })
}

// Names returns the names of the rows that match.
func Names(only *regexp.Regexp) (names []string) {
	for _, s := range subjects(only) {
		names = append(names, s.name)
	}
	return names
}

// laps times each round trip with one clock read, or does nothing.
type laps struct {
	times []int64
	last  int64
}

func startLaps(times []int64) laps {
	if times == nil {
		return laps{}
	}
	return laps{times, clock.Now()}
}

func (l *laps) mark(i int) {
	if l.times != nil {
		l.record(i)
	}
}

func (l *laps) record(i int) {
	now := clock.Now()
	l.times[i], l.last = now-l.last, now
}
