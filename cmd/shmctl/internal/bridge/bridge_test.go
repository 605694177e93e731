package bridge

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestSamplesCrossIntact(t *testing.T) {
	const maxPayload = 32 << 10
	samples := []received{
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
		samples = append(samples, received{key: "edge", payload: noise(size)})
	}
	inBothModes(t, maxPayload, func(t *testing.T, near, far machine, lossless bool) {
		in, out := far.bridge(Config{In: everything, Lossless: lossless}), near.bridge(Config{Out: everything, Lossless: lossless})
		l := far.listen("**", ipc.FIFO(8))
		for _, s := range samples {
			options := []ipc.Option{ipc.WithPriority(s.priority), ipc.WithEncoding(s.encoding), ipc.WithAttachment(s.attachment)}
			if s.kind == ipc.KindDelete {
				testkit.Must(near.Delete(t.Context(), s.key, options...))
			} else {
				testkit.Must(near.Put(t.Context(), s.key, s.payload, options...))
			}
			l.expect(s)
		}
		lostNothing(t, in, out)
	})
}

func TestEachSourceEndsAsItDid(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		far.bridge(Config{In: everything, Lossless: lossless})
		out := near.bridge(Config{Out: everything, Lossless: lossless})
		l := far.listen("k/*", ipc.FIFO(8))
		ending, closing, staying := near.publisher("k/a"), near.publisher("k/a"), near.publisher("k/*")
		near.put(ending, []byte("1"))
		near.put(closing, []byte("2"))
		near.put(staying, []byte("3"), ipc.WithKey("k/b"))
		if l.expectText("k/a", "1").source == l.expectText("k/a", "2").source {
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

func TestTensorOfSixMegabytes(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		ctx, pixels := testkit.Context(t), noise(1080*1920*3)
		pub := testkit.Must(tensor.DeclarePublisher(near.Session, "cam/left", tensor.PublisherConfig{SlotBytes: len(pixels), Slots: 2, Clock: "ptp", ClockHealth: true}))
		report := tensor.HealthReport{Health: tensor.Degraded, Reason: tensor.ReasonLockLost}
		began := time.Now()
		testkit.OK(t, pub.ReportClockHealth(report))
		// The report goes out before there is anyone to take it.
		out := near.bridge(Config{Out: []string{"cam/*"}, Lossless: lossless})
		testkit.Eventually(t, func() bool { return out.Stats().Out > 0 })
		in := far.bridge(Config{In: []string{"cam/**"}, Lossless: lossless})
		testkit.Eventually(t, func() bool { return in.Stats().In == 1 })

		sub := testkit.Must(tensor.DeclareSubscriber(far.Session, "cam/left", tensor.SubscriberConfig{}))
		update := testkit.Must(sub.RecvHealth(ctx))
		if update.HealthReport != report || update.Age > time.Since(began)+time.Second {
			t.Errorf("got %+v", update)
		}
		options := tensor.EmitOptions{Capture: tensor.Time{Clock: "ptp", Nanos: 42}, FrameID: 7}
		testkit.Must(pub.EmitCopy(ctx, testkit.Must(tensor.FromSlice(pixels, 1080, 1920, 3)), 0, options))
		testkit.OK(t, pub.End())

		frame := testkit.Must(sub.Recv(ctx))
		testkit.Equal(t, "layout", frame.Tensor().String(), "uint8[1080 1920 3]")
		testkit.Equal(t, "options", frame.Metadata().EmitOptions, options)
		testkit.Equal(t, "the report's source", update.Source, frame.Source())
		testkit.Equal(t, "stamped", frame.Metadata().Published.IsZero(), false)
		testkit.Equal(t, "same pixels", bytes.Equal(frame.Tensor().Data, pixels), true)
		frame.Release()
		_, err := sub.Recv(ctx)
		testkit.Is(t, err, io.EOF)
		_, err = sub.TryRecvHealth()
		testkit.Is(t, err, ipc.ErrEmpty)
		lostNothing(t, in, out)
	})
}

func TestADeviceTensorIsRefusedByName(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		var log bytes.Buffer
		in := far.bridge(Config{In: everything, Lossless: lossless})
		out := near.bridge(Config{Out: everything, Lossless: lossless, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		sub, other := far.listen("**", ipc.FIFO(8)), near.publisher("other")
		for _, key := range []string{"gpu/a", "gpu/b"} {
			pub := near.publisher(key)
			near.put(pub, nil, ipctest.AsDeviceTensor()...)
			near.put(pub, nil, ipctest.AsDeviceTensor()...)
		}
		near.put(other, []byte("crosses"))
		sub.expectText("other", "crosses")
		out.awaitLoss(t, Unreadable, 4)
		lostNothing(t, in)
		out.stop()
		testkit.Equal(t, "warnings", strings.Count(log.String(), "refusing"), 2)
		testkit.Mentions(t, errors.New(log.String()), "key=gpu/a", "key=gpu/b", "only a CUDA program")
	})
}

