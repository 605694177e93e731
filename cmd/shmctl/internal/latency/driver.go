package latency

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
)

const (
	// The times that a subject's slice and the floor's slice should take.
	subjectSliceTime = 1500 * time.Microsecond
	floorSliceTime   = 200 * time.Microsecond
	// settleTime is spent spinning between rounds, which end with the subjects that sleep.
	// Those wake the Go runtime's monitor thread, which shares the CPU and backs off slowly.
	settleTime = 8 * time.Millisecond
	// warmUpRounds are not recorded. They touch the pools and size the slices.
	warmUpRounds = 5

	// The number of round trips or messages in a slice starts at pacedSliceCount, and stays
	// there for a paced subject. For the others it can grow to maxSliceCount.
	pacedSliceCount = 20
	maxSliceCount   = 1 << 19
)

// The driver is the worker that requests slices and times them.
type driver struct {
	*worker
	nextCounts []int   // the count of each subject's next slice
	times      []int64 // the buffer behind slice.times
	floor      float64 // the latest, in ns; 0 on one CPU
	results    *results
}

// A slice is one timed stretch of one subject.
type slice struct {
	count   int // round trips or messages, without the lead-in
	elapsed time.Duration
	cpu     time.Duration // the driver's, for a paced subject
	allocs  uint64        // of both workers, with the lead-in
	times   []int64       // of each round trip or message; nil if only the ends were timed

	floorBefore, floorAfter float64
}

// A timing is a way to time a slice.
type timing int

const (
	endsOnly    timing = iota // for means
	eachMessage               // for percentiles
)

// timings lists the slices that a subject of each kind has in a round.
var timings = map[Kind][]timing{
	Latency:    {endsOnly, eachMessage},
	Throughput: {endsOnly},
	Paced:      {eachMessage},
}

func newDriver(w *worker) *driver {
	d := &driver{
		worker:     w,
		nextCounts: slices.Repeat([]int{pacedSliceCount}, len(w.subjects)),
		times:      make([]int64, maxSliceCount),
		results:    newResults(w.subjects),
	}
	clear(d.times) // takes the page faults before anything is timed
	return d
}

// measure runs rounds until the duration is over and at least one has been recorded. It
// then tells the echo to exit.
func (d *driver) measure() (Report, error) {
	runtime.GC()
	start := time.Now()
	for round := 0; round <= warmUpRounds || time.Since(start) < d.config.Duration; round++ {
		if err := d.runRound(round >= warmUpRounds); err != nil {
			return Report{}, err
		}
	}
	report := d.results.report()
	d.request(exitRequest, 0)
	return report, nil
}

// runRound times each subject in turn, so that all are measured under the same conditions
// of the host. It times the floor between the slices.
func (d *driver) runRound(record bool) error {
	for start := time.Now(); time.Since(start) < settleTime; {
		if err := d.timeFloor(); err != nil {
			return err
		}
	}
	for index, subject := range d.subjects {
		if subject.isFloor() {
			continue
		}
		for _, timing := range timings[subject.kind] {
			s, err := d.timeSlice(index, timing, subjectSliceTime)
			if err != nil {
				return fmt.Errorf("%s: %w", subject.name, err)
			}
			s.floorBefore = d.floor
			if err := d.timeFloor(); err != nil {
				return err
			}
			s.floorAfter = d.floor
			if record {
				d.results.add(index, s)
			}
		}
	}
	return nil
}

// timeFloor updates d.floor, unless there is only one CPU.
func (d *driver) timeFloor() error {
	if d.config.OneCPU {
		return nil
	}
	s, err := d.timeSlice(len(d.subjects)-1, endsOnly, floorSliceTime)
	d.floor = float64(s.elapsed) / float64(2*s.count)
	return err
}

// timeSlice times one slice of a subject, and sizes the next so that it takes about target.
func (d *driver) timeSlice(index int, timing timing, target time.Duration) (slice, error) {
	loop := d.loops[index]
	s := slice{count: d.nextCounts[index]}
	if timing == eachMessage {
		s.times = d.times[:s.count]
	}
	d.request(uint64(index), s.count)
	allocsBefore := d.allocations()
	d.await(&d.control.ready, d.sliceNumber)
	if err := loop(leadIn(s.count), nil); err != nil {
		return s, err
	}

	paced := d.subjects[index].kind == Paced
	var cpuBefore time.Duration
	if paced {
		cpuBefore = cpuTime()
	}
	start := clock.Now()
	if err := loop(s.count, s.times); err != nil {
		return s, err
	}
	s.elapsed = time.Duration(max(clock.Now()-start, 1))
	if paced {
		s.cpu = cpuTime() - cpuBefore
	} else {
		d.nextCounts[index] = s.countToTake(target)
	}

	d.control.timed.advanceTo(d.sliceNumber)
	s.allocs = d.allocations() - allocsBefore
	d.await(&d.control.finished, d.sliceNumber)
	s.allocs += d.control.echoAllocs.Load()
	return s, nil
}

// request tells the echo which subject the next slice is of, and how long it is.
func (d *driver) request(subject uint64, count int) {
	d.sliceNumber++
	d.control.subject.Store(subject)
	d.control.count.Store(uint64(count))
	d.control.requested.advanceTo(d.sliceNumber)
}

// countToTake returns the count at which a slice like s would take about target. It at
// most halves the count, so that one stall does not shrink the next slice to nothing.
func (s slice) countToTake(target time.Duration) int {
	exact := s.count * int(target) / int(s.elapsed)
	return max(1, s.count/2, min(exact, 8*s.count, maxSliceCount))
}

// cpuTime returns the CPU time that all of this process's threads have used.
func cpuTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // fails only for a bad clock
	return time.Duration(used.Nano())
}
