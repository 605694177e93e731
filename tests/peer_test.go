package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc"
)

// sized returns the length of the ith message of a mixed stream: mostly small,
// with some of no bytes and some of several pages.
func sized(i int) int {
	hash := int(uint64(i) * patternStep >> 40)
	switch {
	case i%1024 == 0:
		return hash % (64 << 10)
	case i%32 == 0:
		return hash % 5000
	}
	return hash % 200
}

func always(size int) func(int) int { return func(int) int { return size } }

// sizes reads a size from a command, where a negative one stands for [sized].
func sizes(size int) func(int) int {
	if size < 0 {
		return sized
	}
	return always(size)
}

// send publishes messages from to to, each with its number as its pattern. It
// returns the sum of the subscribers reached.
func send(ctx context.Context, pub *ipc.Publisher, from, to int, size func(int) int) (total int, err error) {
	for i := from; i <= to; i++ {
		l, err := pub.Loan(ctx, size(i))
		if err != nil {
			return total, err
		}
		fill(l.Bytes(), uint64(i))
		reached, err := pub.Publish(ctx, l)
		if total += reached; err != nil {
			return total, err
		}
	}
	return total, nil
}

// intact checks a sample from a publisher that has sent only with [send], from 1.
func intact(s ipc.Sample, size func(int) int) error {
	return verify(s.Payload(), s.Sequence(), size(int(s.Sequence())))
}

// consume receives, checks and releases messages from to to, with none missed.
func consume(ctx context.Context, sub *ipc.Subscriber, from, to int, size func(int) int) error {
	for i := from; i <= to; i++ {
		s, err := sub.Recv(ctx)
		if err != nil {
			return fmt.Errorf("receiving message %d: %w", i, err)
		}
		if err = intact(s, size); s.Sequence() != uint64(i) || s.Missed() != 0 {
			err = fmt.Errorf("got message %d with %d missed, want %d", s.Sequence(), s.Missed(), i)
		}
		if s.Release(); err != nil {
			return err
		}
	}
	return nil
}

// send is the function send, for messages that must each reach want subscribers.
func (f *fixture) send(pub *ipc.Publisher, from, to, size, want int) {
	f.t.Helper()
	total, err := send(f.ctx, pub, from, to, sizes(size))
	testproc.OK(f.t, err)
	testproc.Equal(f.t, "subscribers reached in all", total, want*(to-from+1))
}

func (f *fixture) consume(sub *ipc.Subscriber, from, to, size int) {
	f.t.Helper()
	testproc.OK(f.t, consume(f.ctx, sub, from, to, sizes(size)))
}

// expectCounts checks all of a subscriber's counts.
func (f *fixture) expectCounts(sub *ipc.Subscriber, want ipc.SubscriberStats) {
	f.t.Helper()
	if got := sub.Stats(); got != want {
		f.t.Fatalf("the subscriber's stats are %+v, want %+v", got, want)
	}
}

func (f *fixture) expectInUse(pub *ipc.Publisher, bytes int) {
	f.t.Helper()
	testproc.Equal(f.t, "BytesInUse", pub.Stats().BytesInUse, bytes)
}

func (f *fixture) expectEntries(want int) {
	f.t.Helper()
	testproc.Equal(f.t, "entries in the domain", len(testproc.Must(os.ReadDir(f.dir))), want)
}

// peer is a child with one publisher or subscriber, which does as it is told.
type peer struct {
	*testproc.Child
	t *testing.T
}

const (
	peerName = "remote-peer"
	mixed    = -1 // as a size
	page     = 4096
)

func (f *fixture) remotePublisher(key string, poolBytes int) peer {
	f.t.Helper()
	return f.remote("publisher", key, poolBytes)
}

// remoteSubscriber takes "ring" or "fifo" for its queue.
func (f *fixture) remoteSubscriber(keyExpr, queue string, capacity int) peer {
	f.t.Helper()
	return f.remote(queue, keyExpr, capacity)
}

func (f *fixture) remote(args ...any) peer {
	f.t.Helper()
	p := peer{f.start(obey, args...), f.t}
	p.done()
	return p
}

// do has the peer carry out a command.
func (p peer) do(words ...any) {
	p.t.Helper()
	p.Send(words...)
	p.done()
}

// done waits for the end of a command that was given with Send.
func (p peer) done() {
	p.t.Helper()
	p.Expect("done")
}

var obey = role("obey", func(p *testproc.Parent) error {
	var (
		ctx     = context.Background()
		session = testproc.Must(ipc.Open(ipc.Config{Dir: p.Args[0], Name: peerName}))
		pub     *ipc.Publisher
		sub     *ipc.Subscriber
		held    []ipc.Sample
		err     error
	)
	switch key, n := p.Args[2], p.Int(3); p.Args[1] {
	case "publisher":
		pub, err = session.DeclarePublisher(key, ipc.PublisherConfig{PoolBytes: n})
	case "ring":
		sub, err = session.DeclareSubscriber(key, ringOf(n))
	default:
		sub, err = session.DeclareSubscriber(key, fifoOf(n))
	}
	for err == nil {
		p.Send("done")
		var (
			command        string
			from, to, size int
		)
		_, _ = fmt.Sscan(p.ReadLine(), &command, &from, &to, &size) // most take no numbers
		switch command {
		case "send":
			_, err = send(ctx, pub, from, to, sizes(size))
		case "consume":
			err = consume(ctx, sub, from, to, sizes(size))
		case "hold":
			for i := from; i <= to; i++ {
				held = append(held, testproc.Must(sub.Recv(ctx)))
			}
		case "release": // with the size that the samples must have
			for _, s := range held {
				err = errors.Join(err, intact(s, sizes(from)))
			}
			ipc.ReleaseAll(held)
			held = nil
		case "scribble":
			held[0].Payload()[0]++
		case "stats":
			stats := sub.Stats()
			p.Send(stats.Received, stats.Missed, stats.Waiting)
		case "close":
			err = session.Close()
		case "exit":
			return nil
		default:
			err = fmt.Errorf("unknown command %q", command)
		}
	}
	return err
})
