package main

import (
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// measure gives a target's figure in a band, if the run has one.
type measure func(band string) (float64, bool)

type target struct {
	work, text string
	measure    measure
	banded     bool
	format     func(float64) string
	met        func(float64) bool
}

func atMost(limit float64) func(float64) bool  { return func(v float64) bool { return v <= limit } }
func atLeast(limit float64) func(float64) bool { return func(v float64) bool { return v >= limit } }
func under(limit float64) func(float64) bool   { return func(v float64) bool { return v < limit } }

// ratio is a's time over b's.
func ratio(a, b results.Row) measure {
	return func(band string) (float64, bool) {
		times, ok := timesIn(band, a, b)
		if !ok {
			return 0, false
		}
		return times[0] / times[1], true
	}
}

func overFloor(r results.Row) measure {
	return func(band string) (float64, bool) {
		figure, found := r.Bands[band]
		return figure.Time / figure.Floor, found
	}
}

// fixed is a figure with no bands, which exists if all its rows do.
func fixed(value float64, rows ...results.Row) measure {
	return func(string) (float64, bool) {
		for _, r := range rows {
			if r.Work == "" {
				return 0, false
			}
		}
		return value, true
	}
}

func (d data) targets() (all []target) {
	var work string
	banded := func(text string, m measure, met func(float64) bool) {
		all = append(all, target{work, text, m, true, factor, met})
	}
	plain := func(text string, m measure, format func(float64) string, met func(float64) bool) {
		all = append(all, target{work, text, m, false, format, met})
	}
	faster := func(ours results.Row, peer string, times float64) {
		banded(fmt.Sprintf("at least %g× as fast as %s", times, peer), ratio(d.small(ours.Work, peer), ours), atLeast(times))
	}

	handles := []struct{ subject, name string }{{results.Exclusive, "`Exclusive`"}, {results.Default, "default handles"}}

	work = "throughput, single calls, `Exclusive`"
	ours := d.small(results.Stream, results.Exclusive)
	faster(ours, results.Aeron, 1.5)
	faster(ours, results.Aeron, 2)
	faster(ours, results.Iceoryx2, 2)

	work = "throughput, single calls, default handles"
	faster(d.small(results.Stream, results.Default), results.Aeron, 1)

	work = "throughput, mixed sizes, `Exclusive`"
	aeronMixed := d.varied(results.Mixed, results.Aeron)
	banded("at least 1× as fast as Aeron", ratio(aeronMixed, d.varied(results.Mixed, results.Exclusive)), atLeast(1))

	work = "throughput, mixed sizes over 5,000 keys, `Exclusive`"
	banded("at least a third as fast as Aeron with no keys", ratio(aeronMixed, d.varied(results.Keyed, results.Exclusive)), atLeast(1.0/3))

	work = "throughput, batches of 64, `Exclusive`"
	ours = d.small(results.Batch, results.Exclusive)
	banded("at least 3× as fast as Aeron", ratio(d.small(results.Stream, results.Aeron), ours), atLeast(3))
	faster(ours, results.BatchRing, 0.6)

	work = "polling, 64 B, `Exclusive`"
	ours = d.small(results.Poll, results.Exclusive)
	banded("at most 1.3× the floor", overFloor(ours), atMost(1.3))
	faster(ours, results.Aeron, 1)
	faster(ours, results.Iceoryx2, 3)

	work = "polling, 64 B, default handles"
	ours = d.small(results.Poll, results.Default)
	banded("at most 1.25× the floor", overFloor(ours), atMost(1.25))
	faster(ours, results.Iceoryx2, 1)

	for _, h := range handles {
		for _, bytes := range []int{results.Large, results.Huge} {
			work = fmt.Sprintf("polling, %s, %s", size(bytes), h.name)
			banded("at most 1.4× the floor", overFloor(d.row(results.Poll, h.subject, bytes, 0)), atMost(1.4))
		}
	}

	// Aeron does not sleep when messages come back to back.
	work = "blocking, back to back"
	for _, peer := range []string{results.Socket, results.Iceoryx2, results.Iceoryx, results.Zenoh, results.ZenohSHM} {
		faster(d.small(results.Block, results.Default), peer, 50)
	}

	pipe, futex := d.small(results.Paced20k, results.Pipe), d.small(results.Paced, results.Futex)
	for _, h := range handles {
		work = "blocking at 20 kHz, " + h.name
		ours = d.small(results.Paced20k, h.subject)
		plain("CPU at most 1.5× a pipe's", fixed(ours.CPUPercent/pipe.CPUPercent, ours, pipe), factor, atMost(1.5))
	}
	for _, h := range handles {
		work = "blocking at 1 kHz, " + h.name
		ours = d.small(results.Paced, h.subject)
		plain("p50 at most 1.25× a bare futex's", fixed(ours.P50/futex.P50, ours, futex), factor, atMost(1.25))
		cpu := fixed(ours.CPUPercent/futex.CPUPercent, ours, futex)
		plain("CPU at most 4.4× a bare futex's", cpu, factor, atMost(4.4))
		plain("CPU at most 2.5× a bare futex's", cpu, factor, atMost(2.5))
	}

	work = "idle pair"
	ours = d.small(results.Idle, results.Default)
	plain("under 0.05% of a core", fixed(ours.CPUPercent, ours), percent, under(0.05))
	plain("under 1 MiB of shared memory", fixed(ours.SharedBytes, ours), mebibytes, under(1<<20))

	work = "start to first message"
	ours = d.small(results.Start, results.Default)
	for _, name := range []string{results.Iceoryx, results.Aeron, results.Zenoh, results.ZenohSHM} {
		peer := d.small(results.Start, name)
		plain("at least 2× as fast as "+name, fixed(peer.P50/ours.P50, ours, peer), factor, atLeast(2))
	}

	work = "each extra subscriber"
	banded("at 4 MiB, at most 1.1× the cost at 64 B", func(band string) (float64, bool) {
		small, ok1 := d.perSubscriber(band, results.Small, 1, 32)
		large, ok2 := d.perSubscriber(band, results.Large, 1, 32)
		return large / small, ok1 && ok2
	}, atMost(1.1))
	return append(all, d.bindingTargets()...)
}

// cells returns a target's figure, verdict and figures in other bands.
func (t target) cells() []string {
	var figures []string
	verdict := "not measured"
	for _, band := range preferred {
		value, ok := t.measure(band)
		if !ok {
			continue
		}
		if len(figures) == 0 {
			verdict = "**missed**"
			if t.met(value) {
				verdict = "met"
			}
		}
		if !t.banded {
			return []string{t.format(value), verdict, ""}
		}
		figures = append(figures, fmt.Sprintf("%s (floor %s)", t.format(value), band))
	}
	if len(figures) == 0 {
		return []string{"", verdict, ""}
	}
	return []string{figures[0], verdict, strings.Join(figures[1:], ", ")}
}
