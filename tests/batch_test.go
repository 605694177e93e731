package tests

import (
	"context"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testipc"
	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc"
)

// batch returns n loans of 64 bytes, filled as messages from from on.
func (f *fixture) batch(pub *ipc.Publisher, from, n int) []ipc.Loan {
	f.t.Helper()
	loans := make([]ipc.Loan, n)
	testproc.Equal(f.t, "loans", testproc.Must(pub.LoanBatch(f.ctx, 64, loans)), n)
	for i, l := range loans {
		testipc.Fill(l.Bytes(), uint64(from+i))
	}
	return loans
}

func TestBatchesRoundTrip(t *testing.T) {
	f := newFixture(t)
	subs := []*ipc.Subscriber{f.subscriber("k", fifoOf(1000)), f.subscriber("k", ringOf(1000))}
	pub := f.publisher("k", ipc.PublisherConfig{})
	next := 1
	for _, n := range []int{1, 2, 63, 64, 65, 1000} {
		testproc.Equal(t, "published", testproc.Must(pub.PublishBatch(f.ctx, f.batch(pub, next, n))), n)
		var all []ipc.Sample
		for _, sub := range subs {
			into := make([]ipc.Sample, n+1)
			testproc.Equal(t, "received", testproc.Must(sub.RecvBatch(f.ctx, into)), n)
			for i, s := range into[:n] {
				testproc.Equal(t, "sequence", s.Sequence(), uint64(next+i))
				testproc.OK(t, testipc.Intact(s, testipc.Always(64)))
			}
			all = append(all, into...)
		}
		ipc.ReleaseAll(all)
		f.expectInUse(pub, 0)
		next += n
	}
}

func TestBatchLargerThanItsQueues(t *testing.T) {
	f := newFixture(t)
	lossless, lossy := f.remoteSubscriber("k", "fifo", 3), f.subscriber("k", ringOf(3))
	pub := f.publisher("k", ipc.PublisherConfig{})
	lossless.Send("consume", 1, 500, 64)
	testproc.Equal(t, "published", testproc.Must(pub.PublishBatch(f.ctx, f.batch(pub, 1, 500))), 500)
	lossless.done()
	f.expectNumber(lossy, 498, 497)
	testproc.Equal(t, "published", testproc.Must(pub.PublishBatch(f.ctx, nil)), 0)
}

func TestBatchOverrunsARing(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.subscriber("k", ringOf(3)), f.publisher("k", ipc.PublisherConfig{})
	testproc.Equal(t, "published", testproc.Must(pub.PublishBatch(f.ctx, f.batch(pub, 1, 200))), 200)
	f.expectInUse(pub, 3*64)
	f.expectNumber(sub, 198, 197)
	f.consume(sub, 199, 200, 64)
}

func TestFailedBatchConsumesAllItsLoans(t *testing.T) {
	f := newFixture(t)
	sub, pub := f.subscriber("k", fifoOf(3)), f.publisher("k", ipc.PublisherConfig{})
	published, err := pub.PublishBatch(cancelled(), f.batch(pub, 1, 200))
	testproc.Is(t, err, ipc.ErrFull)
	testproc.Is(t, err, context.Canceled)
	testproc.Equal(t, "published", published, 3)
	f.consume(sub, 1, 3, 64)

	twice := f.batch(pub, 4, 2)
	published, err = pub.PublishBatch(f.ctx, []ipc.Loan{twice[0], twice[0], twice[1]})
	testproc.Is(t, err, ipc.ErrStale)
	f.consume(sub, 4, 3+published, 64)
	f.expectEmpty(sub)
	f.expectInUse(pub, 0)
}

func TestBatchesWaitForOneOnly(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(8), MaxHeld: 2})
	pub := f.publisher("k", ipc.PublisherConfig{Slots: 4, SlotBytes: 64})
	loans, samples := make([]ipc.Loan, 10), make([]ipc.Sample, 10)
	testproc.Equal(t, "loans", testproc.Must(pub.LoanBatch(f.ctx, 64, loans)), 4)

	var n int
	receiving := blocked(f.ctx, t, func(ctx context.Context) (err error) {
		n, err = sub.RecvBatch(ctx, samples)
		return err
	})
	testproc.Must(pub.Publish(f.ctx, loans[0]))
	testproc.OK(t, receiving.wait())
	testproc.Equal(t, "received", n, 1)
	testproc.Must(pub.PublishBatch(f.ctx, loans[1:4]))
	testproc.Equal(t, "received up to MaxHeld", testproc.Must(sub.RecvBatch(f.ctx, samples[1:])), 1)

	borrowing := blocked(f.ctx, t, func(ctx context.Context) (err error) {
		n, err = pub.LoanBatch(ctx, 64, loans)
		return err
	})
	samples[0].Release()
	testproc.OK(t, borrowing.wait())
	testproc.Equal(t, "loans", n, 1)
	loans[0].Discard()
	samples[1].Release()
}
