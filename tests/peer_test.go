package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// sizes reads a size from a command, where a negative one stands for [ipctest.Sized].
func sizes(size int) func(int) int {
	if size < 0 {
		return ipctest.Sized
	}
	return ipctest.Always(size)
}

// send is [ipctest.Send], for messages that must each reach want subscribers.
func (f *fixture) send(pub *ipc.Publisher, from, to, size, want int) {
	f.T.Helper()
	total, err := ipctest.Send(f.Ctx, pub, from, to, sizes(size))
	testkit.OK(f.T, err)
	testkit.Equal(f.T, "subscribers reached in all", total, want*(to-from+1))
}

func (f *fixture) consume(sub *ipc.Subscriber, from, to, size int) {
	f.T.Helper()
	testkit.OK(f.T, ipctest.Consume(f.Ctx, sub, from, to, sizes(size)))
}

// expectCounts checks all of a subscriber's counts.
func (f *fixture) expectCounts(sub *ipc.Subscriber, want ipc.SubscriberStats) {
	f.T.Helper()
	if got := sub.Stats(); got != want {
		f.T.Fatalf("the subscriber's stats are %+v, want %+v", got, want)
	}
}

func (f *fixture) expectInUse(pub *ipc.Publisher, bytes int) {
	f.T.Helper()
	testkit.Equal(f.T, "BytesInUse", pub.Stats().BytesInUse, bytes)
}

func (f *fixture) expectEntries(want int) {
	f.T.Helper()
	testkit.Equal(f.T, "entries in the domain", len(testkit.Must(os.ReadDir(f.Dir))), want)
}

// peer is a child with one publisher or subscriber, which does as it is told.
type peer struct {
	*testkit.Child
	t testing.TB
}

const (
	peerName = "remote-peer"
	mixed    = -1 // as a size
	page     = 4096
)

func (f *fixture) remotePublisher(key string, poolBytes int) peer {
	f.T.Helper()
	return f.remote("publisher", key, poolBytes)
}

// remoteSubscriber takes "ring" or "fifo" for its queue.
func (f *fixture) remoteSubscriber(keyExpr, queue string, capacity int) peer {
	f.T.Helper()
	return f.remote(queue, keyExpr, capacity)
}

func (f *fixture) remote(args ...any) peer {
	f.T.Helper()
	p := peer{f.Start(obey, args...), f.T}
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

var obey = testkit.Role("obey", func(p *testkit.Parent) error {
	var (
		ctx     = context.Background()
		session = testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0], Name: peerName}))
		pub     *ipc.Publisher
		sub     *ipc.Subscriber
		held    []ipc.Sample
		err     error
	)
	switch key, n := p.Args[2], p.Int(3); p.Args[1] {
	case "publisher":
		pub, err = session.DeclarePublisher(key, ipc.PublisherConfig{PoolBytes: n})
	case "ring":
		sub, err = session.DeclareSubscriber(key, ipctest.Ring(n))
	default:
		sub, err = session.DeclareSubscriber(key, ipctest.FIFO(n))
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
			_, err = ipctest.Send(ctx, pub, from, to, sizes(size))
		case "consume":
			err = ipctest.Consume(ctx, sub, from, to, sizes(size))
		case "hold":
			for i := from; i <= to; i++ {
				held = append(held, testkit.Must(sub.Recv(ctx)))
			}
		case "release": // with the size that the samples must have
			for _, s := range held {
				err = errors.Join(err, ipctest.Intact(s, sizes(from)))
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
