package tensor

import (
	"errors"
	"sync"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/ipc"
)

// ReportClockHealth tells subscribers, present and future, how the capture clock
// is doing. It takes no slot and never waits, even while an emit does. The
// publisher needs ClockHealth in its configuration.
func (p *Publisher) ReportClockHealth(r HealthReport) error {
	switch err := p.UpdateConnections(); {
	case errors.Is(err, ipc.ErrClosed):
		return err
	case p.state.health == nil:
		return withKey(p.Key(), invalidf("the publisher does not report health; set ClockHealth in its PublisherConfig"))
	case !r.valid():
		return withKey(p.Key(), invalidf("%v with reason %v is not a report; Healthy needs ReasonNone, and Degraded and Unhealthy another",
			r.Health, r.Reason))
	}
	return p.state.health.send(healthMessage{reported: true, report: r})
}

// healthSender publishes a publisher's health reports, on a key of their own.
type healthSender struct {
	messages *ipc.Publisher
	source   ipc.Source // of the tensors
	mu       sync.Mutex // so that reports go out in the order of their times
}

// declareHealthSender returns a sender that has sent its first message, which voids the report of any
// earlier publisher of the key.
func declareHealthSender(s *ipc.Session, key string, source ipc.Source) (*healthSender, error) {
	// With so few slots a publisher evicts its own old reports, before they can
	// crowd another publisher's only one out of a subscriber's ring.
	messages, err := s.DeclarePublisher(key+healthreport.Suffix, ipc.PublisherConfig{
		Slots:     HealthBacklog,
		SlotBytes: healthreport.Bytes,
		History:   1,
		Encoding:  healthreport.Encoding,
	})
	if err != nil {
		return nil, err
	}
	h := &healthSender{messages: messages, source: source}
	// Only a plain ipc subscriber to that key can be full, and it may not stop a declaration.
	err = h.send(healthMessage{})
	if err != nil && !errors.Is(err, ipc.ErrFull) {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

// send stamps a message and publishes it, without waiting.
func (h *healthSender) send(m healthMessage) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	l, err := h.messages.TryLoan(healthreport.Bytes)
	if err != nil {
		return err
	}
	m.time = clock.Machine()
	m.source = h.source
	m.encode(l.Bytes())
	_, err = h.messages.TryPublish(l)
	return err
}

// catchUp gives a new subscriber the current report ahead of its first tensor. Any call on the
// publisher links it to new subscribers and sends them its history, and this is the cheapest.
func (h *healthSender) catchUp() { h.messages.HasSubscribers() }

// close closes the sender, which may be nil.
func (h *healthSender) close() error {
	if h == nil {
		return nil
	}
	return h.messages.Close()
}
