package bench

import (
	"errors"
	"io"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func BenchmarkOpenAndClose(b *testing.B) {
	d := newDomain(b)
	for b.Loop() {
		testkit.Check(must(ipc.Open(ipc.Config{Dir: d.Dir})).Close())
	}
}

// BenchmarkEnd is a publisher's whole life: declared, one message, ended.
func BenchmarkEnd(b *testing.B) {
	d := newDomain(b)
	sub := must(d.receiving.DeclareSubscriber(key, ipc.SubscriberConfig{ReportEnds: true}))
	for b.Loop() {
		pub := must(d.sending.DeclarePublisher(key, ipc.PublisherConfig{}))
		testkit.Check(pub.WaitSubscribers(ctx, 1))
		must(pub.Put(ctx, nil))
		testkit.Check(pub.End())
		must(sub.Recv(ctx)).Release()
		_, err := sub.Recv(ctx)
		verify(errors.Is(err, io.EOF))
	}
}

// BenchmarkHistoryReplay is a late subscriber's whole life: declared, eight
// samples of history, drained, closed.
func BenchmarkHistoryReplay(b *testing.B) {
	const history = 8
	eachSize(b, func(b *testing.B, size int) {
		d := newDomain(b)
		pub := must(d.sending.DeclarePublisher(key, ipc.PublisherConfig{History: history}))
		for range history {
			must(pub.Put(ctx, make([]byte, size)))
		}
		for b.Loop() {
			sub := must(d.receiving.DeclareSubscriber(key, fifo))
			for range history {
				must(sub.Recv(ctx)).Release()
			}
			testkit.Check(errors.Join(sub.Drain(), sub.Close()))
		}
	})
}

func BenchmarkAddAndRemove(b *testing.B) {
	p := plainPair(b)
	for b.Loop() {
		testkit.Check(errors.Join(p.sub.Add("can/**"), p.sub.Remove("can/**")))
	}
}

func BenchmarkQueries(b *testing.B) {
	p := plainPair(b)
	p.puts(small)(1)
	for _, c := range []struct {
		name string
		ask  func() bool
	}{
		{"HasSubscribers", p.pub.HasSubscribers},
		{"PublisherStats", func() bool { return p.pub.Stats().Published == 1 }},
		{"SubscriberStats", func() bool { return p.sub.Stats().Received == 1 }},
		{"emptyTryRecv", func() bool { _, err := p.sub.TryRecv(); return err != nil }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				verify(c.ask())
			}
		})
	}
}
