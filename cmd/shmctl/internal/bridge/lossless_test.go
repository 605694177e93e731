package bridge

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// numbered returns the ith payload of a stream. Every seventh is split, at a max_payload of 16 KiB.
func numbered(i int) []byte {
	payload := []byte(strconv.Itoa(i))
	if i%7 == 0 {
		payload = append(payload, noise(40<<10)...)
	}
	return payload
}

// streamNumbered publishes so many numbered payloads and ends, in the background.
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
	in := far.startBridge(Config{In: everything, Lossless: true, Queue: 64, StreamBytes: 1 << 20})
	out := near.startBridge(Config{Out: everything, Lossless: true, Queue: 64, StreamBytes: 1 << 20})
	l := far.listen("k", 8)
	streamNumbered(t, near, count)
	for i := range count {
		if i%400 == 100 {
			s.Restart()
		}
		l.expect(sample{key: "k", payload: numbered(i)})
	}
	l.expectEnd("k", ipc.Ended)
	expectNoLoss(t, in, out)
}

func TestLosslessCountsWhatItCouldNotSendBeforeStopping(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{JetStream: true})
	b := near.openBridge(Config{Out: everything, Lossless: true})
	b.config.Server.Timeout = 10 * time.Millisecond
	s.Stop()
	testkit.Eventually(t, func() bool { return !b.conn.IsConnected() })
	pub := near.publisher("k")
	for range 10 {
		near.put(pub, nil)
	}
	testkit.Equal(t, "unsent", near.sendBacklog(b).Lost[Unsent], 10)
}

func TestLosslessNeedsJetStream(t *testing.T) {
	_, near, _ := twoMachines(t, natstest.Options{})
	_, err := Open(t.Context(), near.configure(Config{Out: everything, Lossless: true}))
	testkit.Mentions(t, err, "nats-server -js")
}

func TestLosslessGoesOnAfterTheServerLosesItsStream(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{JetStream: true})
	in := far.startBridge(Config{In: everything, Lossless: true})
	out := near.startBridge(Config{Out: everything, Lossless: true})
	l := far.listen("k", 8)
	pub := near.publisher("k")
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
	expectNoLoss(t, out)
	in.stop() // while the server is there
	out.stop()
}

func TestNamedBridgeGoesOnWhereItStopped(t *testing.T) {
	s, near, far := twoMachines(t, natstest.Options{JetStream: true, MaxPayload: 16 << 10})
	const count, before = 50, 14
	config := Config{In: everything, Lossless: true, Name: "far"}
	first := far.startBridge(config)
	near.startBridge(Config{Out: everything, Lossless: true})
	l := far.listen("k", 1)
	streamNumbered(t, near, count)
	for i := range before - 1 {
		l.expect(sample{key: "k", payload: numbered(i)})
	}
	testkit.Eventually(t, func() bool { return first.Stats().In == before })
	first.stop()
	l.expect(sample{key: "k", payload: numbered(before - 1)})
	l.expectEnd("k", ipc.Closed)

	s.Restart()
	second := far.startBridge(config)
	for i := before; i < count; i++ {
		l.expect(sample{key: "k", payload: numbered(i)})
	}
	l.expectEnd("k", ipc.Ended)
	expectNoLoss(t, first, second)

	stream := testkit.Must(testkit.Must(jetstream.New(s.Client())).Stream(testkit.Context(t), DefaultPrefix))
	testkit.Eventually(t, func() bool {
		state := testkit.Must(stream.Info(testkit.Context(t))).State
		return state.Msgs == 0 && state.Consumers == 1
	})
}

func TestOnlyOneSideIsLossless(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		out, in Config
		ends    bool
	}{
		"sender":                  {Config{Lossless: true}, Config{}, true},
		"receiver, header stamps": {Config{HeaderStamps: true}, Config{Lossless: true}, true},
		"receiver":                {Config{}, Config{Lossless: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			_, near, far := twoMachines(t, natstest.Options{JetStream: true, MaxPayload: 16 << 10})
			const count = 30
			var log testkit.Log
			c.out.Out = everything
			c.in.In = everything
			c.in.Logger = log.Logger()
			in := far.startBridge(c.in)
			near.startBridge(c.out)
			l := far.listen("k", count)
			streamNumbered(t, near, count)
			for i := range count {
				l.expect(sample{key: "k", payload: numbered(i)})
			}
			if c.ends {
				l.expectEnd("k", ipc.Ended)
			}
			in.stop()
			testkit.Equal(t, "counts", in.Stats(), Stats{In: count})
			testkit.Equal(t, "warned", log.Count("--header-stamps") > 0, !c.ends)
		})
	}
}
