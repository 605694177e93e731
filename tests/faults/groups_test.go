//go:build faults

package faults

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// Jobs have a key of their own, since the oracle expects every reader to get every sample.
const jobKey, workers = "jobs", "workers"

func memberOf(session *ipc.Session, capacity int) *ipc.Subscriber {
	return must(session.DeclareSubscriber(jobKey, ipc.SubscriberConfig{Queue: ipc.FIFO(capacity), Group: workers}))
}

// The victim is a member. Wherever it is signalled, each job must end up done.
var _ = add("member", scenario{extraSurvivors: publishJobs, script: func(v *victim) {
	v.open()
	v.arm()
	member := memberOf(v.session, 8)
	v.ask("give jobs")
	held := must(member.Recv(context.Background()))
	done := must(member.Recv(context.Background()))
	v.ask(fmt.Sprint("finished job ", done.Sequence()))
	done.Release()
	check(member.Close())
	v.ask(fmt.Sprint("finished job ", held.Sequence()))
	held.Release()
}})

// publishJobs publishes jobs for a victim, and has its own member do what is left of them.
func publishJobs(t *testing.T, s *survivors) (answer func(request string) bool, afterwards func()) {
	const jobs = 4
	session := s.open(t)
	pub := must(session.DeclarePublisher(jobKey, ipc.PublisherConfig{RequireGroup: workers}))
	done := map[uint64]bool{}
	answer = func(request string) bool {
		var job uint64
		if _, err := fmt.Sscanf(request, "finished job %d", &job); err == nil {
			done[job] = true
			return true
		}
		if request != "give jobs" {
			return false
		}
		for i := range jobs {
			testkit.Equal(t, "reached", must(pub.Put(s.Ctx, []byte{byte(i + 1)})), 1)
		}
		return true
	}
	return answer, func() {
		published := pub.Stats().Published
		successor := memberOf(session, 1)
		last := uint64(0)
		for {
			job, err := successor.TryRecv()
			if errors.Is(err, ipc.ErrEmpty) && pub.Stats().BytesInUse == 0 {
				break
			}
			if errors.Is(err, ipc.ErrEmpty) {
				testkit.OK(t, s.Ctx.Err())
				continue
			}
			testkit.OK(t, err)
			if !job.Redelivered() || job.Sequence() <= last || uint64(job.Payload()[0]) != job.Sequence() {
				t.Errorf("after job %d came %d, with payload %v; redelivered: %t", last, job.Sequence(), job.Payload(), job.Redelivered())
			}
			last = job.Sequence()
			done[last] = true
			job.Release()
		}
		testkit.Equal(t, "jobs done", uint64(len(done)), published)
		testkit.Equal(t, "jobs dropped", pub.Stats().Dropped, 0)
	}
}

// The victim publishes to a group, and is signalled while it redelivers and drops.
var _ = add("redelivery", scenario{extraSurvivors: doJobs, script: func(v *victim) {
	v.open()
	dropped := make(chan ipc.Drop)
	pub := must(v.session.DeclarePublisher(jobKey, ipc.PublisherConfig{MaxDeaths: 1, OnDrop: func(d ipc.Drop) { dropped <- d }}))
	leaver := memberOf(v.session, 2)
	v.arm()
	for i := range 2 {
		must(pub.Put(context.Background(), []byte{byte(i + 1)}))
	}
	poison := must(leaver.TryRecv())
	v.ask("join the group")
	check(leaver.Close())
	poison.Forfeit()
	<-dropped
	v.on("publish/queued", func() { v.ask("take a job") })
	must(pub.Put(context.Background(), []byte{3}))
}})

// doJobs has a member with room for one job, whose jobs must be whole and in order.
func doJobs(t *testing.T, s *survivors) (answer func(request string) bool, afterwards func()) {
	var (
		member *ipc.Subscriber
		last   uint64
	)
	session := s.open(t)
	do := func(job ipc.Sample) {
		last++
		if job.Sequence() != last+1 || uint64(job.Payload()[0]) != job.Sequence() || job.Redelivered() != (last == 1) {
			t.Errorf("its job %d is number %d, with payload %v; redelivered: %t", last, job.Sequence(), job.Payload(), job.Redelivered())
		}
		job.Release()
	}
	answer = func(request string) bool {
		switch request {
		case "join the group":
			member = memberOf(session, 1)
		case "take a job":
			do(must(member.Recv(s.Ctx)))
		default:
			return false
		}
		return true
	}
	return answer, func() {
		for member != nil {
			job, err := member.TryRecv()
			if err != nil {
				testkit.Is(t, err, ipc.ErrEmpty)
				return
			}
			do(job)
		}
	}
}
