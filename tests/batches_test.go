package tests

import (
	"context"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// batch returns n loans of 64 bytes, filled as messages from from on.
func (f *fixture) batch(pub *ipc.Publisher, from, n int) []ipc.Loan {
	f.T.Helper()
	loans := make([]ipc.Loan, n)
	testkit.Equal(f.T, "loans", testkit.Must(pub.LoanBatch(f.Ctx, 64, loans)), n)
	for i, l := range loans {
		ipctest.Fill(l.Bytes(), uint64(from+i))
	}
	return loans
}

func TestBatchesRoundTrip(t *testing.T) {
	f := newFixture(t)
	subs := []*ipc.Subscriber{f.Subscriber("k", ipctest.FIFO(1000)), f.Subscriber("k", ipctest.Ring(1000))}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	next := 1
	for _, n := range []int{1, 2, 63, 64, 65, 1000} {
		testkit.Equal(t, "published", testkit.Must(pub.PublishBatch(f.Ctx, f.batch(pub, next, n))), n)
		var all []ipc.Sample
		for _, sub := range subs {
			into := make([]ipc.Sample, n+1)
			testkit.Equal(t, "received", testkit.Must(sub.RecvBatch(f.Ctx, into)), n)
			for i, s := range into[:n] {
				testkit.Equal(t, "sequence", s.Sequence(), uint64(next+i))
				testkit.OK(t, ipctest.Intact(s, ipctest.Always(64)))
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
	lossless := f.remoteSubscriber("k", "fifo", 3)
	lossy := f.Subscriber("k", ipctest.Ring(3))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	lossless.startConsume(1, 500, 64)
	testkit.Equal(t, "published", testkit.Must(pub.PublishBatch(f.Ctx, f.batch(pub, 1, 500))), 500)
	lossless.awaitDone()
	f.expectSequence(lossy, 498, 497)
	testkit.Equal(t, "published", testkit.Must(pub.PublishBatch(f.Ctx, nil)), 0)
}

func TestBatchOverrunsARing(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.Ring(3))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	testkit.Equal(t, "published", testkit.Must(pub.PublishBatch(f.Ctx, f.batch(pub, 1, 200))), 200)
	f.expectInUse(pub, 3*64)
	f.expectSequence(sub, 198, 197)
	f.consume(sub, 199, 200, 64)
}

func TestFailedBatchConsumesAllItsLoans(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(3))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	published, err := pub.PublishBatch(testkit.Cancelled(), f.batch(pub, 1, 200))
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Is(t, err, context.Canceled)
	testkit.Equal(t, "published", published, 3)
	f.consume(sub, 1, 3, 64)

	twice := f.batch(pub, 4, 2)
	published, err = pub.PublishBatch(f.Ctx, []ipc.Loan{twice[0], twice[0], twice[1]})
	testkit.Is(t, err, ipc.ErrStale)
	f.consume(sub, 4, 3+published, 64)
	f.ExpectEmpty(sub)
	f.expectInUse(pub, 0)
}

func TestBatchesWaitForOneOnly(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(8), MaxHeld: 2})
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 4, SlotBytes: 64})
	loans, samples := make([]ipc.Loan, 10), make([]ipc.Sample, 10)
	testkit.Equal(t, "loans", testkit.Must(pub.LoanBatch(f.Ctx, 64, loans)), 4)

	var n int
	receiving := testkit.Blocked(f.Ctx, t, func(ctx context.Context) (err error) {
		n, err = sub.RecvBatch(ctx, samples)
		return err
	})
	testkit.Must(pub.Publish(f.Ctx, loans[0]))
	testkit.OK(t, receiving.Wait())
	testkit.Equal(t, "received", n, 1)
	testkit.Must(pub.PublishBatch(f.Ctx, loans[1:4]))
	testkit.Equal(t, "received up to MaxHeld", testkit.Must(sub.RecvBatch(f.Ctx, samples[1:])), 1)

	borrowing := testkit.Blocked(f.Ctx, t, func(ctx context.Context) (err error) {
		n, err = pub.LoanBatch(ctx, 64, loans)
		return err
	})
	samples[0].Release()
	testkit.OK(t, borrowing.Wait())
	testkit.Equal(t, "loans", n, 1)
	loans[0].Discard()
	samples[1].Release()
}

func TestTryRecvBatchNeverWaits(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", reportingEnds(ipc.FIFO(8)))
	batch := make([]ipc.Sample, 8)
	defer ipc.ReleaseAll(batch)
	testkit.Is(t, testkit.ErrOf(sub.TryRecvBatch(batch)), ipc.ErrEmpty)
	f.putNumbers(f.Publisher("k", ipc.PublisherConfig{}), 1, 3, 1)
	testkit.Equal(t, "samples", testkit.Must(sub.TryRecvBatch(batch)), 3)
}
