package bench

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

// job is what Run tells a side.
type job struct {
	Driver     bool
	Dir        string
	Duration   time.Duration
	Only       *regexp.Regexp
	OneCPU     bool
	CPUProfile string
}

// The descriptors that a side inherits.
const (
	boardFD = 3 + iota
	socketFD
)

// stop, in place of a subject's index, ends the echo.
const stop = ^uint64(0)

// side is one of the two pinned processes.
type side struct {
	job
	ctx     context.Context
	session *ipc.Session
	board   *board
	socket  *os.File
	sleeper shm.Sleeper
	memory  runtime.MemStats

	subjects []subject
	loops    []loop
	slices   uint64
	streams  uint64
}

// Work is the body of a process that [Run] has started with [Options.Worker].
// It takes that process's last argument and its standard output.
func Work(argument string, out io.Writer) (err error) {
	// Never cancelled, since Run kills, but as costly to check as a user's.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s := &side{ctx: ctx}
	if err := json.Unmarshal([]byte(argument), &s.job); err != nil || s.Only == nil {
		return fmt.Errorf("%q is not a benchmark's job", argument)
	}
	boardFile := os.NewFile(boardFD, "board")
	segment, err := shm.Attach(boardFile, boardFormat, shm.ReadWrite)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, segment.Close(), boardFile.Close()) }()
	s.board, s.socket = boardIn(segment), os.NewFile(socketFD, "socket")
	if s.session, err = ipc.Open(ipc.Config{Dir: s.Dir}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.session.Close()) }()
	if err := s.openSubjects(); err != nil {
		return err
	}
	if s.CPUProfile != "" {
		file, err := os.Create(s.CPUProfile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if !s.Driver {
		return s.echo()
	}
	report, err := newDriver(s).measure()
	if err != nil {
		return err
	}
	s.order(stop, 0)
	return json.NewEncoder(out).Encode(report)
}

// openSubjects opens those that can run here. The floor, if it can, is the last.
func (s *side) openSubjects() error {
	for _, subject := range append(subjects(s.Only), floorSubject) {
		if subject.spins && s.OneCPU {
			continue
		}
		loop, err := subject.open(s, subject)
		if err != nil {
			return fmt.Errorf("%s: %w", subject.name, err)
		}
		s.subjects, s.loops = append(s.subjects, subject), append(s.loops, loop)
	}
	return nil
}

// publisher declares one, and waits for the other side's subscriber.
func (s *side) publisher(key string, exclusive bool) (*ipc.Publisher, error) {
	publisher, err := s.session.DeclarePublisher(key, ipc.PublisherConfig{Exclusive: exclusive})
	if err != nil {
		return nil, err
	}
	return publisher, publisher.WaitSubscribers(s.ctx, 1)
}

// await spins if it can: a host is apt to move a virtual CPU that sleeps.
func (s *side) await(c *counter, n uint64) {
	if s.OneCPU {
		c.sleep(&s.sleeper, n)
	} else {
		c.spin(n)
	}
}

func (s *side) order(subject uint64, count int) {
	s.slices++
	s.board.subject.Store(subject)
	s.board.count.Store(uint64(count))
	s.board.ordered.post(s.slices)
}

// echo plays its part in each slice that the driver orders.
func (s *side) echo() error {
	runtime.GC()
	for {
		s.slices++
		s.await(&s.board.ordered, s.slices)
		index, count := s.board.subject.Load(), int(s.board.count.Load())
		if index == stop {
			return nil
		}
		loop, before := s.loops[index], s.allocations()
		s.board.ready.post(s.slices)
		for _, n := range [...]int{leadIn(count), count} {
			if err := loop(n, nil); err != nil {
				return fmt.Errorf("%s: %w", s.subjects[index].name, err)
			}
		}
		s.await(&s.board.timed, s.slices) // on one CPU, counting would be timed too
		s.board.echoAllocs.Store(s.allocations() - before)
		s.board.finished.post(s.slices)
	}
}

// leadIn is how many untimed messages start a slice, to refill the caches that
// the subject before has used.
func leadIn(count int) int { return count / 16 }

func (s *side) allocations() uint64 {
	runtime.ReadMemStats(&s.memory)
	return s.memory.Mallocs
}
