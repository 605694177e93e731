package situations

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// openSessions COUNT opens sessions, for a kill to leave behind.
var openSessions = action("openSessions", func(s *state, w words) (err error) {
	for i := 0; i < w.int(0) && err == nil; i++ {
		_, err = ipc.Open(ipc.Config{Dir: s.dir})
	}
	return err
})

func TestSixteenOpenWhileTheDeadAreSwept(t *testing.T) {
	const count, dead = 16, 40
	f := newParallelFixture(t)
	processes := make([]process, count)
	for i := range processes {
		processes[i] = f.start()
	}
	for range 3 {
		f.start().do(openSessions, dead).Kill()
		f.expectEntries(dead)
		together(processes, open)
		together(processes, declarePublisher, "k")
		together(processes, declareSubscriber, "k", "fifo", 1)
		f.expectEntries(count)
		var names []string
		for _, a := range processes {
			a.expectResult(count, putTexts, a.name)
			names = append(names, a.name)
		}
		for _, a := range processes {
			a.expectOnly(names...)
		}
		together(processes, closeSession)
		f.expectEntries(0)
	}
}

func TestSubscriberOutlivesAHundredRestarts(t *testing.T) {
	f := newParallelFixture(t)
	sub := f.subscriber("k", "ends", 4)
	baseline := sub.ask(usage)
	for i := range 100 {
		pub := f.publisher("k")
		cause := ipc.Died
		pub.expectResult(1, putTexts, i)
		if i%2 == 0 {
			pub.do(closeSession)
			cause = ipc.Closed
		}
		pub.Kill()
		sub.expectResult(i, recv)
		sub.expectResult(cause, recv)
	}
	sub.expectResult("100 0 0 0", counts)
	sub.awaitResult(baseline, usage)
	sub.do(closeSession)
	f.expectEntries(0)
}

var (
	// oneShots SESSIONS PUBLISHERS runs so many in each, with a sample apiece.
	oneShots = action("oneShots", func(s *state, w words) error {
		for range w.int(0) {
			session := testkit.Must(ipc.Open(ipc.Config{Dir: s.dir}))
			for range w.int(1) {
				// The pool is small, since qemu never forgets a page that was mapped.
				pub := testkit.Must(session.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20}))
				if reached, err := pub.Put(ctx, []byte("shot")); reached != 1 {
					return fmt.Errorf("it reached nobody: %w", err)
				}
				testkit.Check(pub.Close())
			}
			testkit.Check(session.Close())
		}
		return nil
	})
	heap = define("heap", func(*state, words) (any, error) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc, nil
	})
)

// Until the end, the test asks the subscriber nothing that could help it tidy up.
func TestUnreadRingOutlivesTenThousandPublishers(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	const capacity, mappingsPerLink = 16, 2
	s := newParallelFixture(t)
	sub := s.subscriber("k", "ring", capacity)
	var descriptors, mappings, heapAtFirst int
	testkit.Must(fmt.Sscan(sub.ask(usage), &descriptors, &mappings))
	for round := range 10 {
		publishers := s.start()
		for range 10 {
			publishers.do(oneShots, 5, 20)
		}
		publishers.Kill()
		sub.awaitResult(fmt.Sprint(descriptors, mappings+mappingsPerLink*capacity+1), usage) // and the bell of their last session
		if round == 0 {
			heapAtFirst = sub.number(heap)
		}
	}
	// Tables keep the size of the longest burst of arrivals. A link is over 1 KiB.
	if grown := sub.number(heap) - heapAtFirst; grown > 256<<10 {
		t.Errorf("the heap grew by %d bytes over 9,000 publishers", grown)
	}
	sub.expectResult(fmt.Sprint(0, 10_000-capacity, capacity, 0), counts)
	sub.expectOnly(slices.Repeat([]string{"shot"}, capacity)...)
}

var (
	// hold COUNT
	hold = action("hold", func(s *state, w words) error {
		for range w.int(0) {
			s.held = append(s.held, testkit.Must(s.sub.Recv(ctx)))
		}
		return nil
	})
	// release SIZE checks the held samples first.
	release = action("release", func(s *state, w words) (err error) {
		for _, sample := range s.held {
			err = errors.Join(err, ipctest.Intact(sample, ipctest.Always(w.int(0))))
		}
		ipc.ReleaseAll(s.held)
		return err
	})
)

func TestStoppedForFiveSeconds(t *testing.T) {
	t.Parallel()
	const size = 10_000
	for i, side := range []string{"publisher", "subscriber"} {
		t.Run(side, func(t *testing.T) {
			f := newParallelFixture(t)
			pub := f.publisher("k")
			sub := f.subscriber("k", "ends", 8)
			pub.expectResult(4, send, 1, 4, size)
			sub.do(hold, 4)
			pub.do("begin", send, 5, 100, size)
			sub.awaitResult("4 0 8 1", counts)

			stopped := []process{pub, sub}[i]
			stopped.Stop()
			time.Sleep(5 * time.Second)
			f.start().do(open).do(closeSession) // both sweep
			f.expectEntries(2)
			stopped.Continue()

			sub.do(consume, 5, 100, size).do(release, size)
			pub.expectResult(96, "finish")
			sub.expectResult("100 0 0 1", counts)
			sub.expectOnly()
		})
	}
}

// spawn starts a child that lives for as long as the test holds descriptor 3's pipe open.
var spawn = define("spawn", func(*state, words) (any, error) {
	return syscall.ForkExec("/bin/cat", []string{"cat"}, &syscall.ProcAttr{Files: []uintptr{3, 2, 2}})
})

func TestDeathIsSeenThoughAChildLivesOn(t *testing.T) {
	f := newParallelFixture(t)
	survivor := f.subscriber("from", "ends", 4).do(declarePublisher, "to")
	lifeline, end, err := os.Pipe()
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, errors.Join(lifeline.Close(), end.Close())) })
	f.options.Files = []*os.File{lifeline}
	parent := f.subscriber("to", "fifo", 1).do(declarePublisher, "from")
	parent.expectResult(1, putTexts, "last")
	survivor.expectResult(1, putTexts, "held")
	parent.do(hold, 1)
	child := parent.number(spawn)
	survivor.do("begin", putTexts, "fills", "blocks")
	parent.awaitResult("1 0 1 1", counts)

	parent.Kill()
	survivor.expectResult(0, "finish")
	survivor.expectResult("last", recv)
	survivor.expectResult(ipc.Died, recv)
	survivor.do(closeSession)
	f.expectEntries(0)
	if state := testkit.ProcStatus(child, "State"); state == "Z" {
		t.Error("the child did not outlive its parent")
	}
}

func TestMixedSizesCostTheirSum(t *testing.T) {
	testkit.SkipInCheckMode(t, "a publisher does not keep what it has written mapped")
	const sum = 1000*100 + 8<<20
	f := newParallelFixture(t)
	pub := f.publisher("k")
	sub := f.subscriber("k", "fifo", 1001)
	pub.expectResult(500, send, 1, 500, 100)
	pub.expectResult(1, send, 501, 501, 8<<20)
	pub.expectResult(500, send, 502, 1001, 100)
	sub.expectResult("0 0 1001 1", counts)
	used := testkit.ProcStatusBytes(pub.Pid(), "RssShmem")
	t.Logf("%d bytes of payloads take %d of shared memory", sum, used)
	if used < sum*9/10 || used > sum*11/10 { // the kernel's count is itself a little rough
		t.Error("they are more than a tenth apart")
	}
	sub.do(consume, 1, 500, 100).do(consume, 501, 501, 8<<20).do(consume, 502, 1001, 100)
}
