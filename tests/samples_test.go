package tests

import (
	"context"
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestRetainGivesIndependentHandles(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(1))
	pub := f.Publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 64})
	for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
		f.Put(pub, "kept", 1, ipc.WithAttachment([]byte("too")))
		handles := [3]ipc.Sample{f.Take(sub)}
		handles[1] = handles[0].Retain()
		handles[2] = handles[1].Retain()
		for _, i := range order {
			testkit.Equal(t, "bytes", string(handles[i].Payload())+string(handles[i].Attachment()), "kepttoo")
			testkit.Equal(t, "held", sub.Stats().Held, 1)
			_, err := pub.TryLoan(1)
			testkit.Is(t, err, ipc.ErrExhausted)
			handles[i].Release()
			handles[i].Release()
		}
		testkit.Equal(t, "held", sub.Stats().Held, 0)
	}
}

func TestRetainedSampleOutlivesEverything(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	sub := f.SubscriberIn(s, "k", ipc.SubscriberConfig{RetainPayload: true})
	pub := f.remotePublisher("k", ipc.PublisherConfig{})
	pub.put(1, "kept")
	var first ipc.Sample
	for sample, err := range sub.Samples(f.Ctx) {
		testkit.OK(t, err)
		first = sample
		break
	}
	pub.Kill()
	testkit.OK(t, sub.Close())
	testkit.OK(t, s.Close())
	second := first.Retain()
	defer second.Release()
	first.Release()

	onward := f.Subscriber("onward", ipctest.FIFO(1))
	testkit.Must(f.Open().Put(f.Ctx, "onward", second.Payload()))
	f.Expect(onward, "kept")
}

func TestSamplesReleasesUnlessRetainPayload(t *testing.T) {
	for retain, wantHeld := range map[bool]int{false: 0, true: 3} {
		for leaveBy, queue := range map[string]ipc.Queue{"break": ipc.FIFO(8), "cancel": {}} {
			t.Run(fmt.Sprintf("retain=%t/%s", retain, leaveBy), func(t *testing.T) {
				f := newFixture(t)
				sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: queue, RetainPayload: retain})
				f.send(f.Publisher("k", ipc.PublisherConfig{}), 1, 4, mixed, 1)
				ctx, cancel := context.WithCancel(f.Ctx)
				defer cancel()
				var (
					seen []ipc.Sample
					errs []error
				)
				for s, err := range sub.Samples(ctx) {
					seen = append(seen, s)
					if err != nil {
						errs = append(errs, err)
						continue
					}
					testkit.OK(t, ipctest.Intact(s, ipctest.Sized))
					if len(seen) == 3 {
						cancel()
						if leaveBy == "break" {
							break
						}
					}
				}
				if leaveBy == "break" { // a new loop meets the ended context instead
					for _, err := range sub.Samples(ctx) {
						errs = append(errs, err)
					}
				}
				testkit.Equal(t, "errors yielded", len(errs), 1)
				testkit.Is(t, errs[0], context.Canceled)
				f.expectStats(sub, ipc.SubscriberStats{Received: 3, Waiting: 1, Held: wantHeld, Publishers: 1})
				ipc.ReleaseAll(seen)
				testkit.Equal(t, "held after ReleaseAll", sub.Stats().Held, 0)
			})
		}
	}
}

func TestStaleSample(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipctest.FIFO(4))
	pub := f.Publisher("k", ipc.PublisherConfig{})
	f.send(pub, 1, 2, 64, 1)
	released := f.Take(sub)
	released.Release()
	current := f.Take(sub)
	for _, stale := range []ipc.Sample{released, {}} {
		testkit.Panics(t, func() { stale.Payload() }, "released")
		stale.Release()
		ipc.ReleaseAll([]ipc.Sample{stale, stale})
	}
	testkit.Equal(t, "key", released.Key(), "k")
	testkit.OK(t, ipctest.Intact(current, ipctest.Always(64)))
	f.expectStats(sub, ipc.SubscriberStats{Received: 2, Held: 1, Publishers: 1})
	f.expectInUse(pub, 64)
}
