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
	"publish":                  func(_ *testing.T, s *survivors) { s.publisher.publish() },
	"flush":                    func(_ *testing.T, s *survivors) { s.publisher.flush() },
	"catch up":                 func(_ *testing.T, s *survivors) { s.slow.start() },
	"fall asleep":              func(t *testing.T, _ *survivors) { awaitFutex(t, "(*Subscriber).Recv") },
	"fall asleep in a publish": func(t *testing.T, _ *survivors) { awaitFutex(t, "(*Publisher).Publish") },
	"leave a dead entry": func(t *testing.T, s *survivors) {
		idle := s.In(t).Start("idle")
		idle.Expect("open")
		idle.Kill()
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

// outcome is how one run of a scenario went.
type outcome struct {
	signalled bool
	reached   map[string]int // visits to each point, if the victim finished
}

// runScenario runs a scenario, and checks that the survivors are then as they were before.
func runScenario(t *testing.T, name string, at injection) (o outcome) {
	s := newSurvivors(t, cmp.Or(scenarios[name].slowQueue, ipc.Ring(2)))
	usage := testkit.Count()
	entries := s.entries()

	// The subtest's end closes the newcomer and what the test holds of the child.
	passed := t.Run("victim", func(t *testing.T) { o = s.serve(t, name, at) })
	if !passed {
		t.FailNow()
	}
	s.slow.start()
	s.publisher.publish()
	s.publisher.flush()
	for _, l := range []*asyncSubscriber{s.fast, s.slow} {
		l.await(t, survivorID, s.publisher.asked)
		l.finish(t, 1)
	}
	testkit.Equal(t, "the publisher's counts", s.publisher.pub.Stats(), ipc.PublisherStats{Published: s.publisher.asked, Subscribers: 2})
	testkit.Equal(t, "directory entries", s.entries(), entries)
	usage.Goroutines -= 2 // the subscribers'
	testkit.Settle(t, usage)
	return o
}

// serve answers the victim until it has finished or is dead.
func (s *survivors) serve(t *testing.T, name string, at injection) (o outcome) {
	answer := func(string) bool { return false }
	checkExtras := func() {}
	if extraSurvivors := scenarios[name].extraSurvivors; extraSurvivors != nil {
		answer, checkExtras = extraSurvivors(t, s)
	}
	child := s.In(t).Start("victim", s.journalPath, name, at.point, at.visit, int(at.signal))
	afterwards := func() {}
	for {
		line := child.ReadLine()
		if counts, done := strings.CutPrefix(line, "done "); done {
			testkit.OK(t, json.Unmarshal([]byte(counts), &o.reached))
			child.Finish()
			afterwards()
			checkExtras()
			return o
		}
		if line != "signalled" {
			s.fulfil(t, line, o.signalled, answer)
			child.Send("ok")
			continue
		}
		if at.signal == syscall.SIGKILL {
			testkit.Equal(t, "cause of death", child.Wait().Signal(), syscall.SIGKILL)
			s.journal.MarkDead(victimID)
			s.checkOthersWork(t, false)()
			checkExtras()
			return outcome{signalled: true}
		}
		o.signalled = true
		child.AwaitStop()
		afterwards = s.checkOthersWork(t, scenarios[name].blocks)
		child.Continue()
	}
}

// fulfil carries out one of the victim's requests. Those that it does not know go to answerExtra.
func (s *survivors) fulfil(t *testing.T, request string, wasStopped bool, answerExtra func(string) bool) {
	if wasStopped && strings.HasPrefix(request, "fall asleep") {
		return // by now another goroutine may sleep in its place
	}
	if run := requests[request]; run != nil {
		run(t, s)
		return
	}
	if known := answerExtra(request); !known {
		t.Fatalf("the victim sent %q", request)
	}
}

// checkOthersWork checks that old and new sessions work while the victim does not run. If
// it blocks, publishes need only reach the others. The result checks the newcomer's
// accounts, once the victim is gone.
func (s *survivors) checkOthersWork(t *testing.T, blocks bool) (afterwards func()) {
	s.slow.start()
	session := s.open(t)
	reader := s.asyncSubscriber(t, session, ipc.FIFO(1024), true)
	newcomer := s.asyncPublisher(t, session, newcomerID)
	reader.start()
	for _, w := range []*asyncPublisher{s.publisher, newcomer} {
		if blocks && s.journal.Settled(w.id) < w.asked { // it may be waiting already
			continue
		}
		w.publish()
		s.fast.await(t, w.id, w.asked)
		reader.await(t, w.id, w.asked)
		if !blocks {
			w.flush()
		}
	}
	return func() {
		s.publisher.publish()
		reader.await(t, survivorID, s.publisher.asked)
		s.publisher.flush()
		newcomer.flush()
		reader.finish(t, 2)
	}
}
