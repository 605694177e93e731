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

func (f *fixture) expectHealth(s *tensor.Subscriber, key string, want tensor.HealthReport) time.Duration {
	f.Helper()
	got, age, known := s.ClockHealth(key)
	testkit.Equal(f, "a report is known", known, true)
	testkit.Equal(f, "report", got, want)
	return age
}

func (f *fixture) expectNoHealth(s *tensor.Subscriber) {
	f.Helper()
	if report, _, known := s.ClockHealth(key); known {
		f.Fatalf("got the report %v, want none", report)
	}
}

func TestOnlyValidReportsAreAccepted(t *testing.T) {
	f := newFixture(t)
	is(t, f.publisher(tensor.PublisherConfig{}).ReportClockHealth(healthy), ipc.ErrInvalid)
	pub, sub := f.publisher(reporting), f.subscriber(ipc.Queue{})
	f.expectNoHealth(sub)
	for health := range tensor.Health(4) {
		for reason := range tensor.Reason(11) {
			report := tensor.HealthReport{Health: health, Reason: reason}
			if err := pub.ReportClockHealth(report); report == healthy || (health == 1 || health == 2) && reason >= 1 && reason <= 9 {
				ok(t, err)
				f.expectHealth(sub, key, report)
			} else {
				is(t, err, ipc.ErrInvalid)
			}
		}
	}
}

func TestReportsPassAnEmptyPoolAndAWaitingEmit(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: 2, ClockHealth: true})
	sub, witness := f.subscriber(ipc.FIFO(1)), f.subscriber(ipc.FIFO(2))
	f.emit(pub, 1)
	loan, emitted := f.loan(pub, small), make(chan error)
	go func() { emitted <- errOf(pub.Emit(f.ctx, loan, tensor.EmitOptions{FrameID: 2})) }()
	f.expectFrame(witness, 1)
	f.expectFrame(witness, 2)
	is(t, errOf(pub.Loan(small)), ipc.ErrExhausted)

	ok(t, pub.ReportClockHealth(lockLost))
	f.expectHealth(sub, key, lockLost)
	f.expectFrame(sub, 1)
	ok(t, <-emitted)
}

func TestALateSubscriberGetsTheCurrentReport(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(reporting)
	ok(t, pub.ReportClockHealth(healthy))
	ok(t, pub.ReportClockHealth(lockLost))
	sub := f.subscriber(ipc.Queue{})
	f.emit(pub, 1)
	f.expectHealth(sub, key, lockLost)
	update := testkit.Must(sub.TryRecvHealth())
	testkit.Equal(t, "update", update, tensor.HealthUpdate{HealthReport: lockLost, Key: key, Source: pub.Source(), Age: update.Age})
	is(t, errOf(sub.TryRecvHealth()), ipc.ErrEmpty)
}

func TestTheOldestReportsGiveWayAndAreCounted(t *testing.T) {
	const reports = 5 * tensor.HealthBacklog
	for name, pollEvery := range map[string]int{"polled always": 1, "polled seldom": 100, "never polled": reports + 1} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			sub, idle, pub := f.subscriber(ipc.Queue{}), f.subscriber(ipc.Queue{}), f.publisher(reporting)
			for n := range reports {
				ok(t, pub.ReportClockHealth(nthReport(n)))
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
			is(t, errOf(sub.TryRecvHealth()), ipc.ErrEmpty)
			f.expectHealth(sub, key, nthReport(reports-1))
			f.expectHealth(idle, key, nthReport(reports-1))
		})
	}
}

func TestPollingStealsNothingFromAWaitingReader(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.publisher(reporting), f.subscriber(ipc.Queue{})
	updates := make(chan tensor.HealthReport)
	var stopped error
	go func() {
		defer close(updates)
		for {
			update, err := sub.RecvHealth(f.ctx)
			if stopped = err; err != nil {
				return
			}
			updates <- update.HealthReport
		}
	}()
	for n := range 300 {
		ok(t, pub.ReportClockHealth(nthReport(n)))
		f.expectHealth(sub, key, nthReport(n))
		testkit.Equal(t, "report", <-updates, nthReport(n))
	}
	ok(t, sub.Close())
	<-updates
	is(t, stopped, ipc.ErrClosed)
	is(t, errOf(sub.RecvHealth(ended())), context.Canceled)
}

func TestAChattyPublisherHidesNoOtherKeysReport(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriberTo("cam/*", ipc.Queue{})
	quiet, chatty := f.publisher(reporting), f.publisherOf("cam/rear", reporting)
	ok(t, quiet.ReportClockHealth(lockLost))
	for range 5000 {
		ok(t, chatty.ReportClockHealth(healthy))
	}
	f.expectHealth(sub, key, lockLost)
	f.expectHealth(sub, "cam/rear", healthy)
}

func TestReportsLeaveTheDataStreamAlone(t *testing.T) {
	f := newFixture(t)
	raw := testkit.Must(f.session.DeclareSubscriber("**", ipc.SubscriberConfig{ReportEnds: true}))
	sub, pub := f.subscriberTo("**", ipc.Ring(1)), f.publisher(reporting)
	ok(t, pub.ReportClockHealth(healthy))
	testkit.Equal(t, "reached", f.emit(pub, 1), 2)
	ok(t, pub.ReportClockHealth(lockLost))
	testkit.Equal(t, "Published", pub.Stats().Published, 1)
	testkit.Equal(t, "Subscribers", pub.Stats().Subscribers, 2)
	want := ipc.SubscriberStats{Waiting: 1, Publishers: 1}
	testkit.Equal(t, "stats", sub.Stats().SubscriberStats, want)
	testkit.Equal(t, "plain stats", raw.Stats(), want)

	ok(t, pub.End())
	testkit.Equal(t, "Missed", f.recv(sub).Missed(), 0)
	is(t, errOf(sub.Recv(f.ctx)), io.EOF)
	is(t, errOf(sub.TryRecv()), ipc.ErrEmpty)
	testkit.Must(raw.TryRecv()).Release()
	is(t, errOf(raw.Recv(f.ctx)), io.EOF)
	is(t, errOf(raw.TryRecv()), ipc.ErrEmpty)
	f.expectHealth(sub, key, lockLost)
}

func TestASuccessorVoidsAReportInAnyOrderOfArrival(t *testing.T) {
	f := newFixture(t)
	old := f.start("publisher")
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
			sub, old := f.subscriber(ipc.Queue{}), f.start("publisher")
			old.do("report")
			old.Kill()
			is(t, errOf(sub.Recv(f.ctx)), ipc.ErrDisconnected)
			f.expectHealth(sub, key, lockLost)
			f.publisher(cfg)
			f.expectNoHealth(sub)
		})
	}
}

func TestAgeCountsFromTheReportInAnotherProcess(t *testing.T) {
	f := newFixture(t)
	child := f.start("publisher")
	before := time.Now()
	child.do("report")
	after := time.Now()
	time.Sleep(20 * time.Millisecond) // the age to be measured
	sub := f.subscriber(ipc.Queue{})
	atLeast := time.Since(after)
	update := testkit.Must(sub.RecvHealth(f.ctx))
	age := f.expectHealth(sub, key, lockLost)
	if atMost := time.Since(before); update.Age < atLeast || age < update.Age || age > atMost {
		t.Errorf("got the ages %v and then %v, want them between %v and %v", update.Age, age, atLeast, atMost)
	}
}
