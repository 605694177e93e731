// Command samepage is the harness for samepage's public API.
// bench/peers/README.md describes its line protocol and its loops.
//
// Its variant is "default", "exclusive", or a number of default subscribers.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
)

// lead is how long before a paced message is due the sender stops sleeping.
const lead = int64(200 * time.Microsecond)

// periods has the paced modes.
var periods = map[string]time.Duration{"paced": time.Millisecond, "paced20k": 50 * time.Microsecond}

// commit is set by the Makefile.
var commit = "unknown commit"

type job struct {
	driver, exclusive  bool
	mode, dir          string
	bytes, subscribers int
}

func (j job) streams() bool {
	return j.mode == "stream" || j.mode == "mixed" || j.mode == "keyed" || j.mode == "batch"
}

type side struct {
	job
	*link
}

func main() {
	if len(os.Args) != 6 {
		must(errors.New("usage: SIDE MODE BYTES DIR VARIANT"))
	}
	j := job{driver: os.Args[1] == "driver", mode: os.Args[2], bytes: number(os.Args[3]), dir: os.Args[4], subscribers: 1}
	switch variant := os.Args[5]; variant {
	case "default":
	case "exclusive":
		j.exclusive = true
	default:
		j.subscribers = number(variant)
	}
	// Never cancelled, but as costly to check as a user's.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s := side{j, open(ctx, j)}
	defer s.close()
	fmt.Println(commit + ", " + runtime.Version())

	s.connect()
	orders := bufio.NewScanner(openOrders())
	for orders.Scan() {
		reply(s.slice(number(orders.Text())))
	}
	must(orders.Err())
}

// connect returns once the first messages have passed. It blocks for them in
// every mode: a loop that polls would keep the session's goroutines from linking.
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

func (s *side) slice(n int) []int64 {
	if period, found := periods[s.mode]; found {
		return s.paced(n, int64(period))
	}
	loop := s.roundTrips
	if s.streams() {
		loop = s.stream
		s.meet()
	}
	loop(n/16 + 1)
	start := clock.Now()
	loop(n)
	return []int64{clock.Now() - start}
}

// meet polls until both sides have their order. Otherwise the earlier one would
// begin every slice asleep in a system call, which wakes the monitor thread.
func (s *side) meet() {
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
		if period > lead {
			// An interrupted sleep only lengthens the spin.
			wake := unix.NsecToTimespec(due - lead)
			_ = unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &wake, nil)
		}
		for clock.Now() < due {
		}
		s.send(uint64(due))
	}
	return nil
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	must(err)
	return n
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
