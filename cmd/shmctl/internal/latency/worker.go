package latency

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/shm"
)

// A workerConfig is what [Run] tells a worker, as JSON in its last argument.
type workerConfig struct {
	IsDriver   bool
	Dir        string // the private domain
	Duration   time.Duration
	Only       *regexp.Regexp
	OneCPU     bool // both workers are on the same CPU, so neither may spin
	CPUProfile string
}

// The descriptors that a worker inherits.
const (
	controlFD = 3 + iota
	socketFD
)

// A worker is the state that the driver and the echo each have.
type worker struct {
	config  workerConfig
	ctx     context.Context
	session *ipc.Session
	control *controlBlock
	socket  *os.File

	// Both workers open the same subjects in the same order, so an index names one. The
	// floor, if it can be measured, is the last.
	subjects []subject
	loops    []loop // this worker's loop for each subject

	sliceNumber  uint64 // of the present slice, counting from 1
	streamNumber uint64 // of the latest stream, counting from 1

	// These are kept here so that using them allocates nothing.
	sleeper  shm.Sleeper
	memStats runtime.MemStats
}

// RunWorker is the body of a process that [Run] has started with [Config.WorkerCommand].
// It takes that process's last argument and its standard output.
func RunWorker(argument string, out io.Writer) (err error) {
	// This is never cancelled, since Run kills its workers. It is here because it costs as
	// much to check as a user's context does.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w := &worker{ctx: ctx}
	if err := json.Unmarshal([]byte(argument), &w.config); err != nil || w.config.Only == nil {
		return fmt.Errorf("%q is not a benchmark's job", argument)
	}
	controlFile := os.NewFile(controlFD, "control")
	segment, err := shm.Attach(controlFile, controlFormat, shm.ReadWrite)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, segment.Close(), controlFile.Close()) }()
	w.control = controlBlockIn(segment)
	w.socket = os.NewFile(socketFD, "socket")
	w.session, err = ipc.Open(ipc.Config{Dir: w.config.Dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.session.Close()) }()
	if err := w.openSubjects(); err != nil {
		return err
	}
	if w.config.CPUProfile != "" {
		if err := startCPUProfile(w.config.CPUProfile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	if !w.config.IsDriver {
		return w.runEcho()
	}
	report, err := newDriver(w).measure()
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(report)
}

func startCPUProfile(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(file)
}

// openSubjects opens the selected subjects and the floor. With one CPU, it leaves out those that spin.
func (w *worker) openSubjects() error {
	for _, s := range append(selectSubjects(w.config.Only), floorSubject) {
		if s.spins && w.config.OneCPU {
			continue
		}
		loop, err := s.open(w, s)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		w.subjects = append(w.subjects, s)
		w.loops = append(w.loops, loop)
	}
	return nil
}

// declarePublisher declares a publisher, and waits for the other worker's subscriber.
func (w *worker) declarePublisher(key string, exclusive bool) (*ipc.Publisher, error) {
	publisher, err := w.session.DeclarePublisher(key, ipc.PublisherConfig{Exclusive: exclusive})
	if err != nil {
		return nil, err
	}
	return publisher, publisher.WaitSubscribers(w.ctx, 1)
}

// await waits for a counter to reach n. It spins if it has a CPU to itself, because a host
// is apt to move a virtual CPU that sleeps.
func (w *worker) await(c *counter, n uint64) {
	if w.config.OneCPU {
		c.sleepUntil(n, &w.sleeper)
	} else {
		c.spinUntil(n)
	}
}

// runEcho runs the echo's loop for each slice that the driver requests, until it is told to exit.
func (w *worker) runEcho() error {
	runtime.GC()
	for {
		w.sliceNumber++
		w.await(&w.control.requested, w.sliceNumber)
		index := w.control.subject.Load()
		if index == exitRequest {
			return nil
		}
		count := int(w.control.count.Load())
		loop := w.loops[index]
		allocsBefore := w.allocations()
		w.control.ready.advanceTo(w.sliceNumber)
		for _, n := range [...]int{leadIn(count), count} {
			if err := loop(n, nil); err != nil {
				return fmt.Errorf("%s: %w", w.subjects[index].name, err)
			}
		}
		// On one CPU, counting the allocations any sooner would add to the driver's time.
		w.await(&w.control.timed, w.sliceNumber)
		w.control.echoAllocs.Store(w.allocations() - allocsBefore)
		w.control.finished.advanceTo(w.sliceNumber)
	}
}

// leadIn returns how many untimed messages come before a slice of count messages. They
// refill the caches that the previous subject has used.
func leadIn(count int) int { return count / 16 }

// allocations returns how many objects this process has allocated so far.
func (w *worker) allocations() uint64 {
	runtime.ReadMemStats(&w.memStats)
	return w.memStats.Mallocs
}
