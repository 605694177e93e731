package bench

import (
	"context"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

const (
	key          = "can/engine/rpm"
	small, large = 64, 1 << 20
)

var (
	ctx  = context.Background() // not the fixture's, which has a deadline
	fifo = ipctest.FIFO(256)
)

func must[T any](value T, err error) T { return testkit.Must(value, err) }

// domain is a private domain with a session for each side.
type domain struct {
	*ipctest.Fixture
	sending, receiving *ipc.Session
}

func newDomain(b *testing.B) domain {
	f := ipctest.NewUnchecked(b)
	return domain{f, f.Open(), f.Open()}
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

// puts passes samples with Put, which copies each payload.
func (p pair) puts(size int, opts ...ipc.Option) work {
	pub := p.pub
	sub := p.sub
	payload := make([]byte, size)
	return func(n int) {
		for range n {
			must(pub.Put(ctx, payload, opts...))
			must(sub.TryRecv()).Release()
		}
	}
}

// loans passes samples with Loan and Publish, and writes and reads one byte of each.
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

// verify panics unless ok. It costs less than a check that takes the benchmark.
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
