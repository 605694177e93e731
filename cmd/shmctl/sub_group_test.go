package main

import (
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestSubTakesOverTheJobsOfAMemberThatLeft(t *testing.T) {
	d := newTestDomain(t)
	pub := d.Publisher("k", ipc.PublisherConfig{RequireGroup: "crew"})
	first := d.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(4), Group: "crew"})
	d.Put(pub, "a", 1)
	d.Put(pub, "b", 1)
	d.awaitOutput("ls", "fifo(4) in crew")
	d.start("sub", "k", "--group", "crew", "--ring", "1").expectExit(exitFailure, "give all members one kind of queue")
	testkit.OK(t, first.Close())

	published := make(chan error, 1)
	go func() {
		_, err := pub.Put(d.Ctx, []byte("c"))
		published <- err
	}()
	d.awaitOutput("inspect k", `waits for a member of the group "crew", with 2 samples to redeliver`,
		"crew (required): 0 members, 2 to redeliver, 0 redelivered, 0 dropped")
	d.awaitOutput("doctor", "remedy: start a member of that group")

	second := d.start("sub", "k", "--group", "crew", "--json", "--count", "3")
	for _, end := range []string{
		`"redelivered":true,"payload":"a"}`,
		`"redelivered":true,"payload":"b"}`,
		`"missed":0,"payload":"c"}`,
	} {
		if line := second.readLine(); !strings.HasSuffix(line, end) {
			t.Errorf("got %s, want it to end in %s", line, end)
		}
	}
	second.expectExit(exitSuccess, "")
	testkit.OK(t, <-published)
	testkit.OK(t, pub.Flush(d.Ctx))
}

func TestSubFailsIfItLeavesJobsThatNobodyCanTakeBack(t *testing.T) {
	d := newTestDomain(t)
	member := d.start("sub", "k", "--group", "crew", "--count", "1")
	pub := d.matchedPublisher("k")
	member.signal(syscall.SIGSTOP)
	testkit.OK(t, unix.Waitid(unix.P_PID, member.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	for range 3 {
		d.Put(pub, "job", 1)
	}
	testkit.OK(t, pub.End())
	member.signal(syscall.SIGCONT)
	testkit.Equal(t, "job", member.readLine(), "k: job")
	member.expectExit(exitFailure, "lost 2 messages that no publisher is left to give to another member")
}
