package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// shows waits until a command's output has all the texts.
func (d testDomain) shows(command string, texts ...string) {
	d.t.Helper()
	testkit.Eventually(d.t, func() bool {
		output, _ := d.command(strings.Fields(command)...).Output() // doctor fails when it finds something
		for _, text := range texts {
			if !strings.Contains(string(output), text) {
				return false
			}
		}
		return true
	})
}

func TestSubInAGroup(t *testing.T) {
	d := newTestDomain(t)
	pub := testkit.Must(d.DeclarePublisher("k", ipc.PublisherConfig{RequireGroup: "crew"}))
	first := testkit.Must(d.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(4), Group: "crew"}))
	d.put(pub, "a")
	d.put(pub, "b")
	d.shows("ls", "fifo(4) in crew")
	d.start("sub", "k", "--group", "crew", "--ring", "1").finish(1, "give all members one kind of queue")
	testkit.OK(t, first.Close())

	published := make(chan error)
	go func() {
		_, err := pub.Put(context.Background(), []byte("c"))
		published <- err
	}()
	d.shows("inspect k", `waits for a member of the group "crew", with 2 samples to redeliver`,
		"crew (required): 0 members, 2 to redeliver, 0 redelivered, 0 dropped")
	d.shows("doctor", "remedy: start a member of that group")

	second := d.start("sub", "k", "--group", "crew", "--json", "--count", "3")
	for _, end := range []string{`"redelivered":true,"payload":"a"}`, `"redelivered":true,"payload":"b"}`, `"missed":0,"payload":"c"}`} {
		if line := second.line(); !strings.HasSuffix(line, end) {
			t.Errorf("got %s, want it to end in %s", line, end)
		}
	}
	second.finish(0, "")
	testkit.OK(t, <-published)
	testkit.OK(t, pub.Flush(testkit.Context(t)))
}

func TestPubWaitsForItsGroupsAlone(t *testing.T) {
	d := newTestDomain(t)
	d.subscriber(ipc.FIFO(2000)) // which is never read
	leaver, stayer := d.start("sub", "k", "--group", "crew", "--count", "1"), d.start("sub", "k", "--group", "crew", "--until-end")
	pub := d.start("pub", "k", "--lines", "--wait", "3", "--end")
	const jobs = 1000
	for i := range jobs {
		testkit.Must(fmt.Fprintln(pub.input, i))
	}
	testkit.OK(t, pub.input.Close())
	done := map[string]bool{leaver.line(): true}
	for range jobs - 1 {
		done[stayer.line()] = true
	}
	testkit.Equal(t, "different jobs done", len(done), jobs)
	for _, process := range []*shmctlProcess{pub, leaver, stayer} {
		process.finish(0, "")
	}
}

func TestPubFailsIfAJobIsDroppedOrUnfinished(t *testing.T) {
	for want, end := range map[string]func(*ipc.Subscriber, *shmctlProcess) error{
		"groups dropped 2 of 3 messages": func(member *ipc.Subscriber, _ *shmctlProcess) error { return member.Close() },
		"is lost if they go":             func(_ *ipc.Subscriber, pub *shmctlProcess) error { return pub.Process.Signal(os.Interrupt) },
	} {
		t.Run(want, func(t *testing.T) {
			d := newTestDomain(t)
			member := testkit.Must(d.DeclareSubscriber("k", ipc.SubscriberConfig{Group: "crew"}))
			pub := d.start("pub", "k", "job", "--count", "3")
			d.receive(member)
			testkit.Eventually(t, func() bool { return member.Stats().Waiting == 2 })
			testkit.OK(t, end(member, pub))
			pub.finish(1, want)
		})
	}
}

func TestPubCanRequireAGroup(t *testing.T) {
	d := newTestDomain(t)
	pub := d.start("pub", "k", "job", "--require-group", "crew")
	d.shows("doctor", "note     blocked")
	testkit.Equal(t, "job", d.start("sub", "k", "--group", "crew").line(), "k: job")
	pub.finish(0, "")
}

func TestSubFailsIfItLeavesJobsThatNobodyCanTakeBack(t *testing.T) {
	d := newTestDomain(t)
	member := d.start("sub", "k", "--group", "crew", "--count", "1")
	pub := d.publisher("k")
	testkit.OK(t, member.Process.Signal(syscall.SIGSTOP))
	testkit.OK(t, unix.Waitid(unix.P_PID, member.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	for range 3 {
		d.put(pub, "job")
	}
	testkit.OK(t, pub.End())
	testkit.OK(t, member.Process.Signal(syscall.SIGCONT))
	testkit.Equal(t, "job", member.line(), "k: job")
	member.finish(1, "lost 2 messages that no publisher is left to give to another member")
}

func TestSubWaitsForAllItsPublishers(t *testing.T) {
	d := newTestDomain(t)
	sub := d.start("sub", "k", "--publishers", "2")
	for _, text := range []string{"early", "late"} {
		pub := d.publisher("k")
		d.put(pub, text)
		testkit.OK(t, pub.End())
		testkit.Equal(t, "line", sub.line(), "k: "+text)
	}
	sub.finish(0, "")
}

func TestPubFailsForJobsThatOnlyAMonitorGot(t *testing.T) {
	d := newTestDomain(t)
	monitor := d.subscriber(ipc.FIFO(8))
	member := testkit.Must(d.DeclareSubscriber("k", ipc.SubscriberConfig{Group: "crew"}))
	pub := d.start("pub", "k", "--lines", "--wait", "2")
	testkit.Must(fmt.Fprintln(pub.input, "done"))
	testkit.Must(member.Recv(testkit.Context(t))).Release()
	testkit.OK(t, member.Close())
	testkit.Must(fmt.Fprintln(pub.input, "passed by"))
	testkit.OK(t, pub.input.Close())
	pub.finish(1, "groups dropped 1 of 2 messages; --require-group waits while a group has no member")
	testkit.Equal(t, "waiting at the monitor", monitor.Stats().Waiting, 2)
}

func TestDoctorNamesAFullQueueThatCostsEveryFrame(t *testing.T) {
	d := newTestDomain(t)
	logger := d.subscriber(ipc.FIFO(1))
	camera := testkit.Must(d.DeclarePublisher("k", ipc.PublisherConfig{}))
	d.put(camera, "fills it")
	_, err := camera.TryPublish(testkit.Must(camera.TryLoan(1)))
	testkit.Is(t, err, ipc.ErrFull)
	output, err := d.command("doctor").Output()
	if err == nil || !strings.Contains(string(output), "give it a larger queue") {
		t.Errorf("doctor gave %v with %s", err, output)
	}
	testkit.Must(logger.Recv(testkit.Context(t))).Release()
	testkit.OK(t, d.command("doctor").Run())
}
