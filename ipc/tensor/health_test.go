package tensor_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

var (
	reporting = tensor.PublisherConfig{SlotBytes: 256, ClockHealth: true}
	healthy   = tensor.HealthReport{}
	lockLost  = tensor.HealthReport{Health: tensor.Unhealthy, Reason: tensor.ReasonLockLost}
)

// nthReport differs from its neighbours.
func nthReport(n int) tensor.HealthReport {
	return tensor.HealthReport{Health: tensor.Degraded, Reason: tensor.Reason(1 + n%9)}
}

// expectHealth checks a key's latest report, and returns its age.
func (f *fixture) expectHealth(s *tensor.Subscriber, key string, want tensor.HealthReport) time.Duration {
	f.T.Helper()
	got, age, known := s.ClockHealth(key)
	testkit.Equal(f.T, "a report is known", known, true)
	testkit.Equal(f.T, "report", got, want)
	return age
}

func (f *fixture) expectNoHealth(s *tensor.Subscriber) {
	f.T.Helper()
	if report, _, known := s.ClockHealth(key); known {
		f.T.Fatalf("got the report %v, want none", report)
	}
}

func TestOnlyValidReportsAreAccepted(t *testing.T) {
	f := newFixture(t)
	testkit.Is(t, f.publisher(tensor.PublisherConfig{}).ReportClockHealth(healthy), ipc.ErrInvalid)
	pub := f.publisher(reporting)
	sub := f.subscriber(ipc.Queue{})
	f.expectNoHealth(sub)
	for health := range tensor.Health(4) {
		for reason := range tensor.Reason(11) {
			report := tensor.HealthReport{Health: health, Reason: reason}
			hasReason := reason >= 1 && reason <= 9
			needsReason := health == 1 || health == 2
			err := pub.ReportClockHealth(report)
			if report == healthy || needsReason && hasReason {
				testkit.OK(t, err)
				f.expectHealth(sub, key, report)
			} else {
				testkit.Is(t, err, ipc.ErrInvalid)
			}
		}
	}
}

func TestReportsPassAnEmptyPoolAndAWaitingEmit(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: 2, ClockHealth: true})
	sub, witness := f.subscriber(ipc.FIFO(1)), f.subscriber(ipc.FIFO(2))
	f.emit(pub, 1)
	loan := f.loan(pub, small)
	emitted := make(chan error)
	go func() { emitted <- testkit.ErrOf(pub.Emit(f.Ctx, loan, tensor.EmitOptions{FrameID: 2})) }()
	f.expectFrame(witness, 1)
	f.expectFrame(witness, 2)
	testkit.Is(t, testkit.ErrOf(pub.Loan(small)), ipc.ErrExhausted)

	testkit.OK(t, pub.ReportClockHealth(lockLost))
	f.expectHealth(sub, key, lockLost)
	f.expectFrame(sub, 1)
	testkit.OK(t, <-emitted)
}

func TestALateSubscriberGetsTheCurrentReport(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(reporting)
	testkit.OK(t, pub.ReportClockHealth(healthy))
	testkit.OK(t, pub.ReportClockHealth(lockLost))
	sub := f.subscriber(ipc.Queue{})
	f.emit(pub, 1)
	f.expectHealth(sub, key, lockLost)
	update := testkit.Must(sub.TryRecvHealth())
	testkit.Equal(t, "update", update, tensor.HealthUpdate{HealthReport: lockLost, Key: key, Source: pub.Source(), Age: update.Age})
	testkit.Is(t, testkit.ErrOf(sub.TryRecvHealth()), ipc.ErrEmpty)
}

func TestTheOldestReportsGiveWayAndAreCounted(t *testing.T) {
	const reports = 5 * tensor.HealthBacklog
	for name, pollEvery := range map[string]int{"polled always": 1, "polled seldom": 100, "never polled": reports + 1} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub := f.subscriber(ipc.Queue{})
			idle := f.subscriber(ipc.Queue{})
			pub := f.publisher(reporting)
			for n := range reports {
				testkit.OK(t, pub.ReportClockHealth(nthReport(n)))
				if (n+1)%pollEvery == 0 {
					f.expectHealth(sub, key, nthReport(n))
				}
			}
			lost := uint64(reports - tensor.HealthBacklog)
			testkit.Equal(t, "HealthMissed", sub.Stats().HealthMissed, lost)
			for n := int(lost); n < reports; n++ {
				update := testkit.Must(sub.TryRecvHealth())
				testkit.Equal(t, "report", update.HealthReport, nthReport(n))
				testkit.Equal(t, "Missed", update.Missed, lost)
				lost = 0
			}
			testkit.Is(t, testkit.ErrOf(sub.TryRecvHealth()), ipc.ErrEmpty)
			f.expectHealth(sub, key, nthReport(reports-1))
			f.expectHealth(idle, key, nthReport(reports-1))
		})
	}
}

