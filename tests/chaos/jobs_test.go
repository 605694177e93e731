package chaos

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

var jobs = flag.Int("jobs", 100_000, "how many jobs a group is given")

const (
	groupMember     = "member"
	jobKey, workers = "jobs", "workers"
	groupSize       = 3
	jobsPerKill     = 1000
	poisonEvery     = 25_000
)

// jobCounts is what has become of one job, in memory that outlives the members.
type jobCounts struct {
	fresh, redelivered atomic.Uint32 // times done, by the members
	fatal              atomic.Uint32 // members killed, by each before it dies
	dropped            atomic.Uint32 // by the publisher
}

func jobCountsIn(mem []byte) []jobCounts {
	return unsafe.Slice((*jobCounts)(unsafe.Pointer(&mem[0])), len(mem)/int(unsafe.Sizeof(jobCounts{})))
}

// poisonous reports whether a job kills every member that takes it.
func poisonous(job int) bool { return job%poisonEvery == poisonEvery/2 }

// runMember does jobs, in one session after another, until it is killed.
func runMember(p *testkit.Parent) error {
	counts := jobCountsIn(p.Shared())
	w := worker{ctx: context.Background(), random: newRandom(p.Int(1))}
	for {
		session := ipctest.Join(p)
		sub := testkit.Must(session.DeclareSubscriber(jobKey, ipc.SubscriberConfig{
			Queue:     ipc.FIFO(pick(w.random, 1, 16, 256, 256)),
			Group:     workers,
			Exclusive: pick(w.random, false, true),
		}))
		batch := make([]ipc.Sample, pick(w.random, 1, 1, 8))
		for range w.callsPerSession() {
			n := testkit.Must(sub.RecvBatch(w.ctx, batch))
			for _, sample := range batch[:n] {
				if err := doJob(sample, counts); err != nil {
					return err
				}
			}
			ipc.ReleaseAll(batch[:n])
		}
		testkit.Check(errors.Join(sub.Close(), session.Close()))
	}
}

// doJob records that a job was done, or dies of it if it is poison.
func doJob(sample ipc.Sample, counts []jobCounts) error {
	job := int(binary.LittleEndian.Uint64(sample.Payload()))
	t := &counts[job]
	switch {
	case sample.Sequence() != uint64(job+1):
		return fmt.Errorf("sample %d has job %d", sample.Sequence(), job)
	case poisonous(job):
		t.fatal.Add(1)
		testkit.Check(syscall.Kill(syscall.Getpid(), syscall.SIGKILL))
		select {}
	case sample.Redelivered():
		t.redelivered.Add(1)
	default:
		t.fresh.Add(1)
	}
	return nil
}

// giveJobs publishes all the jobs. It asks for a kill every so often, and goes on meanwhile.
func giveJobs(w worker, pub *ipc.Publisher, killRequests chan<- struct{}) error {
	loans := make([]ipc.Loan, 20)
	for job, due := 0, jobsPerKill; job < *jobs; {
		n, err := pub.LoanBatch(w.ctx, 8, loans[:min(pick(w.random, 1, 1, 1, len(loans)), *jobs-job)])
		if err != nil {
			return err
		}
		for _, loan := range loans[:n] {
			binary.LittleEndian.PutUint64(loan.Bytes(), uint64(job))
			job++
		}
		if n == 1 {
			_, err = pub.Publish(w.ctx, loans[0])
		} else {
			_, err = pub.PublishBatch(w.ctx, loans[:n])
		}
		if err != nil {
			return err
		}
		if job >= due {
			due += jobsPerKill
			select {
			case killRequests <- struct{}{}:
			case <-w.ctx.Done():
			}
		}
	}
	return pub.Flush(w.ctx)
}

// TestJobs has a group's members killed, stopped and poisoned, and close and rejoin.
func TestJobs(t *testing.T) {
	f := ipctest.New(t)
	random := newRandom(*seed)
	shared := testkit.Share(t, *jobs*int(unsafe.Sizeof(jobCounts{})))
	counts := jobCountsIn(shared.Bytes)
	var drops atomic.Uint64
	pub := f.Publisher(jobKey, ipc.PublisherConfig{RequireGroup: workers, OnDrop: func(d ipc.Drop) {
		counts[d.Sequence-1].dropped.Add(1)
		drops.Add(1)
	}})

	var members [groupSize]*testkit.Child
	replace := func(i int) {
		if old := members[i]; old != nil {
			old.Kill()
			if old.Stderr() != "" || old.Wait().Signal() != syscall.SIGKILL {
				t.Fatalf("a member failed: %s", old.Stderr())
			}
		}
		members[i] = shared.Start(groupMember, f.Dir, random.Int())
	}
	for i := range members {
		replace(i)
	}
	killRequests := make(chan struct{})
	finished := make(chan struct{})
	kills := 0
	worker{}.spawn(t, random.Int(), func(w worker) error {
		defer close(finished)
		return giveJobs(w, pub, killRequests)
	})
	for over, victim := false, 0; !over; {
		testkit.Eventually(t, func() bool {
			for i, m := range members {
				if m.Exited() {
					replace(i)
				}
			}
			select {
			case <-killRequests:
				return true
			case <-finished:
				over = true
			default:
			}
			return over
		})
		replace(victim)
		kills++
		victim = random.IntN(groupSize)
		// The next to die is at times stopped until then, while the others carry on.
		if random.IntN(4) == 0 && kills < *jobs/jobsPerKill {
			members[victim].SignalIfRunning(syscall.SIGSTOP) // poison may have got there first
		}
	}

	stats := pub.Stats()
	twice := 0
	testkit.Eventually(t, func() bool { return drops.Load() == stats.Dropped })
	for job := range counts {
		c := &counts[job]
		fresh := c.fresh.Load()
		again := c.redelivered.Load()
		dropped := c.dropped.Load()
		fatal := c.fatal.Load()
		if fresh+again+dropped == 0 || fresh > 1 || dropped > 1 || fatal > 3 || fresh+again > 3 {
			t.Fatalf("with -seed %d, job %d was done %d times unmarked and %d marked, killed %d members and was dropped %d times",
				*seed, job, fresh, again, fatal, dropped)
		}
		if fresh+again > 1 {
			twice++
		}
	}
	testkit.Equal(t, "published", stats.Published, uint64(*jobs))
	testkit.Equal(t, "bytes in use", stats.BytesInUse, 0)
	t.Logf("seed %d: %d jobs, %d kills, %d redeliveries, %d jobs done more than once, %d dropped",
		*seed, *jobs, kills, stats.Redelivered, twice, stats.Dropped)
}
