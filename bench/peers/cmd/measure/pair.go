package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
)

// pair is the two processes of one row.
type pair struct {
	subject      *subject
	row          *results.Row
	daemon       *runningDaemon // or nil
	dir          string
	driver, echo *process
	count        int       // of round trips or messages in a slice
	recent       []float64 // the last few slices' times for one of those
	launch       int       // how many times its processes have been replaced
	timed        []timedSlice
}

type runningDaemon struct {
	*process
	busy bool
}

func (c *conductor) startDaemon(s *subject, work string) (*runningDaemon, error) {
	if s.daemon == nil {
		return nil, nil
	}
	d, cpus := s.daemon(c, work), c.spareCPUs
	if d == nil {
		return nil, nil
	}
	if len(cpus) == 0 {
		cpus = c.results.CPUs[:]
	}
	// What a daemon prints is shown only if it fails to start.
	p, err := spawn(c.ctx, append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh"}, d.command...), cpus...)
	if err != nil {
		return nil, err
	}
	for said := ""; !strings.Contains(said, d.ready); {
		line, err := p.line()
		if err != nil {
			return nil, fmt.Errorf("%w%s", err, said)
		}
		said += "\n" + line
	}
	return &runningDaemon{p, d.busy}, nil
}

// pause and resume ignore errors: if the daemon has died, its pair fails.
func (d *runningDaemon) pause() {
	if d != nil && d.busy {
		_ = d.Process.Signal(syscall.SIGSTOP)
	}
}

func (d *runningDaemon) resume() {
	if d != nil && d.busy {
		_ = d.Process.Signal(syscall.SIGCONT)
	}
}

// stop does nothing the second time, since a subject's pairs share their daemon.
func (d *runningDaemon) stop() {
	if d != nil && d.ProcessState == nil {
		d.resume()
		_ = d.Process.Signal(syscall.SIGTERM)
		_ = d.finish() // it may report the signal
	}
}

// startEcho returns once the echo can be sent to.
func (c *conductor) startEcho(p *pair) (err error) {
	// The directory is beside the root, so that its name can be a prefix for
	// segments in /dev/shm. It is short, since socket paths hold it twice.
	c.dirs++
	p.dir = fmt.Sprintf("%s-%d", c.root, c.dirs)
	if err := os.Mkdir(p.dir, 0o700); err != nil {
		return err
	}
	if varies(p.row.Work) {
		if err := traffic.New().Write(p.dir); err != nil {
			return err
		}
	}
	if p.echo, err = spawn(c.ctx, c.command(p, "echo"), c.results.CPUs[1]); err != nil {
		return err
	}
	c.versions[p.subject.name], err = p.echo.line()
	return err
}

func (c *conductor) spawnDriver(p *pair) (err error) {
	p.driver, err = spawn(c.ctx, c.command(p, "driver"), c.results.CPUs[0])
	return err
}

// start returns once both sides have exchanged messages.
func (c *conductor) start(p *pair) error {
	if err := c.startEcho(p); err != nil {
		return err
	}
	if err := c.spawnDriver(p); err != nil {
		return err
	}
	if _, err := p.driver.line(); err != nil {
		return err
	}
	p.count, p.recent = 1, nil
	_, err := p.slice()
	return err
}

func (p *pair) stop() error { return errors.Join(p.driver.finish(), p.echo.finish()) }

// launch starts the pairs of a phase whose first work is given, and their daemons.
func (c *conductor) launch(pairs []*pair, work string) (err error) {
	daemons := map[*subject]*runningDaemon{}
	for _, p := range pairs {
		if daemons[p.subject] == nil {
			if daemons[p.subject], err = c.startDaemon(p.subject, work); err != nil {
				return err
			}
		}
		p.daemon = daemons[p.subject]
		if work != results.Start {
			p.daemon.resume()
			if err := c.start(p); err != nil {
				return err
			}
		}
		p.daemon.pause()
	}
	return nil
}

func stopPairs(pairs []*pair) (err error) {
	for _, p := range pairs {
		p.daemon.resume()
		err = errors.Join(err, p.stop())
	}
	return err
}

func stopDaemons(pairs []*pair) {
	for _, p := range pairs {
		p.daemon.stop()
	}
}

// slice runs one. It returns the delay of each paced message, or else the mean
// time of a round trip or a message.
func (p *pair) slice() ([]float64, error) {
	if err := errors.Join(p.echo.order(p.count), p.driver.order(p.count)); err != nil {
		return nil, err
	}
	return p.reply()
}

func (p *pair) reply() ([]float64, error) {
	if _, paced := periods[p.row.Work]; paced {
		if _, err := p.driver.times(0); err != nil {
			return nil, err
		}
		return p.echo.times(p.count)
	}
	times, err := p.driver.times(1)
	if err != nil {
		return nil, err
	}
	times[0] /= float64(p.count)
	_, err = p.echo.times(1)
	return times, err
}

// time runs a slice, returns the row's figure for it, and sizes the next slice
// to last about length.
func (p *pair) time(length time.Duration) (float64, error) {
	times, err := p.slice()
	if err != nil {
		return 0, err
	}
	// Going by the best of a few keeps preempted slices from shrinking the rest to nothing.
	p.recent = append(p.recent[max(0, len(p.recent)-3):], times[0])
	p.count = max(1, min(8*p.count, int(float64(length)/slices.Min(p.recent))))
	if p.row.Work == results.Poll || p.row.Work == results.Block {
		return times[0] / 2, nil
	}
	return times[0], nil
}

func (p *pair) warmUp(total, length time.Duration) (err error) {
	const fewest = 8 // slices, for the count to grow
	for start, n := time.Now(), 0; err == nil && (time.Since(start) < total || n < fewest); n++ {
		_, err = p.time(length)
	}
	return err
}
