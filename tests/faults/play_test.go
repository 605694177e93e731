//go:build faults

package faults

import (
	"cmp"
	"encoding/json"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// requests are what a script can ask of the survivors.
var requests = map[string]func(t *testing.T, s *survivors){
	"publish":                  func(_ *testing.T, s *survivors) { s.elder.publish() },
	"flush":                    func(_ *testing.T, s *survivors) { s.elder.flush() },
	"catch up":                 func(_ *testing.T, s *survivors) { s.laggard.start() },
	"fall asleep":              func(t *testing.T, _ *survivors) { awaitFutex(t, "(*Subscriber).Recv") },
	"fall asleep in a publish": func(t *testing.T, _ *survivors) { awaitFutex(t, "(*Publisher).Publish") },
	"leave a dead entry": func(t *testing.T, s *survivors) {
		bystander := testkit.Start(t, "bystander", s.dir)
		bystander.Expect("open")
		bystander.Kill()
	},
}

// awaitFutex waits until a call of that function sleeps on its session's bell.
func awaitFutex(t *testing.T, function string) {
	stacks := make([]byte, 1<<17)
	testkit.Eventually(t, func() bool {
		for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
			if strings.Contains(stack, "shm.futexWait") && strings.Contains(stack, function) {
				return true
			}
		}
		return false
	})
}

type outcome struct {
	struck  bool
	reached map[string]int // visits to each point, if the victim finished
}

// play runs a scenario, and checks that the survivors are then as they were before.
func play(t *testing.T, name string, b blow) (o outcome) {
	testkit.NoLeaks(t)
	s := newSurvivors(t, cmp.Or(scenarios[name].laggard, ipc.Ring(2)))
	usage, entries := testkit.Count(), s.entries()

	// The subtest's end closes the newcomer and what the test holds of the child.
	if !t.Run("victim", func(t *testing.T) { o = s.serve(t, name, b) }) {
		t.FailNow()
	}
	s.laggard.start()
	s.elder.publish()
	s.elder.flush()
	for _, l := range []*listener{s.witness, s.laggard} {
		l.await(t, elderSeat, s.elder.asked)
		l.finish(t, 1)
	}
	testkit.Equal(t, "the publisher's counts", s.elder.pub.Stats(), ipc.PublisherStats{Published: s.elder.asked, Subscribers: 2})
	testkit.Equal(t, "directory entries", s.entries(), entries)
	usage.Goroutines -= 2 // the listeners'
	testkit.Settle(t, usage)
	return o
}

// serve answers the victim until it has finished or is dead.
func (s *survivors) serve(t *testing.T, name string, b blow) (o outcome) {
	answer, checkBeside := func(string) bool { return false }, func() {}
	if beside := scenarios[name].beside; beside != nil {
		answer, checkBeside = beside(t, s)
	}
	child := testkit.Start(t, "victim", s.dir, s.path, name, b.point, b.visit, int(b.signal))
	afterwards := func() {}
	for {
		line := child.ReadLine()
		if counts, done := strings.CutPrefix(line, "done "); done {
			testkit.OK(t, json.Unmarshal([]byte(counts), &o.reached))
			child.Finish()
			afterwards()
			checkBeside()
			return o
		}
		switch request := requests[line]; {
		case request != nil:
			if !o.struck || !strings.HasPrefix(line, "fall asleep") { // by now another may sleep in its place
				request(t, s)
			}
			child.Send("ok")
		case answer(line):
			child.Send("ok")
		case line != "struck":
			t.Fatalf("the victim sent %q", line)
		case b.signal == syscall.SIGKILL:
			testkit.Equal(t, "cause of death", child.Wait().Signal(), syscall.SIGKILL)
			s.book.Vacate(victimSeat)
			s.carryOn(t, false)()
			checkBeside()
			return outcome{struck: true}
		default:
			o.struck = true
			child.AwaitStop()
			afterwards = s.carryOn(t, scenarios[name].blocks)
			child.Continue()
		}
	}
}

// carryOn checks that old and new sessions work while the victim does not run. If
// it blocks, publishes need only reach the others. The result checks the newcomer's
// accounts, once the victim is gone.
func (s *survivors) carryOn(t *testing.T, blocks bool) (afterwards func()) {
	s.laggard.start()
	session := s.open(t)
	listener, newcomer := s.listener(t, session, ipc.FIFO(1024), true), s.writer(t, session, newcomerSeat)
	listener.start()
	for _, w := range []*writer{s.elder, newcomer} {
		if blocks && s.book.Settled(w.seat) < w.asked { // it may be waiting already
			continue
		}
		w.publish()
		s.witness.await(t, w.seat, w.asked)
		listener.await(t, w.seat, w.asked)
		if !blocks {
			w.flush()
		}
	}
	return func() {
		s.elder.publish()
		listener.await(t, elderSeat, s.elder.asked)
		s.elder.flush()
		newcomer.flush()
		listener.finish(t, 2)
	}
}
