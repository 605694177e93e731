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
	"github.com/samepage-ipc/samepage/ipc"
)

var jobs = flag.Int("jobs", 100_000, "how many jobs a group is given")

const (
	groupMember  = "member"
	jobKey, team = "jobs", "team"
	teamSize     = 3
	jobsPerBlow  = 1000
	poisonEvery  = 25_000
)

// tally is what has become of one job, in memory that outlives the members.
type tally struct{ fresh, redelivered, dropped, fatal atomic.Uint32 }

func talliesIn(mem []byte) []tally {
	return unsafe.Slice((*tally)(unsafe.Pointer(&mem[0])), len(mem)/int(unsafe.Sizeof(tally{})))
}

func poisonous(job int) bool { return job%poisonEvery == poisonEvery/2 }

// playMember does jobs, in one life after another, until it is killed.
func playMember(p *testkit.Parent) error {
	tallies, w := talliesIn(p.Shared()), worker{ctx: context.Background(), dice: newDice(p.Int(1))}
	for {
		session := testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0]}))
		sub := testkit.Must(session.DeclareSubscriber(jobKey, ipc.SubscriberConfig{
			Queue: ipc.FIFO(pick(w.dice, 1, 16, 256, 256)), Group: team, Exclusive: pick(w.dice, false, true),
		}))
		batch := make([]ipc.Sample, pick(w.dice, 1, 1, 8))
		for range w.lifeSpan() {
			n := testkit.Must(sub.RecvBatch(w.ctx, batch))
			for _, sample := range batch[:n] {
				if err := do(sample, tallies); err != nil {
					return err
				}
			}
			ipc.ReleaseAll(batch[:n])
		}
		testkit.Check(errors.Join(sub.Close(), session.Close()))
	}
}

func do(sample ipc.Sample, tallies []tally) error {
	job := int(binary.LittleEndian.Uint64(sample.Payload()))
	switch t := &tallies[job]; {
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

// giveJobs asks for a blow every so often, and goes on while that is dealt.
func giveJobs(w worker, pub *ipc.Publisher, blows chan<- struct{}) error {
	loans := make([]ipc.Loan, 20)
	for job, due := 0, jobsPerBlow; job < *jobs; {
		n, err := pub.LoanBatch(w.ctx, 8, loans[:min(pick(w.dice, 1, 1, 1, len(loans)), *jobs-job)])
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
			due += jobsPerBlow
			select {
			case blows <- struct{}{}:
			case <-w.ctx.Done():
			}
		}
	}
	return pub.Flush(w.ctx)
}

// TestJobs has a group's members killed, stopped and poisoned, and close and rejoin.
func TestJobs(t *testing.T) {
	testkit.NoLeaks(t)
	dir, dice, shared := t.TempDir(), newDice(*seed), testkit.Share(t, *jobs*int(unsafe.Sizeof(tally{})))
	tallies := talliesIn(shared.Bytes)
	var drops atomic.Uint64
	session := testkit.Must(ipc.Open(ipc.Config{Dir: dir}))
	t.Cleanup(func() { testkit.OK(t, session.Close()) })
	pub := testkit.Must(session.DeclarePublisher(jobKey, ipc.PublisherConfig{RequireGroup: team, OnDrop: func(d ipc.Drop) {
		tallies[d.Sequence-1].dropped.Add(1)
		drops.Add(1)
	}}))

	var members [teamSize]*testkit.Child
	replace := func(i int) {
		if old := members[i]; old != nil {
			if old.Kill(); old.Stderr() != "" || old.Wait().Signal() != syscall.SIGKILL {
				t.Fatalf("a member failed: %s", old.Stderr())
			}
		}
		members[i] = shared.Start(groupMember, dir, dice.Int())
	}
	for i := range members {
		replace(i)
	}
	blows, finished, kills := make(chan struct{}), make(chan struct{}), 0
	worker{}.spawn(t, dice.Int(), func(w worker) error {
		defer close(finished)
		return giveJobs(w, pub, blows)
	})
	for over, doomed := false, 0; !over; {
		testkit.Eventually(t, func() bool {
			for i, m := range members {
				if m.Exited() {
					replace(i)
				}
			}
			select {
			case <-blows:
				return true
			case <-finished:
				over = true
			default:
			}
			return over
		})
		replace(doomed)
		// The next to die is at times stopped until then, while the others carry on.
		if kills, doomed = kills+1, dice.IntN(teamSize); dice.IntN(4) == 0 && kills < *jobs/jobsPerBlow {
			members[doomed].SignalIfRunning(syscall.SIGSTOP) // poison may have got there first
		}
	}

	stats, twice := pub.Stats(), 0
	testkit.Eventually(t, func() bool { return drops.Load() == stats.Dropped })
	for job := range tallies {
		c := &tallies[job]
		fresh, again, dropped, fatal := c.fresh.Load(), c.redelivered.Load(), c.dropped.Load(), c.fatal.Load()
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
