package tensor

import (
	"errors"
	"sync"

	"github.com/samepage-ipc/samepage/internal/clock"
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
	return p.channel.health.report(r)
}

// healthSender is a publisher's end of the health lane.
type healthSender struct {
	lane *ipc.Publisher

	mu       sync.Mutex
	reports  uint64 // sequence numbers spent on reports
	emitting int
	offset   uint64 // reports, when emitting last left 0
}

func declareHealthSender(s *ipc.Session, key string) (*healthSender, error) {
	// With so few slots a publisher evicts its own old reports, before they can
	// crowd another publisher's only one out of a subscriber's ring.
	lane, err := s.DeclarePublisher(key+healthSuffix, ipc.PublisherConfig{
		Slots: HealthBacklog, SlotBytes: healthMessageBytes, History: 1, Encoding: healthEncoding,
	})
	if err != nil {
		return nil, err
	}
	h := &healthSender{lane: lane}
	// Only a plain ipc subscriber to the lane can be full, and it may not stop a declaration.
	if _, err := h.send(healthMessage{}); err != nil && !errors.Is(err, ipc.ErrFull) {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

func (h *healthSender) send(m healthMessage) (reached int, err error) {
	l, err := h.lane.TryLoan(healthMessageBytes)
	if err != nil {
		return 0, err
	}
	m.time = clock.Machine()
	m.encode(l.Bytes())
	return h.lane.TryPublish(l)
}

func (h *healthSender) report(r HealthReport) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	reached, err := h.send(healthMessage{reported: true, report: r})
	if err == nil || reached > 0 || errors.Is(err, ipc.ErrIndeterminate) {
		h.reports++
	}
	return err
}

// beginEmit returns what to add to ipc's number for a tensor. Emits that overlap
// get the same, so that their sums still rise in whatever order ipc numbers them.
func (h *healthSender) beginEmit() uint64 {
	// Catching up gives a new subscriber the current report ahead of its first tensor.
	h.lane.HasSubscribers()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.emitting++; h.emitting == 1 {
		h.offset = h.reports
	}
	return h.offset
}

func (h *healthSender) endEmit() {
	h.mu.Lock()
	h.emitting--
	h.mu.Unlock()
}

func (h *healthSender) close() error {
	if h == nil {
		return nil
	}
	return h.lane.Close()
}
