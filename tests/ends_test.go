package tests

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

var allCauses = []ipc.Cause{ipc.Ended, ipc.Closed, ipc.Died}

func reportingEnds(queue ipc.Queue) ipc.SubscriberConfig {
	return ipc.SubscriberConfig{Queue: queue, ReportEnds: true}
}

// awaitEnd receives an end, and checks what it says and what it matches.
func (f *fixture) awaitEnd(sub *ipc.Subscriber, want ipc.EndError) {
	f.T.Helper()
	sample, err := sub.Recv(f.Ctx)
	sample.Release()
	end, ok := errors.AsType[*ipc.EndError](err)
	if !ok {
		f.T.Fatalf("got sample %d and error %v, want %v", sample.Sequence(), err, &want)
	}
	testkit.Equal(f.T, "end", *end, want)
	testkit.Equal(f.T, "is EOF", errors.Is(err, io.EOF), want.Remaining == 0 && want.Cause == ipc.Ended)
	testkit.Equal(f.T, "is ErrDisconnected", errors.Is(err, ipc.ErrDisconnected), want.Remaining == 0 && want.Cause != ipc.Ended)
}

// awaitNoPublishers returns once the subscriber's session has learnt of a death.
func (f *fixture) awaitNoPublishers(sub *ipc.Subscriber) {
	f.T.Helper()
	testkit.Eventually(f.T, func() bool { return sub.Stats().Publishers == 0 })
}

func TestEndFollowsTheLastSample(t *testing.T) {
	for _, cause := range allCauses {
		t.Run(cause.String(), func(t *testing.T) {
			f := newFixture(t)
			fifo := f.Subscriber("*", reportingEnds(ipc.FIFO(2)))
			ring := f.Subscriber("*", reportingEnds(ipc.Ring(2)))
			quietFIFO := f.Subscriber("*", ipctest.FIFO(2))
			quietRing := f.Subscriber("*", ipctest.Ring(2))
			pub := f.remotePublisher("k", ipc.PublisherConfig{})
			pub.put(4, "1", "2") // all are full, and the end displaces nothing
			pub.leave(cause)
			for _, sub := range []*ipc.Subscriber{fifo, ring, quietFIFO, quietRing} {
				f.awaitNoPublishers(sub)
				if sub == ring && cause == ipc.Died {
					f.expectCounts(sub, 0, 2, 0)
				} else {
					f.Expect(sub, "1", "2")
				}
				if sub == fifo || sub == ring {
					f.awaitEnd(sub, ipc.EndError{Key: "k", Source: pub.source, Cause: cause})
				}
				f.ExpectEmpty(sub)
			}
			restarted := f.remotePublisher("k", ipc.PublisherConfig{})
			restarted.put(4, "again")
			sample := f.Take(ring)
			testkit.Equal(t, "source", sample.Source(), restarted.source)
			testkit.Equal(t, "same source as before", sample.Source() == pub.source, false)
			testkit.Equal(t, "sequence", sample.Sequence(), 1)
		})
	}
}

func TestEndOfAPublisherThatSentNothingWakesRecv(t *testing.T) {
	for _, cause := range allCauses {
		f := newFixture(t)
		sub := f.Subscriber("k", reportingEnds(ipc.FIFO(0)))
		pub := f.remotePublisher("k", ipc.PublisherConfig{})
		recv := f.blockedRecv(sub, "")
		pub.leave(cause)
		end, ok := errors.AsType[*ipc.EndError](recv.Wait())
		testkit.Equal(t, "is an end", ok, true)
		testkit.Equal(t, "cause", end.Cause, cause)
	}
}

func TestEndOfAPublisherThatWasStoppedThroughout(t *testing.T) {
	f := newFixture(t)
	stopped := f.remotePublisher("k", ipc.PublisherConfig{})
	stopped.Stop()
	sub := f.Subscriber("k", reportingEnds(ipc.FIFO(1)))
	running := f.Publisher("k", ipc.PublisherConfig{})
	testkit.OK(t, running.End())
	f.awaitEnd(sub, ipc.EndError{Key: "k", Source: running.Source(), Cause: ipc.Ended, Remaining: 1})
	f.ExpectEmpty(sub)
	stopped.Kill()
	f.awaitEnd(sub, ipc.EndError{Key: "k", Source: stopped.source, Cause: ipc.Died})
	f.ExpectEmpty(sub)
}

