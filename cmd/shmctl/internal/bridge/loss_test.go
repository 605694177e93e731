package bridge

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestRestartLosesOnlyWhatIsCounted(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{})
	in := far.startBridge(Config{In: everything})
	out := near.startBridge(Config{Out: everything})
	l := far.listen("k", 8)
	pub := near.publisher("k")
	near.put(pub, []byte("before"))
	l.expectText("k", "before")

	s.Stop()
	testkit.Eventually(t, func() bool { return !in.conn.IsConnected() && !out.conn.IsConnected() })
	const pause = 20 * time.Millisecond
	testkit.Eventually(t, func() bool { return in.Stats().Outages.Total >= pause })
	for range 5 {
		near.put(pub, []byte("lost"))
	}
	out.awaitLoss(t, Unsent, 5)
	s.Restart()
	in.awaitLoss(t, Gap, 5) // though no sample follows
	near.put(pub, []byte("after"))
	l.expectText("k", "after")
	in.stop()
	if o := in.Stats().Outages; o.Count != 1 || o.Total < pause || o.Ongoing {
		t.Errorf("got %+v", o)
	}
}

func TestEndOutlastsADisconnection(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{})
	in := far.startBridge(Config{In: everything})
	out := near.startBridge(Config{Out: everything})
	l := far.listen("k", 8)
	pub := near.publisher("k")
	near.put(pub, nil)
	l.expectText("k", "")

	resume := s.Stall() // so that the exporter cannot be back at once
	defer resume()
	testkit.OK(t, out.conn.ForceReconnect())
	testkit.OK(t, pub.End())
	testkit.Eventually(t, func() bool { return out.exporter.subscriber.Stats().Publishers == 0 })
	resume()
	l.expectEnd("k", ipc.Ended)
	expectNoLoss(t, in)
}

func TestStalledServerHoldsUpNoPublisher(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	const size = 256 << 10
	out := near.startBridge(Config{Out: everything, Queue: 4})
	pub := testkit.Must(near.session.DeclarePublisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: size}))
	resume := s.Stall()
	defer resume()
	// Far more than the sockets hold, paced so that the bridge takes what it can.
	payload := make([]byte, size)
	var sent uint64
	for out.Stats().Lost[Overrun] < 200 {
		near.put(pub, payload)
		sent++
		time.Sleep(time.Millisecond)
	}
	resume()
	out.stop()
	stats := out.Stats()
	testkit.Equal(t, "sent or counted", stats.Out+stats.Lost[Overrun]+stats.Lost[Unsent], sent)
}

func TestStuckSubscriberHoldsUpOtherKeysOnce(t *testing.T) {
	_, near, far := twoMachines(t, natstest.Options{})
	in := far.startBridge(Config{In: everything, Patience: 50 * time.Millisecond})
	near.startBridge(Config{Out: everything})
	far.listen("stuck", 2)
	l := far.listen("other", 2)
	stuck := near.publisher("stuck")
	for range 2000 { // waiting for each would outlast the test
		near.put(stuck, nil)
	}
	near.put(near.publisher("other"), nil)
	l.expectText("other", "")
	in.awaitLoss(t, Refused, 1998)
}

func TestBacklogIsBoundedAndCounted(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	const count = 100
	in := near.startBridge(Config{In: everything, Memory: 1 << 20})
	l := near.listen("k", 1)
	client := s.Client()
	for range count {
		testkit.OK(t, client.Publish("samepage.k", make([]byte, 64<<10)))
	}
	testkit.Eventually(t, func() bool { return in.Stats().Lost[Slow] >= count-20 })
	testkit.OK(t, l.Close())
	testkit.Eventually(t, func() bool { return in.Stats().In+in.Stats().Lost[Slow] == count })
}

func TestSilentExporterIsGivenUp(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	in := near.startBridge(Config{In: everything, maxMissedHeartbeats: 2})
	l := near.listen("k", 8)
	half := stamp{flow: flowID{1, 1}, part: part{size: 10}}
	testkit.OK(t, s.Client().PublishMsg(stamped(half, noise(5))))
	l.expectEnd("k", ipc.Closed)
	in.awaitLoss(t, Incomplete, 1)
}

func TestForbiddenSubjectsAreShown(t *testing.T) {
	const user = `users: [{user: u, password: p, permissions: {publish: {deny: "samepage.k"}, subscribe: {deny: "samepage.k"}}}]`
	_, near, _ := twoMachines(t, natstest.Options{Authorization: user})
	login := Server{User: "u", Password: "p"}
	_, err := Open(t.Context(), near.configure(Config{In: []string{"k"}, Server: login}))
	testkit.Is(t, err, nats.ErrPermissionViolation)
	out := near.startBridge(Config{Out: everything, Server: login})
	near.put(near.publisher("k"), nil)
	out.awaitLoss(t, Denied, 1)
}
