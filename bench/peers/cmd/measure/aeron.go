package main

import (
	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// aeronChannels has the channel's parameters for each work. README.md lists what else was tried.
var aeronChannels = map[string]string{
	results.Poll:     "term-length=16m|sparse=false",
	results.Block:    "term-length=16m|sparse=false",
	results.Stream:   "term-length=16m|sparse=false",
	results.Mixed:    "term-length=4m|sparse=false",
	results.Paced:    "term-length=64k|sparse=true",
	results.Paced20k: "term-length=1m|sparse=false",
	results.Idle:     "term-length=64k|sparse=true",
	results.Start:    "term-length=64k|sparse=true",
}

const aeronSettings = "Java client, serial collector, bounds checks off, warmed up; exclusive publication and tryClaim; " +
	"pre-touched terms of 16m, or 4m for mixed sizes and 1m at 20 kHz, and sparse ones of 64k at 1 kHz, idle and at start; " +
	"for throughput, Image.poll of up to 4096, and 64 pauses after a poll of under 32; BackoffIdleStrategy in place of blocking; " +
	"to poll or stream, a SHARED driver spins on a third CPU; without one, a stream's receiver invokes the driver after each poll; " +
	"otherwise the driver sleeps for 1 ms when idle"

// java's timeouts are long because the media driver does not run between its slices.
func (c *conductor) java(aeronDir string, arguments ...string) []string {
	return append([]string{
		"java", "-cp", c.path("aeron.jar"), "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED", "--add-opens=java.base/java.util.zip=ALL-UNNAMED",
		"-Dagrona.disable.bounds.checks=true", "-Daeron.dir=" + aeronDir + "/aeron",
		"-Daeron.driver.timeout=600000", "-Daeron.client.liveness.timeout=600s", "-Daeron.publication.unblock.timeout=900s",
		"-Daeron.counters.buffer.length=1m", "-Daeron.term.buffer.sparse.file=true",
	}, arguments...)
}

// embedsAeronDriver reports whether the receiver's own thread runs the media driver.
// A stream needs the driver all the time, to clear terms and to make room, and
// a thread of its own would have to preempt one of the pair.
func (c *conductor) embedsAeronDriver(work string) bool {
	return (work == results.Stream || work == results.Mixed) && len(c.spareCPUs) == 0
}

func aeronHarness(c *conductor, work, dir string) (command []string, variant string) {
	if c.embedsAeronDriver(work) {
		return c.java(dir, "-Dharness.embedded=true", "Harness"), aeronChannels[work]
	}
	return c.java(c.root, "Harness"), aeronChannels[work]
}

func aeronDriver(c *conductor, work string) *daemon {
	if c.embedsAeronDriver(work) {
		return nil
	}
	idle := "sleep"
	if len(c.spareCPUs) > 0 && (work == results.Poll || work == results.Stream || work == results.Mixed) {
		idle = "spin"
	}
	return &daemon{command: c.java(c.root, "Driver", idle), ready: "ready", busy: true}
}
