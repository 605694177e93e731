package main

import (
	"regexp"
	"slices"

	"github.com/samepage-ipc/samepage/bench/peers/results"
	"github.com/samepage-ipc/samepage/bench/peers/traffic"
)

// subject is a harness with its settings.
type subject struct {
	name, settings string
	file, variant  string   // the harness in build/, and its last argument
	needs          string   // what building it takes
	works          []string // those that it can do
	largest        int      // the largest payload that it polls for, if that is above results.Small
	frames         bool     // it also blocks for 1080p frames
	jit            bool     // it compiles as it runs, so it needs a long warm-up and differs between launches
	// launcher, if set, returns the command that runs the harness, and its variant.
	launcher func(r *runner, work, dir string) (command []string, variant string)
	daemon   func(r *runner, work string) *daemon // if set, returns the daemon for a work, or nil
}

var (
	everyWork = []string{
		results.Poll, results.Stream, results.Mixed, results.Block, results.Paced, results.Paced20k, results.Idle, results.Start,
	}

	floorSubject = &subject{name: "floor", file: "floor"}

	subjects = []*subject{
		{
			name: results.Exclusive, file: "samepage", variant: "exclusive", largest: results.Huge,
			works: []string{
				results.Poll, results.Stream, results.Mixed, results.Keyed, results.Batch, results.Block, results.Paced, results.Paced20k,
			},
			settings: "Exclusive handles; otherwise as samepage",
		},
		{
			name: results.Default, file: "samepage", variant: "default", largest: results.Huge,
			works:    everyWorkAnd(results.Keyed, results.Batch, results.Fanout),
			settings: "all defaults; FIFO(4096) for throughput, and Ring(4096) at 20 kHz; for keys, a wildcard publisher and subscriber",
		},
		{
			name: results.Iceoryx2, file: "iceoryx2", needs: "cargo", works: everyWork, largest: results.Huge,
			settings: "single-threaded ipc::Service, LTO, native CPU; one publisher and subscriber, no history; " +
				"byte slices; next sample loaned ahead; buffer of 1, or 4096 with RetryUntilDelivered for throughput; an event to block on",
		},
		{
			name: results.Aeron, file: "aeron.jar", needs: "Maven and a JDK", works: everyWork,
			launcher: aeronHarness, daemon: aeronDriver, jit: true, settings: aeronSettings,
		},
		{
			name: results.Iceoryx, file: "iceoryx", needs: "Debian's iceoryx and libiceoryx-posh-dev",
			works: everyWork, largest: results.Huge, daemon: roudi,
			settings: "untyped API; next chunk loaned ahead; queue of 1, or 256 with BLOCK_PRODUCER for throughput; " +
				"a WaitSet to block on; RouDi with monitoring off and pools no larger than the work needs",
		},
		{
			name: results.ZenohSHM, file: "zenoh", variant: "shm", needs: "micromamba",
			works: everyWorkAnd(results.Keyed), largest: results.Huge,
			settings: "as zenoh, with payloads from a shared-memory provider through a precomputed layout unless their sizes vary",
		},
		{
			name: results.Zenoh, file: "zenoh", needs: "micromamba", works: everyWorkAnd(results.Keyed),
			settings: "two peers on a Unix socket, scouting and QoS off; callback subscriber; " +
				"low-latency transport and express, or the batching transport for throughput; for keys, puts through the session",
		},
		{
			name: results.C, file: "samepage-c", variant: "default",
			works: []string{results.Poll, results.Stream, results.Mixed, results.Keyed, results.Batch, results.Block},
			settings: "exclusive handles; next loan borrowed ahead by sp_publish_next, and cut to fit if sizes vary; " +
				"sp_recv_next with no timeout, which spins before it sleeps, also to poll; FIFO(4096) for throughput",
		},
		{
			name: results.Crossing, file: "samepage-c", variant: "crossing", works: []string{results.Poll},
			settings: "sp_format_version in place of sending and of receiving",
		},
		{
			name: results.Python, file: "samepage-python", variant: "samepage", needs: "Python 3.11 with its headers, and g++",
			works: []string{results.Poll, results.Block}, frames: true,
			settings: "all defaults; next loan borrowed ahead; try_recv to poll; payloads through slice assignment and Sample.read",
		},
		{
			name: results.Iceoryx2Python, file: "iceoryx2-python", variant: "iceoryx2", needs: "Python and pip",
			works: []string{results.Poll, results.Block}, frames: true,
			settings: "PyPI's package, set up like the Rust harness; payloads through payload_ptr and ctypes",
		},
		{
			name: results.Queue, file: "samepage-python", variant: "queue", needs: "Python 3.11 with its headers, and g++",
			works: []string{results.Block}, frames: true,
			settings: "one Queue each way, of a bytearray that is reused",
		},
		{
			name: results.Socket, file: "socket", works: everyWorkAnd(results.Batch), largest: results.Large,
			settings: "SOCK_STREAM, or SOCK_SEQPACKET if sizes vary; MSG_DONTWAIT to poll; one write per batch",
		},
		{
			name: results.Pipe, file: "pipe", works: []string{results.Paced, results.Paced20k},
			settings: "C; a named pipe each way; one write and one blocking read per message",
		},
		{
			name: results.Futex, file: "futex", works: []string{results.Block, results.Paced, results.Paced20k},
			settings: "the receiver sleeps at once, and the sender always wakes it",
		},
		{
			name: results.Ring, file: "ring", works: []string{results.Poll, results.Stream},
			settings: "C; 4096 stamped slots",
		},
		{
			name: results.BatchRing, file: "batchring", works: []string{results.Batch},
			settings: "C; 4096 adjacent slots; cursors move once per 64",
		},
	}
)

func everyWorkAnd(works ...string) []string { return slices.Concat(everyWork, works) }

// usesTraffic reports whether a work's messages follow package traffic.
func usesTraffic(work string) bool { return work == results.Mixed || work == results.Keyed }

// roudi returns iceoryx's daemon. It has no kill delay, or after an interrupted run it
// would wait for clients that are gone.
func roudi(_ *runner, work string) *daemon {
	config := "harness/c/roudi-small.toml"
	switch work {
	case results.Poll:
		config = "harness/c/roudi-large.toml"
	case results.Stream:
		config = "harness/c/roudi-stream.toml"
	}
	return &daemon{command: []string{"iox-roudi", "-m", "off", "-k", "0", "-l", "error", "-c", config}, ready: "RouDi is ready"}
}

// runs reports whether a subject has a work, and -only lets it run.
func (s *subject) runs(work string, only *regexp.Regexp) bool {
	return slices.Contains(s.works, work) && only.MatchString(work+"/"+s.name)
}

// rows returns the rows, not yet measured, that a subject has for a work.
func (s *subject) rows(work string) (rows []results.Row) {
	add := func(bytes, subscribers int) {
		rows = append(rows, results.Row{Work: work, Subject: s.name, Bytes: bytes, Subscribers: subscribers})
	}
	if work == results.Fanout {
		for _, subscribers := range []int{1, 8, 32} {
			add(results.Small, subscribers)
			add(results.Large, subscribers)
		}
		return rows
	}
	if usesTraffic(work) {
		add(traffic.MaxBytes, 0)
		return rows
	}
	add(results.Small, 0)
	if work == results.Block && s.frames {
		add(results.Frame, 0)
	}
	for _, bytes := range []int{results.Large, results.Huge} {
		if work == results.Poll && bytes <= s.largest {
			add(bytes, 0)
		}
	}
	return rows
}