func TestPollingStealsNothingFromAWaitingReader(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(reporting)
	sub := f.subscriber(ipc.Queue{})
	updates := make(chan tensor.HealthReport)
	var stopped error
	go func() {
		defer close(updates)
		for {
			update, err := sub.RecvHealth(f.Ctx)
			if err != nil {
				stopped = err
				return
			}
			updates <- update.HealthReport
		}
	}()
	for n := range 300 {
		testkit.OK(t, pub.ReportClockHealth(nthReport(n)))
		f.expectHealth(sub, key, nthReport(n))
		testkit.Equal(t, "report", <-updates, nthReport(n))
	}
	testkit.OK(t, sub.Close())
	<-updates
	testkit.Is(t, stopped, ipc.ErrClosed)
	testkit.Is(t, testkit.ErrOf(sub.RecvHealth(testkit.Cancelled())), context.Canceled)
}

func TestAChattyPublisherHidesNoOtherKeysReport(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriberTo("cam/*", ipc.Queue{})
	quiet := f.publisher(reporting)
	chatty := f.publisherOf("cam/rear", reporting)
	testkit.OK(t, quiet.ReportClockHealth(lockLost))
	for range 5000 {
		testkit.OK(t, chatty.ReportClockHealth(healthy))
	}
	f.expectHealth(sub, key, lockLost)
	f.expectHealth(sub, "cam/rear", healthy)
}

func TestReportsLeaveTheDataStreamAlone(t *testing.T) {
	f := newFixture(t)
	raw := f.SubscriberIn(f.session, "**", ipc.SubscriberConfig{ReportEnds: true})
	sub := f.subscriberTo("**", ipc.Ring(1))
	pub := f.publisher(reporting)
	testkit.OK(t, pub.ReportClockHealth(healthy))
	testkit.Equal(t, "reached", f.emit(pub, 1), 2)
	testkit.OK(t, pub.ReportClockHealth(lockLost))
	testkit.Equal(t, "Published", pub.Stats().Published, 1)
	testkit.Equal(t, "Subscribers", pub.Stats().Subscribers, 2)
	want := ipc.SubscriberStats{Waiting: 1, Publishers: 1}
	testkit.Equal(t, "stats", sub.Stats().SubscriberStats, want)
	testkit.Equal(t, "plain stats", raw.Stats(), want)

	testkit.OK(t, pub.End())
	testkit.Equal(t, "Missed", f.recv(sub).Missed(), 0)
	testkit.Is(t, testkit.ErrOf(sub.Recv(f.Ctx)), io.EOF)
	testkit.Is(t, testkit.ErrOf(sub.TryRecv()), ipc.ErrEmpty)
	testkit.Must(raw.TryRecv()).Release()
	testkit.Is(t, testkit.ErrOf(raw.Recv(f.Ctx)), io.EOF)
	testkit.Is(t, testkit.ErrOf(raw.TryRecv()), ipc.ErrEmpty)
	f.expectHealth(sub, key, lockLost)
}

// The old publisher is stopped, so its report arrives after the subscriber knows of the new one.
func TestASuccessorVoidsAReportInAnyOrderOfArrival(t *testing.T) {
	f := newFixture(t)
	old := f.remotePublisher()
	old.do("report")
	successor := f.publisher(reporting)
	old.Stop()
	sub := f.subscriber(ipc.Queue{})
	f.emit(successor, 1)
	f.expectNoHealth(sub)
	old.Continue()
	old.do("emit")
	f.expectNoHealth(sub)
	f.expectFrame(sub, 1)
	testkit.Equal(t, "source of the voided report", testkit.Must(sub.TryRecvHealth()).Source, f.recv(sub).Source())
}

func TestAReplacedProducerResetsItsReport(t *testing.T) {
	for name, cfg := range map[string]tensor.PublisherConfig{"by one that reports": reporting, "by one that does not": {}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub := f.subscriber(ipc.Queue{})
			old := f.remotePublisher()
			old.do("report")
			old.Kill()
			testkit.Is(t, testkit.ErrOf(sub.Recv(f.Ctx)), ipc.ErrDisconnected)
			f.expectHealth(sub, key, lockLost)
			f.publisher(cfg)
			f.expectNoHealth(sub)
		})
	}
}

func TestAgeCountsFromTheReportInAnotherProcess(t *testing.T) {
	f := newFixture(t)
	child := f.remotePublisher()
	before := time.Now()
	child.do("report")
	after := time.Now()
	time.Sleep(20 * time.Millisecond) // the age to be measured
	sub := f.subscriber(ipc.Queue{})
	atLeast := time.Since(after)
	update := testkit.Must(sub.RecvHealth(f.Ctx))
	age := f.expectHealth(sub, key, lockLost)
	if atMost := time.Since(before); update.Age < atLeast || age < update.Age || age > atMost {
		t.Errorf("got the ages %v and then %v, want them between %v and %v", update.Age, age, atLeast, atMost)
	}
}
