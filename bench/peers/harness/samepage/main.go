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
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/clock"
)

const (
	period = int64(time.Millisecond)
	lead   = int64(200 * time.Microsecond)
)

// commit is set by the Makefile.
var commit = "unknown commit"

type job struct {
	driver, exclusive  bool
	mode, dir          string
	bytes, subscribers int
}

func (j job) streams() bool { return j.mode == "stream" || j.mode == "batch" }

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

	if j.mode == "start" && !j.driver {
		s.receiveNext()
		fmt.Println(clock.Now())
	} else {
		must(s.publisher.WaitSubscribers(ctx, 1))
		if j.mode == "start" {
			s.sendNext()
		}
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		fmt.Println(strings.Trim(fmt.Sprint(s.slice(number(orders.Text()))), "[]"))
	}
}

func (s *side) slice(n int) []int64 {
	if s.mode == "paced" {
		return s.paced(n)
	}
	loop := s.roundTrips
	if s.streams() {
		loop = s.stream
	}
	loop(n/16 + 1)
	start := clock.Now()
	loop(n)
	return []int64{clock.Now() - start}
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

func (s *side) stream(n int) {
	for s.mode == "batch" && n > 0 {
		if s.driver {
			n -= s.sendBatch(min(n, batchSize))
		} else {
			n -= s.receiveBatch(min(n, batchSize))
		}
	}
	if s.driver {
		for range n {
			s.sendNext()
		}
		s.receiveNext()
		return
	}
	for range n {
		s.receiveNext()
	}
	s.sendNext()
}

func (s *side) paced(n int) []int64 {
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
		// An interrupted sleep only lengthens the spin.
		wake := unix.NsecToTimespec(due - lead)
		_ = unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &wake, nil)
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
