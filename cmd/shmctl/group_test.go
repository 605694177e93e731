package main

import (
	"context"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc"
)

// shows waits until a command's output has all the texts.
func (d testDomain) shows(command string, texts ...string) {
	d.t.Helper()
	testproc.Eventually(d.t, func() bool {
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
	pub := testproc.Must(d.DeclarePublisher("k", ipc.PublisherConfig{RequireGroup: "crew"}))
	first := testproc.Must(d.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(4), Group: "crew"}))
	d.put(pub, "a")
	d.put(pub, "b")
	d.shows("ls", "fifo(4) in crew")
	d.start("sub", "k", "--group", "crew", "--ring", "1").finish(1, "give all members one kind of queue")
	testproc.OK(t, first.Close())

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
	testproc.OK(t, <-published)
	testproc.OK(t, pub.Flush(testproc.Context(t)))
}
