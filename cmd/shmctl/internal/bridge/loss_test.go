package bridge

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestRestartLosesOnlyWhatIsCounted(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{})
	in, out := far.bridge(Config{In: everything}), near.bridge(Config{Out: everything})
	l, pub := far.listen("k", ipc.FIFO(8)), near.publisher("k")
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
	in := far.bridge(Config{In: everything})
	out := near.bridge(Config{Out: everything})
	l, pub := far.listen("k", ipc.FIFO(8)), near.publisher("k")
	near.put(pub, nil)
	l.expectText("k", "")

	resume := s.Stall() // so that the exporter cannot be back at once
	defer resume()
	testkit.OK(t, out.conn.ForceReconnect())
	testkit.OK(t, pub.End())
	testkit.Eventually(t, func() bool { return out.exporter.subscriber.Stats().Publishers == 0 })
	resume()
	l.expectEnd("k", ipc.Ended)
	lostNothing(t, in)
}

func TestStalledServerHoldsUpNoPublisher(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	const size = 256 << 10
	out := near.bridge(Config{Out: everything, Queue: 4})
	pub := testkit.Must(near.DeclarePublisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: size}))
	resume := s.Stall()
	defer resume()
	// Far more than the sockets hold, paced so that the bridge takes what it can.
	payload, sent := make([]byte, size), uint64(0)
	for ; out.Stats().Lost[Overrun] < 200; sent++ {
		near.put(pub, payload)
		time.Sleep(time.Millisecond)
	}
	resume()
	out.stop()
	stats := out.Stats()
	testkit.Equal(t, "sent or counted", stats.Out+stats.Lost[Overrun]+stats.Lost[Unsent], sent)
}

func TestStuckSubscriberHoldsUpOtherKeysOnce(t *testing.T) {
	_, near, far := twoMachines(t, natstest.Options{})
	in := far.bridge(Config{In: everything, Patience: 50 * time.Millisecond})
	near.bridge(Config{Out: everything})
	far.listen("stuck", ipc.FIFO(2))
	l, stuck := far.listen("other", ipc.FIFO(2)), near.publisher("stuck")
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
	in := near.bridge(Config{In: everything, Memory: 1 << 20})
	l, client := near.listen("k", ipc.FIFO(1)), s.Client()
	for range count {
		testkit.OK(t, client.Publish("samepage.k", make([]byte, 64<<10)))
	}
	testkit.Eventually(t, func() bool { return in.Stats().Lost[Slow] >= count-20 })
	testkit.OK(t, l.Close())
	testkit.Eventually(t, func() bool { return in.Stats().In+in.Stats().Lost[Slow] == count })
}

func TestSilentExporterIsGivenUp(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	in := near.bridge(Config{In: everything, lease: 2})
	l := near.listen("k", ipc.FIFO(8))
	half := stamp{flow: flowID{1, 1}, part: part{size: 10}}
	testkit.OK(t, s.Client().PublishMsg(&nats.Msg{Subject: "samepage.k", Data: noise(5), Header: nats.Header{headerStamp: {half.String()}}}))
	l.expectEnd("k", ipc.Closed)
	in.awaitLoss(t, Incomplete, 1)
}

func TestForbiddenSubjectsAreShown(t *testing.T) {
	const user = `users: [{user: u, password: p, permissions: {publish: {deny: "samepage.k"}, subscribe: {deny: "samepage.k"}}}]`
	_, near, _ := twoMachines(t, natstest.Options{Authorization: user})
	login := Server{User: "u", Password: "p"}
	_, err := Open(t.Context(), near.configure(Config{In: []string{"k"}, Server: login}))
	testkit.Is(t, err, nats.ErrPermissionViolation)
	out := near.bridge(Config{Out: everything, Server: login})
	near.put(near.publisher("k"), nil)
	out.awaitLoss(t, Denied, 1)
}

// numbered has every seventh payload split, at a max_payload of 16 KiB.
func numbered(i int) []byte {
	payload := []byte(strconv.Itoa(i))
	if i%7 == 0 {
		payload = append(payload, noise(40<<10)...)
	}
	return payload
}

