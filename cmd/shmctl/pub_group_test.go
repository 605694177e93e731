package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestPubWaitsForGroupsAndNotForOtherSubscribers(t *testing.T) {
	d := newTestDomain(t)
	d.subscriber(ipc.FIFO(2000)) // which is never read
	leaver := d.start("sub", "k", "--group", "crew", "--count", "1")
	stayer := d.start("sub", "k", "--group", "crew", "--until-end")
	pub := d.start("pub", "k", "--lines", "--wait", "3", "--end")
	const jobs = 1000
	for i := range jobs {
		testkit.Must(fmt.Fprintln(pub.input, i))
	}
	testkit.OK(t, pub.input.Close())
	done := map[string]bool{leaver.readLine(): true}
	for range jobs - 1 {
		done[stayer.readLine()] = true
	}
	testkit.Equal(t, "different jobs done", len(done), jobs)
	for _, process := range []*shmctlProcess{pub, leaver, stayer} {
		process.expectExit(exitSuccess, "")
	}
}

func TestPubFailsIfAJobIsDroppedOrUnfinished(t *testing.T) {
	for want, end := range map[string]func(*ipc.Subscriber, *shmctlProcess) error{
		"groups dropped 2 of 3 messages": func(member *ipc.Subscriber, _ *shmctlProcess) error { return member.Close() },
		"is lost if they go":             func(_ *ipc.Subscriber, pub *shmctlProcess) error { return pub.Process.Signal(os.Interrupt) },
	} {
		t.Run(want, func(t *testing.T) {
			d := newTestDomain(t)
			member := d.Subscriber("k", ipc.SubscriberConfig{Group: "crew"})
			pub := d.start("pub", "k", "job", "--count", "3")
			d.receive(member)
			testkit.Eventually(t, func() bool { return member.Stats().Waiting == 2 })
			testkit.OK(t, end(member, pub))
			pub.expectExit(exitFailure, want)
		})
	}
}

func TestPubCanRequireAGroup(t *testing.T) {
	d := newTestDomain(t)
	pub := d.start("pub", "k", "job", "--require-group", "crew")
	d.awaitOutput("doctor", "note     blocked")
	testkit.Equal(t, "job", d.start("sub", "k", "--group", "crew").readLine(), "k: job")
	pub.expectExit(exitSuccess, "")
}

func TestPubFailsForJobsThatOnlyAMonitorGot(t *testing.T) {
	d := newTestDomain(t)
	monitor := d.subscriber(ipc.FIFO(8))
	member := d.Subscriber("k", ipc.SubscriberConfig{Group: "crew"})
	pub := d.start("pub", "k", "--lines", "--wait", "2")
	testkit.Must(fmt.Fprintln(pub.input, "done"))
	d.receive(member)
	testkit.OK(t, member.Close())
	testkit.Must(fmt.Fprintln(pub.input, "passed by"))
	testkit.OK(t, pub.input.Close())
	pub.expectExit(exitFailure, "groups dropped 1 of 2 messages; --require-group waits while a group has no member")
	testkit.Equal(t, "waiting at the monitor", monitor.Stats().Waiting, 2)
}
