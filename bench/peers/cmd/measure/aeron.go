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

// java returns a command that runs a class of Aeron's harness. Its timeouts are long
// because the media driver does not run between its slices.
func (r *runner) java(aeronDir string, arguments ...string) []string {
	return append([]string{
		"java", "-cp", r.path("aeron.jar"), "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED", "--add-opens=java.base/java.util.zip=ALL-UNNAMED",
		"-Dagrona.disable.bounds.checks=true", "-Daeron.dir=" + aeronDir + "/aeron",
		"-Daeron.driver.timeout=600000", "-Daeron.client.liveness.timeout=600s", "-Daeron.publication.unblock.timeout=900s",
		"-Daeron.counters.buffer.length=1m", "-Daeron.term.buffer.sparse.file=true",
	}, arguments...)
}

// embedsAeronDriver reports whether the receiver's own thread runs the media driver.
// A stream needs the driver all the time, to clear terms and to make room, and
// a thread of its own would have to preempt one of the pair.
func (r *runner) embedsAeronDriver(work string) bool {
	return (work == results.Stream || work == results.Mixed) && len(r.spareCPUs) == 0
}

// aeronHarness is the launcher of Aeron's subject. Its variant is the channel's parameters.
func aeronHarness(r *runner, work, dir string) (command []string, variant string) {
	if r.embedsAeronDriver(work) {
		return r.java(dir, "-Dharness.embedded=true", "Harness"), aeronChannels[work]
	}
	return r.java(r.root, "Harness"), aeronChannels[work]
}

// aeronDriver returns the media driver for a work, or nil if the receiver embeds it.
func aeronDriver(r *runner, work string) *daemon {
	if r.embedsAeronDriver(work) {
		return nil
	}
	idle := "sleep"
	if len(r.spareCPUs) > 0 && (work == results.Poll || work == results.Stream || work == results.Mixed) {
		idle = "spin"
	}
	return &daemon{command: r.java(r.root, "Driver", idle), ready: "ready", busy: true}
}
