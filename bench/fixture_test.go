package bench

import (
	"context"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	key          = "can/engine/rpm"
	small, large = 64, 1 << 20
)

var (
	ctx  = context.Background()
	fifo = ipc.SubscriberConfig{Queue: ipc.FIFO(256)}
)

func must[T any](value T, err error) T { return testkit.Must(value, err) }

// domain is a private domain with a session for each side.
type domain struct {
	dir                string
	sending, receiving *ipc.Session
}

func newDomain(b *testing.B) domain {
	dir := b.TempDir()
	return domain{dir, openSession(b, dir), openSession(b, dir)}
}

func openSession(b *testing.B, dir string) *ipc.Session {
	session := must(ipc.Open(ipc.Config{Dir: dir}))
	b.Cleanup(func() { testkit.OK(b, session.Close()) })
	return session
}

// pair is a publisher and its one subscriber, in a domain of their own.
type pair struct {
	domain
	pub *ipc.Publisher
	sub *ipc.Subscriber
}

func newPair(b *testing.B, keyExpr string, p ipc.PublisherConfig, s ipc.SubscriberConfig) pair {
	d := newDomain(b)
	return pair{d, must(d.sending.DeclarePublisher(keyExpr, p)), must(d.receiving.DeclareSubscriber(keyExpr, s))}
}

func plainPair(b *testing.B) pair { return newPair(b, key, ipc.PublisherConfig{}, fifo) }

func (p pair) puts(size int, opts ...ipc.Option) work {
	pub, sub, payload := p.pub, p.sub, make([]byte, size)
	return func(n int) {
		for range n {
			must(pub.Put(ctx, payload, opts...))
			must(sub.TryRecv()).Release()
		}
	}
}

// loans writes and reads one byte of each payload.
func (p pair) loans(size int) work {
	pub, sub := p.pub, p.sub
	return func(n int) {
		for i := range n {
			loan := must(pub.Loan(ctx, size))
			loan.Bytes()[0] = byte(i)
			must(pub.Publish(ctx, loan))
			sample := must(sub.Recv(ctx))
			verify(sample.Payload()[0] == byte(i))
			sample.Release()
		}
	}
}

func verify(ok bool) {
	if !ok {
		panic("bench: what arrived is not what was sent")
	}
}

func eachSize(b *testing.B, run func(b *testing.B, size int)) {
	b.Run("64B", func(b *testing.B) { run(b, small) })
	b.Run("1MiB", func(b *testing.B) { run(b, large) })
}

func eachCount(b *testing.B, counts []int, run func(b *testing.B, count int)) {
	for _, count := range counts {
		b.Run(fmt.Sprint(count), func(b *testing.B) { run(b, count) })
	}
}

// besidePut compares a subject with a plain Put, at each size.
func besidePut(b *testing.B, subject func(b *testing.B, size int) work) {
	eachSize(b, func(b *testing.B, size int) { compare(b, subject(b, size), plainPair(b).puts(size)) })
}