func TestAPinnedTensorCrossesOnceItIsWritten(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		in, out := far.bridge(Config{In: everything, Lossless: lossless}), near.bridge(Config{Out: everything, Lossless: lossless})
		sub := testkit.Must(tensor.DeclareSubscriber(far.Session, "cam", tensor.SubscriberConfig{}))
		finish := ipctest.PublishUnfinished(t, near.Session, "cam")
		testkit.Eventually(t, func() bool { return out.exporter.subscriber.Stats().Held == 1 })
		finish(7)
		frame := testkit.Must(sub.Recv(testkit.Context(t)))
		defer frame.Release()
		testkit.Equal(t, "memory", frame.Metadata().Memory, tensor.Host)
		testkit.Equal(t, "sevens", bytes.Count(frame.Tensor().Data, []byte{7}), 64)
		lostNothing(t, in, out)
	})
}

func TestAStalledGPUHoldsUpOtherKeysOnlyForThePatience(t *testing.T) {
	_, near, far := twoMachines(t, natstest.Options{})
	far.bridge(Config{In: everything})
	out, sub := near.bridge(Config{Out: everything, Patience: time.Millisecond}), far.listen("**", ipc.FIFO(8))
	ipctest.PublishUnfinished(t, near.Session, "cam")
	near.put(near.publisher("other"), []byte("crosses"))
	sub.expectText("other", "crosses")
	out.awaitLoss(t, Unreadable, 1)
}

