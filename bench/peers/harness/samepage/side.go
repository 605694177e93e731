package main

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// spinTime is how long before a paced message is due the sender stops sleeping.
const spinTime = int64(200 * time.Microsecond)

// pacedPeriods has the time between messages of each paced mode.
var pacedPeriods = map[string]time.Duration{"paced": time.Millisecond, "paced20k": 50 * time.Microsecond}

// side is the driver or the echo. It runs the loop that its mode asks for.
type side struct {
	arguments
	*endpoint
}

// connect exchanges the first messages, and returns once they have passed. It blocks for
// them in every mode: a loop that polls would keep the session's goroutines from linking.
func (s *side) connect() {
	if s.mode == "start" && !s.driver {
		s.receiveNext()
		fmt.Println(clock.Now())
		return
	}
	must(s.publisher.WaitSubscribers(s.ctx, 1))
	switch {
	case s.mode == "start":
		s.sendNext()
	case s.streams():
		s.stream(1)
	default:
		s.roundTrips(1)
	}
	s.polls = s.mode == "poll" || s.streams()
}

// runSlice runs n round trips or messages after a warm-up, and returns the times to reply with.
func (s *side) runSlice(n int) []int64 {
	if period, found := pacedPeriods[s.mode]; found {
		return s.paced(n, int64(period))
	}
	loop := s.roundTrips
	if s.streams() {
		loop = s.stream
		s.rendezvous()
	}
	loop(n/16 + 1)
	start := clock.Now()
	loop(n)
	return []int64{clock.Now() - start}
}

// rendezvous polls until both sides have their request. Otherwise the earlier one
// would begin every slice asleep in a system call, which wakes the monitor thread.
func (s *side) rendezvous() {
	if s.driver {
		s.stream(1)
		return
	}
	s.skip()
	s.sendNext()
}

func (s *side) roundTrips(n int) {
	for range n {
		if s.driver {
			s.sendNext()
			s.receiveNext()
		} else {
			s.receiveNext()
			s.sendNext()
		}
	}
}

// stream moves n messages to the echo, and one back.
func (s *side) stream(n int) {
	if s.driver {
		s.sendStream(n)
		s.receiveNext()
	} else {
		s.receiveStream(n)
		s.sendNext()
	}
}

func (s *side) sendStream(n int) {
	switch s.mode {
	case "mixed":
		s.sendMixed(n)
	case "keyed":
		s.sendKeyed(n)
	case "batch":
		s.sendBatches(n)
	default:
		s.sendFixed(n)
	}
}

func (s *side) receiveStream(n int) {
	switch s.mode {
	case "mixed":
		s.receiveMixed(n)
	case "keyed":
		s.receiveKeyed(n)
	case "batch":
		s.receiveBatches(n)
	default:
		s.receiveFixed(n)
	}
}

// paced moves n messages, one each period. Each holds the time at which it was due, and
// the echo returns how late each came.
func (s *side) paced(n int, period int64) []int64 {
	s.roundTrips(1)
	if !s.driver {
		delays := make([]int64, n)
		for i := range delays {
			due := s.receive()
			delays[i] = clock.Now() - int64(due)
		}
		return delays
	}
	due := clock.Now()
	for range n {
		due += period
		if period > spinTime {
			// An interrupted sleep only lengthens the spin.
			wake := unix.NsecToTimespec(due - spinTime)
			_ = unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &wake, nil)
		}
		for clock.Now() < due {
		}
		s.send(uint64(due))
	}
	return nil
}
