package bridge

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestSamplesCrossIntact(t *testing.T) {
	const maxPayload = 32 << 10
	samples := []sample{
		{key: "plain", payload: []byte("text")},
		{key: "empty"},
		{key: "a.b/c d/>/%41/é\r\n\x00\ufffd", payload: noise(100)},
		{key: strings.Repeat(".", 4096), payload: noise(3 * maxPayload)},
		{key: "k", envelope: envelope{priority: ipc.MaxPriority, encoding: " a\r\nb: %\xff "}},
		{key: "k", envelope: envelope{attachment: []byte{}}},
		{key: "k", payload: noise(maxPayload), envelope: envelope{attachment: noise(300)}},
		{key: "k", envelope: envelope{attachment: noise(ipc.MaxAttachment)}},
		{key: "k", payload: noise(5), envelope: envelope{encoding: string(noise(ipc.MaxEncoding)), attachment: noise(9000)}},
		{key: "k", envelope: envelope{kind: ipc.KindDelete, priority: 2, encoding: "e", attachment: noise(70000)}},
		{key: "k", envelope: envelope{kind: ipc.KindDelete}},
	}
	for size := maxPayload - headerSlack - 1; size <= maxPayload-headerSlack+1; size++ {
		samples = append(samples, sample{key: "edge", payload: noise(size)})
	}
	inBothModes(t, maxPayload, func(t *testing.T, near, far machine, lossless bool) {
		in := far.startBridge(Config{In: everything, Lossless: lossless})
		out := near.startBridge(Config{Out: everything, Lossless: lossless})
		l := far.listen("**", 8)
		for _, s := range samples {
			options := []ipc.Option{ipc.WithPriority(s.priority), ipc.WithEncoding(s.encoding), ipc.WithAttachment(s.attachment)}
			if s.kind == ipc.KindDelete {
				testkit.Must(near.session.Delete(t.Context(), s.key, options...))
			} else {
				testkit.Must(near.session.Put(t.Context(), s.key, s.payload, options...))
			}
			l.expect(s)
		}
		expectNoLoss(t, in, out)
	})
}

func TestEachSourceEndsAsItDid(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		far.startBridge(Config{In: everything, Lossless: lossless})
		out := near.startBridge(Config{Out: everything, Lossless: lossless})
		l := far.listen("k/*", 8)
		ending := near.publisher("k/a")
		closing := near.publisher("k/a")
		staying := near.publisher("k/*")
		near.put(ending, []byte("1"))
		near.put(closing, []byte("2"))
		near.put(staying, []byte("3"), ipc.WithKey("k/b"))
		first := l.expectText("k/a", "1")
		second := l.expectText("k/a", "2")
		if first == second {
			t.Error("two publishers became one")
		}
		l.expectText("k/b", "3")
		testkit.OK(t, ending.End())
		l.expectEnd("k/a", ipc.Ended)
		testkit.OK(t, closing.Close())
		l.expectEnd("k/a", ipc.Closed)

		silent := near.publisher("k/c")
		testkit.OK(t, silent.WaitSubscribers(testkit.Context(t), 1))
		testkit.OK(t, silent.End())
		l.expectEnd("k/c", ipc.Ended)

		near.put(staying, []byte("4"), ipc.WithKey("k/b"))
		out.stop()
		l.expectText("k/b", "4")
		l.expectEnd("k/b", ipc.Closed)
	})
}

func TestSourceWithManyKeysGetsFewProxies(t *testing.T) {
	_, near, far := twoMachines(t, natstest.Options{})
	const keys = 3 * maxKeysOfSource
	in := far.startBridge(Config{In: everything})
	out := near.startBridge(Config{Out: everything})
	l := far.listen("**", keys)
	pub := near.publisher("k/*")
	sources := map[ipc.Source]bool{}
	for i := range keys {
		key := fmt.Sprint("k/", i)
		near.put(pub, nil, ipc.WithKey(key))
		sources[l.expectText(key, "")] = true
	}
	testkit.Equal(t, "sources", len(sources), maxKeysOfSource+1)
	testkit.OK(t, pub.End())
	testkit.Eventually(t, func() bool {
		_, _ = l.TryRecv() // an end
		return l.Stats().Publishers == 1
	})
	out.stop()
	in.stop()
	testkit.Equal(t, "sources kept", len(out.exporter.flows.bySource), 0)
	expectNoLoss(t, in, out)
}

