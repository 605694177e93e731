package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
)

// pair is the two processes that measure one row. The driver sends, and the echo answers.
type pair struct {
	subject      *subject
	row          *results.Row
	daemon       *runningDaemon // or nil
	dir          string
	driver, echo *process
	count        int       // of round trips or messages in a slice
	recent       []float64 // the time that one of those took, in each of the last few slices
	launch       int       // how many times its processes have been replaced
	timed        []timedSlice
}

// startEcho makes the pair a directory and starts its echo. It returns once that can be sent to.
func (r *runner) startEcho(p *pair) (err error) {
	// The directory is beside the root, so that its name can be a prefix for
	// segments in /dev/shm. It is short, since socket paths hold it twice.
	r.pairDirs++
	p.dir = fmt.Sprintf("%s-%d", r.root, r.pairDirs)
	if err := os.Mkdir(p.dir, 0o700); err != nil {
		return err
	}
	if usesTraffic(p.row.Work) {
		if err := traffic.New().Write(p.dir); err != nil {
			return err
		}
	}
	p.echo, err = spawn(r.ctx, r.command(p, "echo"), r.results.CPUs[1])
	if err != nil {
		return err
	}
	r.versions[p.subject.name], err = p.echo.readLine()
	return err
}

func (r *runner) spawnDriver(p *pair) (err error) {
	p.driver, err = spawn(r.ctx, r.command(p, "driver"), r.results.CPUs[0])
	return err
}

// startPair starts both sides, and returns once they have exchanged messages.
func (r *runner) startPair(p *pair) error {
	if err := r.startEcho(p); err != nil {
		return err
	}
	if err := r.spawnDriver(p); err != nil {
		return err
	}
	if _, err := p.driver.readLine(); err != nil { // its version
		return err
	}
	p.count = 1
	p.recent = nil
	_, err := p.runSlice()
	return err
}

func (p *pair) stop() error { return errors.Join(p.driver.finish(), p.echo.finish()) }

// runSlice has the pair run p.count round trips or messages, and returns what
// readReplies does.
func (p *pair) runSlice() ([]float64, error) {
	if err := errors.Join(p.echo.request(p.count), p.driver.request(p.count)); err != nil {
		return nil, err
	}
	return p.readReplies()
}

// readReplies waits for both sides to finish a slice. It returns the delay of each paced
// message, or else the mean time of a round trip or a message.
func (p *pair) readReplies() ([]float64, error) {
	if _, paced := pacedPeriods[p.row.Work]; paced {
		if _, err := p.driver.readTimes(0); err != nil {
			return nil, err
		}
		return p.echo.readTimes(p.count)
	}
	times, err := p.driver.readTimes(1)
	if err != nil {
		return nil, err
	}
	times[0] /= float64(p.count)
	_, err = p.echo.readTimes(1)
	return times, err
}

// timeSlice runs a slice, returns the row's figure for it, and sizes the next slice
// to last about length.
func (p *pair) timeSlice(length time.Duration) (float64, error) {
	times, err := p.runSlice()
	if err != nil {
		return 0, err
	}
	const (
		remembered = 4
		maxGrowth  = 8
	)
	// Going by the best of a few keeps preempted slices from shrinking the rest to nothing.
	p.recent = append(p.recent[max(0, len(p.recent)+1-remembered):], times[0])
	p.count = max(1, min(maxGrowth*p.count, int(float64(length)/slices.Min(p.recent))))
	if p.row.Work == results.Poll || p.row.Work == results.Block {
		return times[0] / 2, nil // half a round trip
	}
	return times[0], nil
}

// warmUp runs slices of the given length, unrecorded, for at least the total time.
func (p *pair) warmUp(total, length time.Duration) error {
	const fewest = 8 // slices, for the count to grow
	start := time.Now()
	for n := 0; n < fewest || time.Since(start) < total; n++ {
		if _, err := p.timeSlice(length); err != nil {
			return err
		}
	}
	return nil
}

// command returns the command line of a pair's "driver" or "echo".
func (r *runner) command(p *pair, side string) []string {
	command := []string{r.path(p.subject.file)}
	variant := p.subject.variant
	if p.subject.launcher != nil {
		command, variant = p.subject.launcher(r, p.row.Work, p.dir)
	}
	mode := p.row.Work
	switch p.row.Work {
	case results.Idle:
		mode = results.Block
	case results.Fanout:
		mode = results.Poll
		variant = strconv.Itoa(p.row.Subscribers)
	}
	return append(command, side, mode, strconv.Itoa(p.row.Bytes), p.dir, variant)
}
