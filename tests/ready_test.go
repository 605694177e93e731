package tests

import (
	"errors"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func isReady(sub *ipc.Subscriber) bool {
	select {
	case <-sub.Ready():
		return true
	default:
		return false
	}
}

func (f *fixture) awaitReady(ready <-chan struct{}) {
	f.T.Helper()
	select {
	case <-ready:
	case <-f.Ctx.Done():
		f.T.Fatal("the subscriber never became ready")
	}
}

func TestReadyIsLevelTriggered(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(4), ReportEnds: true})
	pub := f.remotePublisher("k", ipc.PublisherConfig{})
	ready := sub.Ready()
	testkit.Equal(t, "ready while empty", isReady(sub), false)
	pub.put(1, "1", "2")
	for _, text := range []string{"1", "2"} {
		testkit.Equal(t, "ready at once", isReady(sub), true)
		for range 5 {
			f.awaitReady(ready)
		}
		f.Expect(sub, text)
	}
	testkit.Eventually(t, func() bool { return !isReady(sub) })
	pub.Kill()
	for {
		f.awaitReady(ready)
		if _, err := sub.TryRecv(); errors.Is(err, ipc.ErrDisconnected) {
			break
		}
	}
}

func TestReadyLosesNoWakeUp(t *testing.T) {
	f := newFixture(t)
	subs := []*ipc.Subscriber{
		f.Subscriber("k", ipctest.FIFO(0)),
		f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(1), Exclusive: true}),
	}
	pub := f.Publisher("k", ipc.PublisherConfig{})
	const samples = 2000
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < samples && err == nil; i++ {
			_, err = pub.Put(f.Ctx, nil)
		}
		done <- err
	}()
	first := subs[0].Ready()
	second := subs[1].Ready()
	for received := 0; received < 2*samples; {
		sub := subs[0]
		select {
		case <-first:
		case <-second:
			sub = subs[1]
		case <-f.Ctx.Done():
			t.Fatalf("stuck after %d samples", received)
		}
		if sample, err := sub.TryRecv(); err == nil {
			sample.Release()
			received++
		}
	}
	testkit.OK(t, <-done)
}

func TestReadyFiresAndLeaksNothingOnceStopped(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	drained := f.SubscriberIn(s, "k", ipctest.FIFO(1))
	closed := f.SubscriberIn(s, "k", ipctest.FIFO(1))
	orphan := f.SubscriberIn(s, "k", ipctest.Ring(1))
	unasked := f.SubscriberIn(s, "k", ipctest.Ring(1))
	for _, c := range []struct {
		sub  *ipc.Subscriber
		stop func() error
	}{{drained, drained.Drain}, {closed, closed.Close}, {orphan, s.Close}} {
		ready := c.sub.Ready()
		testkit.OK(t, c.stop())
		testkit.Equal(t, "ready at once", isReady(c.sub), true)
		for range 5 {
			f.awaitReady(ready)
		}
	}
	testkit.Equal(t, "ready when first asked afterwards", isReady(unasked), true)
}
