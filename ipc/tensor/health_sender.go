package tensor

import (
	"errors"
	"sync"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/healthlane"
	"github.com/samepage-ipc/samepage/ipc"
)

// ReportClockHealth tells subscribers, present and future, how the capture clock
// is doing. It takes no slot and never waits, even while an emit does. The
// publisher needs ClockHealth in its configuration.
func (p *Publisher) ReportClockHealth(r HealthReport) error {
	switch err := p.UpdateConnections(); {
	case errors.Is(err, ipc.ErrClosed):
		return err
	case p.channel.health == nil:
		return onKey(p.Key(), invalidf("the publisher has no health lane; set ClockHealth in its PublisherConfig"))
	case !r.valid():
		return onKey(p.Key(), invalidf("%v with reason %v is not a report; Healthy needs ReasonNone, and Degraded and Unhealthy another",
			r.Health, r.Reason))
	}
	return p.channel.health.send(healthMessage{reported: true, report: r})
}

// healthSender is a publisher's end of the health lane.
type healthSender struct {
	lane   *ipc.Publisher
	source ipc.Source // of the tensors
	mu     sync.Mutex // so that reports go out in the order of their times
}

func declareHealthSender(s *ipc.Session, key string, source ipc.Source) (*healthSender, error) {
	// With so few slots a publisher evicts its own old reports, before they can
	// crowd another publisher's only one out of a subscriber's ring.
	lane, err := s.DeclarePublisher(key+healthlane.Suffix, ipc.PublisherConfig{
		Slots: HealthBacklog, SlotBytes: healthlane.Bytes, History: 1, Encoding: healthlane.Encoding,
	})
	if err != nil {
		return nil, err
	}
	h := &healthSender{lane: lane, source: source}
	// Only a plain ipc subscriber to the lane can be full, and it may not stop a declaration.
	if err := h.send(healthMessage{}); err != nil && !errors.Is(err, ipc.ErrFull) {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

func (h *healthSender) send(m healthMessage) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	l, err := h.lane.TryLoan(healthlane.Bytes)
	if err != nil {
		return err
	}
	m.time, m.source = clock.Machine(), h.source
	m.encode(l.Bytes())
	_, err = h.lane.TryPublish(l)
	return err
}

// catchUp gives a new subscriber the current report ahead of its first tensor.
func (h *healthSender) catchUp() { h.lane.HasSubscribers() }

func (h *healthSender) close() error {
	if h == nil {
		return nil
	}
	return h.lane.Close()
}
