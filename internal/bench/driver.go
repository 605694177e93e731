package bench

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
)

const (
	sliceTime = 1500 * time.Microsecond
	floorTime = 200 * time.Microsecond
	// settleTime is spent spinning after the subjects that sleep. They rouse the
	// Go runtime's monitor thread, which shares the CPU and calms down slowly.
	settleTime = 8 * time.Millisecond
	// warmPasses are not recorded. They touch the pools and size the slices.
	warmPasses = 5

	pacedCount = 20
	maxCount   = 1 << 19
)

// driver orders slices and times them.
type driver struct {
	*side
	counts []int // the size of each subject's next slice
	times  []int64
	floor  float64 // the latest, in ns; 0 on one CPU
	tally  *tally
}

// slice is one timed stretch of one subject.
type slice struct {
	count                   int
	elapsed, cpu            time.Duration
	allocs                  uint64  // of both sides, lead-in included
	times                   []int64 // nil if only its ends were timed
	floorBefore, floorAfter float64
}

func newDriver(s *side) *driver {
	d := &driver{side: s, times: make([]int64, maxCount), tally: newTally(s.subjects)}
	clear(d.times) // takes the page faults now
	for range s.subjects {
		d.counts = append(d.counts, pacedCount)
	}
	return d
}

func (d *driver) measure() (Report, error) {
	runtime.GC()
	start := time.Now()
	for pass := 0; pass <= warmPasses || time.Since(start) < d.Duration; pass++ {
		if err := d.pass(pass >= warmPasses); err != nil {
			return Report{}, err
		}
	}
	return d.tally.report(), nil
}

// pass gives each subject its turn, so that all meet the same moods of the host.
func (d *driver) pass(record bool) error {
	for start := time.Now(); time.Since(start) < settleTime; {
		if err := d.timeFloor(); err != nil {
			return err
		}
	}
	for index, subject := range d.subjects {
		if subject.name == floorSubject.name {
			continue
		}
		for _, each := range timings[subject.kind] {
			before := d.floor
			slice, err := d.run(index, each, sliceTime)
			if err != nil {
				return fmt.Errorf("%s: %w", subject.name, err)
			}
			if err := d.timeFloor(); err != nil {
				return err
			}
			if record {
				slice.floorBefore, slice.floorAfter = before, d.floor
				d.tally.add(index, slice)
			}
		}
	}
	return nil
}

// timings lists a kind's slices in a pass, by whether they time each message.
var timings = map[Kind][]bool{Latency: {false, true}, Throughput: {false}, Paced: {true}}

func (d *driver) timeFloor() error {
	if d.OneCPU {
		return nil
	}
	slice, err := d.run(len(d.subjects)-1, false, floorTime)
	d.floor = float64(slice.elapsed) / float64(2*slice.count)
	return err
}

// run times one slice, and sizes the subject's next one to last about target.
func (d *driver) run(index int, timeEach bool, target time.Duration) (slice, error) {
	loop, s := d.loops[index], slice{count: d.counts[index]}
	if timeEach {
		s.times = d.times[:s.count]
	}
	d.order(uint64(index), s.count)
	allocs := d.allocations()
	d.await(&d.board.ready, d.slices)
	if err := loop(leadIn(s.count), nil); err != nil {
		return s, err
	}

	paced := d.subjects[index].kind == Paced
	var cpu time.Duration
	if paced {
		cpu = cpuTime()
	}
	start := clock.Now()
	if err := loop(s.count, s.times); err != nil {
		return s, err
	}
	s.elapsed = time.Duration(max(clock.Now()-start, 1))
	if paced {
		s.cpu = cpuTime() - cpu
	} else {
		// One stall must not shrink the next slice to nothing.
		fit := s.count * int(target) / int(s.elapsed)
		d.counts[index] = max(1, s.count/2, min(fit, 8*s.count, maxCount))
	}

	d.board.timed.post(d.slices)
	s.allocs = d.allocations() - allocs
	d.await(&d.board.finished, d.slices)
	s.allocs += d.board.echoAllocs.Load()
	return s, nil
}

// cpuTime returns what all of this process's threads have used.
func cpuTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // fails only for a bad clock
	return time.Duration(now.Nano())
}