// streamNumbered publishes and ends in the background.
func streamNumbered(t *testing.T, m machine, count int) {
	var publishing sync.WaitGroup
	pub := m.publisher("k")
	t.Cleanup(publishing.Wait)
	publishing.Go(func() {
		for i := range count {
			if _, err := pub.Put(t.Context(), numbered(i)); err != nil {
				return
			}
		}
		_ = pub.End() // the receiver checks it
	})
}

func TestLosslessSurvivesRestarts(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{JetStream: true, MaxPayload: 16 << 10})
	const count = 1200
	// The small stream and queues keep the publisher at work through every restart.
	config := Config{Lossless: true, Queue: 64, StreamBytes: 1 << 20}
	config.In = everything
	in := far.bridge(config)
	config.In, config.Out = nil, everything
	out := near.bridge(config)
	l := far.listen("k", ipc.FIFO(8))
	streamNumbered(t, near, count)
	for i := range count {
		if i%400 == 100 {
			s.Restart()
		}
		l.expect(received{key: "k", payload: numbered(i)})
	}
	l.expectEnd("k", ipc.Ended)
	lostNothing(t, in, out)
}

func TestNamedBridgeGoesOnWhereItStopped(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{JetStream: true, MaxPayload: 16 << 10})
	const count, before = 50, 14
	config := Config{In: everything, Lossless: true, Name: "far"}
	first := far.bridge(config)
	near.bridge(Config{Out: everything, Lossless: true})
	l := far.listen("k", ipc.FIFO(1))
	streamNumbered(t, near, count)
	for i := range before - 1 {
		l.expect(received{key: "k", payload: numbered(i)})
	}
	testkit.Eventually(t, func() bool { return first.Stats().In == before })
	first.stop()
	l.expect(received{key: "k", payload: numbered(before - 1)})
	l.expectEnd("k", ipc.Closed)

	s.Restart()
	second := far.bridge(config)
	for i := before; i < count; i++ {
		l.expect(received{key: "k", payload: numbered(i)})
	}
	l.expectEnd("k", ipc.Ended)
	lostNothing(t, first, second)

	stream := testkit.Must(testkit.Must(jetstream.New(s.Client())).Stream(testkit.Context(t), DefaultPrefix))
	testkit.Eventually(t, func() bool {
		state := testkit.Must(stream.Info(testkit.Context(t))).State
		return state.Msgs == 0 && state.Consumers == 1
	})
}

func TestLosslessCountsWhatItCouldNotSendBeforeStopping(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{JetStream: true})
	b := testkit.Must(Open(t.Context(), near.configure(Config{Out: everything, Lossless: true})))
	b.config.Server.Timeout = 10 * time.Millisecond
	s.Stop()
	testkit.Eventually(t, func() bool { return !b.conn.IsConnected() })
	pub := near.publisher("k")
	for range 10 {
		near.put(pub, nil)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	testkit.OK(t, b.Run(stopped))
	testkit.Equal(t, "unsent", b.Stats().Lost[Unsent], 10)
}

func TestLosslessNeedsJetStream(t *testing.T) {
	_, near, _ := twoMachines(t, natstest.Options{})
	_, err := Open(t.Context(), near.configure(Config{Out: everything, Lossless: true}))
	testkit.Mentions(t, err, "nats-server -js")
}

func TestLosslessGoesOnAfterTheServerLosesItsStream(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{JetStream: true})
	in := far.bridge(Config{In: everything, Lossless: true})
	out := near.bridge(Config{Out: everything, Lossless: true})
	l, pub := far.listen("k", ipc.FIFO(8)), near.publisher("k")
	near.put(pub, []byte("before"))
	l.expectText("k", "before")

	s.RestartEmpty()
	near.put(pub, []byte("perhaps"))
	// Whether that is stored before the new consumer is made, it is accounted for.
	testkit.Eventually(t, func() bool { return in.Stats().In+in.Stats().Lost[Gap] == 2 })
	if in.Stats().In == 2 {
		l.expectText("k", "perhaps")
	}
	near.put(pub, []byte("after"))
	l.expectText("k", "after")
	lostNothing(t, out)
	in.stop() // while the server is there
	out.stop()
}