// A loop that stops at io.EOF must not leave another publisher's backlog behind.
func TestRemainingCountsPublishersWithABacklog(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k/*", reportingEnds(ipc.FIFO(4)))
	for i := range 3 {
		pub := f.Publisher(fmt.Sprint("k/", i), ipc.PublisherConfig{})
		f.Put(pub, "low", 1)
		f.Put(pub, "high", 1, ipc.WithPriority(1))
		testkit.OK(t, pub.End())
	}
	var seen []string
	for sample, err := range sub.Samples(f.Ctx) {
		if end, ok := errors.AsType[*ipc.EndError](err); ok {
			seen = append(seen, fmt.Sprint(end.Key, ":", end.Remaining))
		} else {
			testkit.OK(t, err)
			seen = append(seen, string(sample.Payload()))
		}
		if errors.Is(err, io.EOF) {
			break
		}
	}
	testkit.Equal(t, "stream", fmt.Sprint(seen), "[high high high low k/0:2 low k/1:1 low k/2:0]")
}

// With Publishers set, Remaining also counts those that are still to come.
func TestAStreamIsNotOverBeforeItsPublishersHaveCome(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipc.SubscriberConfig{Publishers: 3})
	remaining := func() int {
		_, err := sub.Recv(f.Ctx)
		end, isEnd := errors.AsType[*ipc.EndError](err)
		testkit.Equal(t, fmt.Sprint("whether ", err, " is an end"), isEnd, true)
		testkit.Equal(t, "whether it ends the stream", end.Unwrap() != nil, end.Remaining == 0)
		return end.Remaining
	}
	testkit.OK(t, f.Publisher("k", ipc.PublisherConfig{}).End())
	testkit.Equal(t, "remaining", remaining(), 2)
	testkit.OK(t, f.Publisher("k", ipc.PublisherConfig{}).Close())
	testkit.Equal(t, "remaining", remaining(), 1)
	third := f.Publisher("k", ipc.PublisherConfig{})
	extra := f.Publisher("k", ipc.PublisherConfig{})
	testkit.OK(t, third.End())
	testkit.Equal(t, "remaining", remaining(), 1)
	testkit.OK(t, extra.End())
	testkit.Equal(t, "remaining", remaining(), 0)
	testkit.Is(t, testkit.ErrOf(f.Open().DeclareSubscriber("k", ipc.SubscriberConfig{Publishers: -1})), ipc.ErrInvalid)
}

func TestRecvBatchKeepsSamplesAndEndsApart(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", reportingEnds(ipc.FIFO(8)))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putNumbers(pub, 1, 3, 1)
	testkit.OK(t, pub.End())
	batch := make([]ipc.Sample, 8)
	defer ipc.ReleaseAll(batch)
	testkit.Equal(t, "samples", testkit.Must(sub.RecvBatch(f.Ctx, batch)), 3)
	n, err := sub.RecvBatch(f.Ctx, batch[3:])
	testkit.Equal(t, "samples with the end", n, 0)
	testkit.Is(t, err, io.EOF)
}

func TestEndNeverWaitsAndCloses(t *testing.T) {
	f := newFixture(t)
	sub := f.remoteSubscriber("k", "fifo", 2)
	sub.Stop()
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.putNumbers(pub, 1, 2, 1)
	testkit.OK(t, pub.End())
	_, err := pub.Put(f.Ctx, nil)
	testkit.Is(t, err, ipc.ErrClosed)
	testkit.Is(t, pub.End(), ipc.ErrClosed)
	sub.Continue()
	sub.receive("1", 0)
	sub.receive("2", 0)
}

func TestRemovedPublisherHasNoEnd(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("a", reportingEnds(ipc.FIFO(4)))
	testkit.OK(t, sub.Add("b"))
	a, b := f.Publisher("a", ipc.PublisherConfig{}), f.Publisher("b", ipc.PublisherConfig{})
	f.Put(a, "kept", 1)
	testkit.OK(t, sub.Remove("a"))
	testkit.OK(t, a.End())
	f.expectOnly(sub, "kept")
	testkit.OK(t, b.End())
	f.awaitEnd(sub, ipc.EndError{Key: "b", Source: b.Source(), Cause: ipc.Ended})
}

// A session's own publisher matches every key, but only subscribers that it reached hear of its end.
func TestSessionPutEndsOnlyWhereItSent(t *testing.T) {
	f := newFixture(t)
	heard := f.Subscriber("a", reportingEnds(ipc.FIFO(1)))
	other := f.Subscriber("b", reportingEnds(ipc.FIFO(1)))
	s := f.Open()
	f.putIn(s, "a", "x", 1)
	testkit.OK(t, s.Close())
	f.awaitEnd(heard, ipc.EndError{Key: "**", Source: f.Take(heard).Source(), Cause: ipc.Closed})
	f.ExpectEmpty(other)
}
