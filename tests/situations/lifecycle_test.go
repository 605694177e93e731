package situations

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// abandon COUNT opens sessions, for a kill to leave behind.
var abandon = action("abandon", func(s *stage, w words) (err error) {
	for i := 0; i < w.int(0) && err == nil; i++ {
		_, err = ipc.Open(ipc.Config{Dir: s.dir})
	}
	return err
})

func TestSixteenOpenWhileTheDeadAreSwept(t *testing.T) {
	const crowd, dead = 16, 40
	s := newScene(t)
	actors := make([]actor, crowd)
	for i := range actors {
		actors[i] = s.start()
	}
	for range 3 {
		s.start().do(abandon, dead).Kill()
		s.expectEntries(dead)
		together(actors, open)
		together(actors, publish, "k")
		together(actors, subscribe, "k", "fifo", 1)
		s.expectEntries(crowd)
		var names []string
		for _, a := range actors {
			a.gives(crowd, say, a.name)
			names = append(names, a.name)
		}
		for _, a := range actors {
			a.takes(names...)
		}
		together(actors, closeSession)
		s.expectEntries(0)
	}
}

func TestSubscriberOutlivesAHundredRestarts(t *testing.T) {
	s := newScene(t)
	sub := s.subscriber("k", "ends", 4)
	baseline := sub.ask(usage)
	for i := range 100 {
		pub, cause := s.publisher("k"), ipc.Died
		pub.gives(1, say, i)
		if i%2 == 0 {
			pub.do(closeSession)
			cause = ipc.Closed
		}
		pub.Kill()
		sub.gives(i, hear)
		sub.gives(cause, hear)
	}
	sub.gives("100 0 0 0", counts)
	sub.comesTo(baseline, usage)
	sub.do(closeSession)
	s.expectEntries(0)
}

var (
	// one-shots SESSIONS PUBLISHERS runs so many in each, with a sample apiece.
	oneShots = action("one-shots", func(s *stage, w words) error {
		for range w.int(0) {
			session := testkit.Must(ipc.Open(ipc.Config{Dir: s.dir}))
			for range w.int(1) {
				pub := testkit.Must(session.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 1 << 20})) // qemu never forgets a page that was mapped
				if reached, err := pub.Put(ctx, []byte("shot")); reached != 1 {
					return fmt.Errorf("it reached nobody: %w", err)
				}
				testkit.Check(pub.Close())
			}
			testkit.Check(session.Close())
		}
		return nil
	})
	heap = define("heap", func(*stage, words) (any, error) {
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
	s := newScene(t)
	sub := s.subscriber("k", "ring", capacity)
	var descriptors, mappings, heapAtFirst int
	testkit.Must(fmt.Sscan(sub.ask(usage), &descriptors, &mappings))
	for round := range 10 {
		publishers := s.start()
		for range 10 {
			publishers.do(oneShots, 5, 20)
		}
		publishers.Kill()
		sub.comesTo(fmt.Sprint(descriptors, mappings+mappingsPerLink*capacity+1), usage) // and the bell of their last session
		if round == 0 {
			heapAtFirst = sub.number(heap)
		}
	}
	// Tables keep the size of the longest burst of arrivals. A link is over 1 KiB.
	if grown := sub.number(heap) - heapAtFirst; grown > 256<<10 {
		t.Errorf("the heap grew by %d bytes over 9,000 publishers", grown)
	}
	sub.gives(fmt.Sprint(0, 10_000-capacity, capacity, 0), counts)
	sub.takes(slices.Repeat([]string{"shot"}, capacity)...)
}

var (
	// hold COUNT
	hold = action("hold", func(s *stage, w words) error {
		for range w.int(0) {
			s.held = append(s.held, testkit.Must(s.sub.Recv(ctx)))
		}
		return nil
	})
	// release SIZE checks the held samples first.
	release = action("release", func(s *stage, w words) (err error) {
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
			s := newScene(t)
			pub, sub := s.publisher("k"), s.subscriber("k", "ends", 8)
			pub.gives(4, send, 1, 4, size)
			sub.do(hold, 4)
			pub.do("begin", send, 5, 100, size)
			sub.comesTo("4 0 8 1", counts)

			stopped := []actor{pub, sub}[i]
			stopped.Stop()
			time.Sleep(5 * time.Second)
			s.start().do(open).do(closeSession) // both sweep
			s.expectEntries(2)
			stopped.Continue()

			sub.do(consume, 5, 100, size).do(release, size)
			pub.gives(96, "finish")
			sub.gives("100 0 0 1", counts)
			sub.takes()
		})
	}
}

// spawn starts a child that lives for as long as the test holds descriptor 3's pipe open.
var spawn = define("spawn", func(*stage, words) (any, error) {
	return syscall.ForkExec("/bin/cat", []string{"cat"}, &syscall.ProcAttr{Files: []uintptr{3, 2, 2}})
})

func TestDeathIsSeenThoughAChildLivesOn(t *testing.T) {
	s := newScene(t)
	survivor := s.subscriber("from", "ends", 4).do(publish, "to")
	lifeline, end, err := os.Pipe()
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, errors.Join(lifeline.Close(), end.Close())) })
	s.options.Files = []*os.File{lifeline}
	parent := s.subscriber("to", "fifo", 1).do(publish, "from")
	parent.gives(1, say, "last")
	survivor.gives(1, say, "held")
	parent.do(hold, 1)
	child := parent.number(spawn)
	survivor.do("begin", say, "fills", "blocks")
	parent.comesTo("1 0 1 1", counts)

	parent.Kill()
	survivor.gives(0, "finish")
	survivor.gives("last", hear)
	survivor.gives(ipc.Died, hear)
	survivor.do(closeSession)
	s.expectEntries(0)
	if state := status(child, "State"); state == "Z" {
		t.Error("the child did not outlive its parent")
	}
}

// status returns the first word of a field in a process's status.
func status(pid int, field string) string {
	_, rest, _ := strings.Cut(string(testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "\n"+field+":")
	return strings.Fields(rest)[0]
}

func TestMixedSizesCostTheirSum(t *testing.T) {
	testkit.SkipInCheckMode(t, "a publisher does not keep what it has written mapped")
	const sum = 1000*100 + 8<<20
	s := newScene(t)
	pub, sub := s.publisher("k"), s.subscriber("k", "fifo", 1001)
	pub.gives(500, send, 1, 500, 100)
	pub.gives(1, send, 501, 501, 8<<20)
	pub.gives(500, send, 502, 1001, 100)
	sub.gives("0 0 1001 1", counts)
	used := testkit.Must(strconv.Atoi(status(pub.Pid(), "RssShmem"))) << 10
	t.Logf("%d bytes of payloads take %d of shared memory", sum, used)
	if used < sum*9/10 || used > sum*11/10 { // the kernel's count is itself a little rough
		t.Error("they are more than a tenth apart")
	}
	sub.do(consume, 1, 500, 100).do(consume, 501, 501, 8<<20).do(consume, 502, 1001, 100)
}
