package main

import (
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/internal/clock"
)

const (
	pacedSlice = 100 * time.Millisecond
	// idleWarmUp lets what a pair does once, such as compiling, end before it counts as idle.
	idleWarmUp = time.Second
)

// pacedPeriods has the time between messages of each paced work. The harnesses have the same.
var pacedPeriods = map[string]time.Duration{results.Paced: time.Millisecond, results.Paced20k: 50 * time.Microsecond}

// measurePaced runs the pairs one at a time, each at its work's rate, and records the
// messages' delays and the echo's use of CPU.
func measurePaced(pairs []*pair, total time.Duration) error {
	delays := make([][]float64, len(pairs))
	cpu := make([][]float64, len(pairs))
	for start := time.Now(); time.Since(start) < total; {
		for i, p := range pairs {
			p.count = int(pacedSlice / pacedPeriods[p.row.Work])
			p.daemon.resume()
			before, err := cpuTime(p.echo)
			if err != nil {
				return err
			}
			times, err := p.runSlice()
			if err != nil {
				return err
			}
			after, err := cpuTime(p.echo)
			if err != nil {
				return err
			}
			p.daemon.pause()
			delays[i] = append(delays[i], times...)
			cpu[i] = append(cpu[i], 100*(after-before)/float64(pacedSlice))
		}
	}
	for i, p := range pairs {
		p.row.Slices = len(cpu[i])
		p.row.CPUPercent = median(cpu[i])
		p.row.P50 = median(delays[i])
		p.row.P99 = results.Quantile(delays[i], 0.99)
	}
	return nil
}

// measureIdle records the CPU and shared memory of all pairs at once, while each echo
// waits for a message.
func measureIdle(pairs []*pair, total time.Duration) (err error) {
	for _, p := range pairs {
		p.daemon.resume()
		if err := p.echo.request(p.count); err != nil {
			return err
		}
	}
	time.Sleep(idleWarmUp)
	before := make([]float64, len(pairs))
	for i, p := range pairs {
		before[i], err = cpuTime(p.processes()...)
		if err != nil {
			return err
		}
	}
	start := time.Now()
	time.Sleep(total)
	for i, p := range pairs {
		after, err := cpuTime(p.processes()...)
		if err != nil {
			return err
		}
		p.row.CPUPercent = rounded(100 * (after - before[i]) / float64(time.Since(start)))
	}
	for _, p := range pairs {
		p.row.SharedBytes, err = sharedBytes(p.processes()...)
		if err != nil {
			return err
		}
		// The echo is still waiting for its slice.
		if err := p.driver.request(p.count); err != nil {
			return err
		}
		if _, err := p.readReplies(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) processes() []*process {
	if p.daemon != nil {
		return []*process{p.driver, p.echo, p.daemon.process}
	}
	return []*process{p.driver, p.echo}
}

// measureStart times new drivers, each against a new echo that is already waiting.
func (r *runner) measureStart(pairs []*pair, total time.Duration) error {
	times := make([][]float64, len(pairs))
	for start := time.Now(); time.Since(start) < total; {
		for i, p := range pairs {
			p.daemon.resume()
			elapsed, err := r.timeFirstMessage(p)
			if err != nil {
				return err
			}
			p.daemon.pause()
			times[i] = append(times[i], elapsed)
		}
	}
	for i, p := range pairs {
		p.row.Slices = len(times[i])
		p.row.P50 = median(times[i])
	}
	return nil
}

// timeFirstMessage returns the nanoseconds from starting a driver until its echo has a
// message, and stops both.
func (r *runner) timeFirstMessage(p *pair) (float64, error) {
	if err := r.startEcho(p); err != nil {
		return 0, err
	}
	start := clock.Now()
	if err := r.spawnDriver(p); err != nil {
		return 0, err
	}
	arrival, err := p.echo.readTimes(1)
	if err != nil {
		return 0, err
	}
	return arrival[0] - float64(start), p.stop()
}