func TestBacklogKeepsOrderAndEnvelopes(t *testing.T) {
	inBothModes(t, 8<<10, func(t *testing.T, near, far machine, lossless bool) {
		const count = 3000
		in := far.startBridge(Config{In: everything, Lossless: lossless})
		out := near.openBridge(Config{Out: everything, Lossless: lossless})
		l := listener{far.SubscriberIn(far.session, "*", ipctest.FIFO(count)), far.Fixture}
		pubs := []*ipc.Publisher{near.publisher("*"), near.publisher("*")}
		// The first publisher has the first 2,000 samples to itself, and then they alternate.
		writer := func(i int) int { return min(i/2000, i%2) }
		var samples []sample
		for i := range count {
			// The periods differ, so that changes of key, size and envelope fall everywhere in a batch.
			s := sample{key: strconv.Itoa(i / 170 % 2), payload: noise(i % 290)}
			if i/140%3 == 2 {
				s.encoding = "e"
			}
			if i%101 == 0 {
				s.payload = noise(20 << 10)
			} else if i%113 == 0 {
				s.attachment = []byte{}
			}
			near.put(pubs[writer(i)], s.payload, ipc.WithKey(s.key), ipc.WithEncoding(s.encoding), ipc.WithAttachment(s.attachment))
			samples = append(samples, s)
		}
		testkit.Equal(t, "counts", near.sendBacklog(out), Stats{Out: count})
		writers := map[ipc.Source]int{}
		for i, s := range samples {
			source := l.expect(s)
			if known, ok := writers[source]; ok && known != writer(i) {
				t.Fatalf("sample %d came from the other publisher's proxy", i)
			}
			writers[source] = writer(i)
		}
		testkit.Equal(t, "proxies", len(writers), 4)
		expectNoLoss(t, in)
	})
}

func TestThreeBridgesMakeNoLoopAndNoDuplicate(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		const rounds = 30
		overlapping := []string{"a/*", "*/b", "a/**", "a/b"}
		machines := []machine{near, far, newMachine(t, near.serverURL)}
		var (
			bridges   []runningBridge
			listeners []listener
		)
		for _, m := range machines {
			bridges = append(bridges, m.startBridge(Config{Out: overlapping, In: overlapping, Lossless: lossless}))
			listeners = append(listeners, m.listen("a/b", rounds))
		}
		// An echo would come ahead of some later message.
		for i := range rounds {
			testkit.Must(machines[i%3].session.Put(t.Context(), "a/b", []byte(strconv.Itoa(i))))
			for _, l := range listeners {
				l.expectText("a/b", strconv.Itoa(i))
			}
		}
		for _, b := range bridges {
			b.stop()
			testkit.Equal(t, "counts", b.Stats(), Stats{Out: rounds / 3, In: 2 * rounds / 3})
		}
	})
}

func TestBridgesInOneDomainMayNotShareKeys(t *testing.T) {
	_, near, _ := twoMachines(t, natstest.Options{})
	first := near.startBridge(Config{In: []string{"a/**"}})
	near.startBridge(Config{Out: []string{"b/**"}})
	for _, c := range []Config{{Out: []string{"a/x"}}, {In: []string{"*/x"}}, {Out: []string{"b"}}} {
		_, err := Open(t.Context(), near.configure(c))
		testkit.Mentions(t, err, "overlaps", "one bridge")
	}
	first.stop()
	near.startBridge(Config{Out: []string{"a/x"}})
}
