package main

import (
	"time"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/internal/clock"
)

const (
	pacedSlice = 100 * time.Millisecond
	// settle lets what a pair does once, such as compiling, end before it counts as idle.
	settle = time.Second
)

// periods has the time between messages of each paced work. The harnesses have the same.
var periods = map[string]time.Duration{results.Paced: time.Millisecond, results.Paced20k: 50 * time.Microsecond}

// paced runs the pairs in turn, each at its work's rate.
func (c *conductor) paced(pairs []*pair, total time.Duration) error {
	delays, cpu := make([][]float64, len(pairs)), make([][]float64, len(pairs))
	for start := time.Now(); time.Since(start) < total; {
		for i, p := range pairs {
			p.count = int(pacedSlice / periods[p.row.Work])
			p.daemon.resume()
			before, err := cpuTime(p.echo)
			if err != nil {
				return err
			}
			times, err := p.slice()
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
		p.row.Slices, p.row.CPUPercent = len(cpu[i]), median(cpu[i])
		p.row.P50, p.row.P99 = median(delays[i]), results.Quantile(delays[i], 0.99)
	}
	return nil
}

// idle watches all pairs at once, while each echo waits for a message.
func (c *conductor) idle(pairs []*pair, total time.Duration) (err error) {
	for _, p := range pairs {
		p.daemon.resume()
		if err := p.echo.order(p.count); err != nil {
			return err
		}
	}
	time.Sleep(settle)
	before := make([]float64, len(pairs))
	for i, p := range pairs {
		if before[i], err = cpuTime(p.processes()...); err != nil {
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
		if p.row.SharedBytes, err = sharedBytes(p.processes()...); err != nil {
			return err
		}
		if err := p.driver.order(p.count); err != nil {
			return err
		}
		if _, err := p.reply(); err != nil {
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

// starts times new drivers, each against a new echo that is already waiting.
func (c *conductor) starts(pairs []*pair, total time.Duration) error {
	times := make([][]float64, len(pairs))
	for start := time.Now(); time.Since(start) < total; {
		for i, p := range pairs {
			p.daemon.resume()
			elapsed, err := c.firstMessage(p)
			if err != nil {
				return err
			}
			p.daemon.pause()
			times[i] = append(times[i], elapsed)
		}
	}
	for i, p := range pairs {
		p.row.Slices, p.row.P50 = len(times[i]), median(times[i])
	}
	return nil
}

func (c *conductor) firstMessage(p *pair) (float64, error) {
	if err := c.startEcho(p); err != nil {
		return 0, err
	}
	start := clock.Now()
	if err := c.spawnDriver(p); err != nil {
		return 0, err
	}
	arrival, err := p.echo.times(1)
	if err != nil {
		return 0, err
	}
	return arrival[0] - float64(start), p.stop()
}
