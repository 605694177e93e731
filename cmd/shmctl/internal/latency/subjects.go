package latency

import (
	"regexp"
	"slices"
)

// A subject is one thing to time.
type subject struct {
	name  string
	kind  Kind
	bytes int  // of each message
	spins bool // it never gives up its CPU, so it needs two
	open  opener
}

// An opener sets a subject up in one worker, and returns that worker's loop. Both workers
// call it at the same time.
type opener func(*worker, subject) (loop, error)

// A loop is one worker's part in n round trips or messages. Both workers are called with
// the same n. If times is not nil, the driver stores in it how long each took.
type loop func(n int, times []int64) error

// allSubjects returns the subjects in the order in which they run. Those that sleep come
// last: see settleTime.
func allSubjects() []subject {
	return slices.Concat(
		inEverySize(subject{name: "poll/exclusive", spins: true, open: pingPong{poll: true, exclusive: true}.open}),
		inEverySize(subject{name: "poll/default", spins: true, open: pingPong{poll: true}.open}),
		inEverySize(subject{name: "block/exclusive", open: pingPong{exclusive: true}.open}),
		inEverySize(subject{name: "block/default", open: pingPong{}.open}),
		oneWay("stream/exclusive", Throughput, stream{exclusive: true}.open),
		oneWay("stream/default", Throughput, stream{}.open),
		oneWay("stream/exclusive/batch64", Throughput, stream{exclusive: true, batched: true}.open),
		oneWay("stream/default/batch64", Throughput, stream{batched: true}.open),
		oneWay("stream/socket", Throughput, openSocketStream),
		inEverySize(subject{name: "socket", open: openSocketPingPong}),
		oneWay("paced/block", Paced, openPacedRecv),
		oneWay("paced/futex", Paced, openPacedFutex),
	)
}

var messageSizes = []struct {
	name  string
	bytes int
}{
	{"64B", 64},
	{"4KiB", 4 << 10},
	{"64KiB", 64 << 10},
	{"4MiB", 4 << 20},
}

// inEverySize returns a Latency subject like base for each size of message.
func inEverySize(base subject) (subjects []subject) {
	for _, size := range messageSizes {
		s := base
		s.name += "/" + size.name
		s.kind = Latency
		s.bytes = size.bytes
		subjects = append(subjects, s)
	}
	return subjects
}

// oneWay returns a single subject, which sends the smallest messages in one direction.
func oneWay(name string, kind Kind, open opener) []subject {
	return []subject{{name: name, kind: kind, bytes: touchedBytes, open: open}}
}

// selectSubjects returns the subjects whose names match, in order.
func selectSubjects(only *regexp.Regexp) []subject {
	return slices.DeleteFunc(allSubjects(), func(s subject) bool { return !only.MatchString(s.name) })
}

// RowNames returns the names of all the rows that [Config.Only] can select.
func RowNames() (names []string) {
	for _, s := range allSubjects() {
		names = append(names, s.name)
	}
	return names
}

// spinningSubjectNames returns the names of the floor and of the selected subjects that spin.
func spinningSubjectNames(only *regexp.Regexp) []string {
	names := []string{floorSubject.name}
	for _, s := range selectSubjects(only) {
		if s.spins {
			names = append(names, s.name)
		}
	}
	return names
}