func TestThreeBridgesMakeNoLoopAndNoDuplicate(t *testing.T) {
	inBothModes(t, 0, func(t *testing.T, near, far machine, lossless bool) {
		const rounds = 30
		overlapping := []string{"a/*", "*/b", "a/**", "a/b"}
		machines := []machine{near, far, newMachine(t, near.url)}
		var (
			bridges   []running
			listeners []listener
		)
		for _, m := range machines {
			bridges = append(bridges, m.bridge(Config{Out: overlapping, In: overlapping, Lossless: lossless}))
			listeners = append(listeners, m.listen("a/b", ipc.FIFO(rounds)))
		}
		// An echo would come ahead of some later message.
		for i := range rounds {
			testkit.Must(machines[i%3].Put(t.Context(), "a/b", []byte(strconv.Itoa(i))))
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
	first := near.bridge(Config{In: []string{"a/**"}})
	near.bridge(Config{Out: []string{"b/**"}})
	for _, c := range []Config{{Out: []string{"a/x"}}, {In: []string{"*/x"}}, {Out: []string{"b"}}} {
		_, err := Open(t.Context(), near.configure(c))
		testkit.Mentions(t, err, "overlaps", "one bridge")
	}
	first.stop()
	near.bridge(Config{Out: []string{"a/x"}})
}

func TestPlainClientsReadAndWrite(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	b := near.bridge(Config{Out: []string{"out/**"}, In: []string{"in/x$*"}, Prefix: "site.one"})
	client := s.Client()
	sub := testkit.Must(client.SubscribeSync("site.one.out.>"))
	testkit.OK(t, client.FlushTimeout(testkit.Timeout))

	pub := near.publisher("out/v1.2")
	near.put(pub, []byte("hello"), ipc.WithEncoding("text/plain"), ipc.WithPriority(3), ipc.WithAttachment([]byte("hi")))
	m := testkit.Must(sub.NextMsg(testkit.Timeout))
	testkit.Equal(t, "message", fmt.Sprintf("%s %s %s %s %s", m.Subject, m.Data, m.Header["Samepage-Encoding"], m.Header["Samepage-Priority"], m.Header["Samepage-Attachment"]),
		"site.one.out.v1%2E2 hello [text/plain] [3] [:aGk=:]")

	l := near.listen("in/*", ipc.FIFO(8))
	for _, m := range []*nats.Msg{
		{Subject: "site.one.in.other"},
		{Subject: "site.one.in.x#"},
		{Subject: "site.one.in.x", Header: nats.Header{"Samepage-Priority": {"-1"}}},
		{Subject: "site.one.in.x", Header: nats.Header{"Samepage": {"?"}}},
		{Subject: "site.one.in.x1", Data: []byte("bare")},
		{Subject: "site.one.in.x1", Data: []byte("request"), Reply: nats.NewInbox()},
		{Subject: "site.one.in.x2", Header: nats.Header{"Samepage-Kind": {"delete"}}},
	} {
		testkit.OK(t, client.PublishMsg(m))
	}
	l.expectText("in/x1", "bare")
	l.expectText("in/x1", "request")
	l.expect(received{key: "in/x2", envelope: envelope{kind: ipc.KindDelete}})
	b.awaitLoss(t, Malformed, 3)
}

func TestSourceWithManyKeysGetsFewMirrors(t *testing.T) {
	_, near, far := twoMachines(t, natstest.Options{})
	const keys = 3 * maxKeysOfSource
	in, out := far.bridge(Config{In: everything}), near.bridge(Config{Out: everything})
	l, pub := far.listen("**", ipc.FIFO(keys)), near.publisher("k/*")
	sources := map[ipc.Source]bool{}
	for i := range keys {
		key := fmt.Sprint("k/", i)
		near.put(pub, nil, ipc.WithKey(key))
		sources[l.expectText(key, "").source] = true
	}
	testkit.Equal(t, "sources", len(sources), maxKeysOfSource+1)
	testkit.OK(t, pub.End())
	testkit.Eventually(t, func() bool {
		_, _ = l.TryRecv() // an end
		return l.Stats().Publishers == 1
	})
	out.stop()
	in.stop()
	testkit.Equal(t, "sources kept", len(out.exporter.sources), 0)
	lostNothing(t, in, out)
}

func TestBacklogKeepsOrderAndEnvelopes(t *testing.T) {
	inBothModes(t, 8<<10, func(t *testing.T, near, far machine, lossless bool) {
		const count = 3000
		in, send := far.bridge(Config{In: everything, Lossless: lossless}), near.backlog(Config{Out: everything, Lossless: lossless})
		l := listener{testkit.Must(far.DeclareSubscriber("*", ipc.SubscriberConfig{Queue: ipc.FIFO(count)})), t}
		pubs := []*ipc.Publisher{near.publisher("*"), near.publisher("*")}
		writer := func(i int) int { return min(i/2000, i%2) }
		var samples []received
		for i := range count {
			s := received{key: strconv.Itoa(i / 170 % 2), payload: noise(i % 290), envelope: envelope{encoding: []string{"", "", "e"}[i/140%3]}}
			if i%101 == 0 {
				s.payload = noise(20 << 10)
			} else if i%113 == 0 {
				s.attachment = []byte{}
			}
			near.put(pubs[writer(i)], s.payload, ipc.WithKey(s.key), ipc.WithEncoding(s.encoding), ipc.WithAttachment(s.attachment))
			samples = append(samples, s)
		}
		testkit.Equal(t, "counts", send(), Stats{Out: count})
		writers := map[ipc.Source]int{}
		for i, s := range samples {
			source := l.expect(s).source
			if known, ok := writers[source]; ok && known != writer(i) {
				t.Fatalf("sample %d came from the other publisher's mirror", i)
			}
			writers[source] = writer(i)
		}
		testkit.Equal(t, "mirrors", len(writers), 4)
		lostNothing(t, in)
	})
}

func TestPlainClientsGetEachSampleOfABacklogWithoutHeaders(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	const count = 100
	client, send, pub := s.Client(), near.backlog(Config{Out: everything}), near.publisher("k")
	sub := testkit.Must(client.SubscribeSync("samepage.>"))
	testkit.OK(t, client.FlushTimeout(testkit.Timeout))
	for i := range count {
		near.put(pub, []byte(strconv.Itoa(i)))
	}
	send()
	for i := range count {
		m := testkit.Must(sub.NextMsg(testkit.Timeout))
		testkit.Equal(t, "data", string(m.Data), strconv.Itoa(i))
		testkit.Equal(t, "headers", len(m.Header), 0)
		testkit.Equal(t, "stamped in full", len(m.Reply) > runLetters, i == 0)
	}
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
			var log strings.Builder
			c.out.Out, c.in.In, c.in.Logger = everything, everything, slog.New(slog.NewTextHandler(&log, nil))
			in := far.bridge(c.in)
			near.bridge(c.out)
			l := far.listen("k", ipc.FIFO(count))
			streamNumbered(t, near, count)
			for i := range count {
				l.expect(received{key: "k", payload: numbered(i)})
			}
			if c.ends {
				l.expectEnd("k", ipc.Ended)
			}
			in.stop()
			testkit.Equal(t, "counts", in.Stats(), Stats{In: count})
			testkit.Equal(t, "warned", strings.Contains(log.String(), "--header-stamps"), !c.ends)
		})
	}
}
