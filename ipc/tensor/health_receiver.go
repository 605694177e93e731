package tensor

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/healthreport"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// HealthUpdate is a report, as read in order.
type HealthUpdate struct {
	HealthReport
	Key    string
	Source ipc.Source    // as on the tensors of the publisher that reported
	Age    time.Duration // since it was reported
	Missed uint64        // reports, on any key, that gave way since the last one read
}

// ClockHealth returns the latest report on a key, and how long ago it was made.
// A report outlives its publisher and only grows older, until another publisher
// is declared on the key. ok is false if there is none. ClockHealth never waits,
// and takes nothing from [Subscriber.RecvHealth].
func (s *Subscriber) ClockHealth(key string) (r HealthReport, age time.Duration, ok bool) {
	h := s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.collect() // the report at hand is still the best that is known, and its age tells
	m := h.latest[key]
	if !m.reported {
		return HealthReport{}, 0, false
	}
	return m.report, m.age(), true
}

// RecvHealth returns the oldest unread report, waiting for one if need be. Of
// more than [HealthBacklog] unread reports, the oldest give way. A publisher's
// end is reported by Recv, and not here.
func (s *Subscriber) RecvHealth(ctx context.Context) (HealthUpdate, error) {
	if ctx == nil {
		return HealthUpdate{}, argument.ErrNilContext
	}
	for ctx.Err() == nil {
		if update, err := s.TryRecvHealth(); !errors.Is(err, ipc.ErrEmpty) {
			return update, err
		}
		select {
		case <-s.health.messages.Ready():
		case <-s.health.collected:
		case <-ctx.Done():
		}
	}
	return HealthUpdate{}, ctx.Err()
}

// TryRecvHealth is [Subscriber.RecvHealth] without the wait. With no report it
// returns [ipc.ErrEmpty].
func (s *Subscriber) TryRecvHealth() (HealthUpdate, error) {
	h := s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.collect()
	if h.unread == 0 {
		return HealthUpdate{}, err
	}
	next := h.pop()
	if h.unread > 0 {
		h.wake()
	}
	return HealthUpdate{HealthReport: next.report, Key: next.key, Source: next.source, Age: next.age(), Missed: next.missed}, nil
}

func (m healthMessage) age() time.Duration { return time.Duration(max(clock.Machine()-m.time, 0)) }

// healthQueueCapacity has room for the backlogs of 64 publishers.
const healthQueueCapacity = 64 * HealthBacklog

// healthReceiver receives a subscriber's health reports. It has no goroutine: whichever call comes
// first moves the messages that have arrived into both latest and backlog.
type healthReceiver struct {
	messages  *ipc.Subscriber
	collected chan struct{} // wakes a RecvHealth whose report another call has collected

	mu             sync.Mutex
	latest         map[string]healthMessage    // by key
	backlog        [HealthBacklog]unreadReport // circular
	oldest, unread int
	missed         uint64
}

type unreadReport struct {
	healthMessage
	key    string
	missed uint64 // the reports that gave way just before this one
}

func declareHealthReceiver(s *ipc.Session, keyExpr string) (*healthReceiver, error) {
	keyExpr, err := keyexpr.Canonize(keyExpr) // so that an error shows what the caller wrote
	if err != nil {
		return nil, err
	}
	messages, err := s.DeclareSubscriber(keyExpr+healthreport.Suffix, ipc.SubscriberConfig{
		Queue:            ipc.Ring(healthQueueCapacity),
		ExpectedEncoding: healthreport.Encoding,
	})
	if err != nil {
		return nil, err
	}
	return &healthReceiver{messages: messages, collected: make(chan struct{}, 1), latest: map[string]healthMessage{}}, nil
}

// collect records the messages that have arrived, and returns the error that stopped it, which is
// usually ErrEmpty. It needs the lock.
func (h *healthReceiver) collect() error {
	for range healthQueueCapacity { // a flood must not keep the caller here
		sample, err := h.messages.TryRecv()
		if err != nil {
			return err
		}
		if m, ok := parseHealthMessage(sample.Payload()); ok && sample.Encoding() == healthreport.Encoding {
			h.record(strings.TrimSuffix(sample.Key(), healthreport.Suffix), m, reportsMissed(sample))
		}
		sample.Release()
	}
	return ipc.ErrEmpty
}

// reportsMissed returns how many reports were lost just before a message. It leaves out a publisher's
// first message, which is not a report.
func reportsMissed(s ipc.Sample) uint64 {
	missed := s.Missed()
	if missed > 0 && s.Sequence() == missed+1 {
		missed--
	}
	return missed
}

// record makes a message its key's latest unless it is older, and adds a report to the backlog. It
// needs the lock.
func (h *healthReceiver) record(key string, m healthMessage, missed uint64) {
	// Two publishers' messages on one key can come in any order, so the one that
	// voids a report is kept too.
	if m.time >= h.latest[key].time {
		h.latest[key] = m
	}
	if !m.reported {
		return
	}
	if h.unread == HealthBacklog {
		dropped := h.pop()
		h.backlog[h.oldest].missed += dropped.missed + 1
		h.missed++
	}
	h.backlog[(h.oldest+h.unread)%HealthBacklog] = unreadReport{healthMessage: m, key: key, missed: missed}
	h.unread++
	h.missed += missed
	h.wake()
}

// pop removes the oldest unread report. It needs the lock.
func (h *healthReceiver) pop() unreadReport {
	r := h.backlog[h.oldest]
	h.oldest = (h.oldest + 1) % HealthBacklog
	h.unread--
	return r
}

func (h *healthReceiver) wake() {
	select {
	case h.collected <- struct{}{}:
	default:
	}
}

// publisherEnded collects the messages of a publisher that has gone, since unread ones would keep its
// memory mapped. Its last report stays.
func (h *healthReceiver) publisherEnded(end *ipc.EndError) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.collect() // the next read meets the same error
	if m := h.latest[end.Key]; !m.reported && m.source == end.Source {
		delete(h.latest, end.Key)
	}
}

func (h *healthReceiver) totalMissed() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.collect() // the count is still the best that is known
	return h.missed
}

func (h *healthReceiver) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unread = 0
	return h.messages.Close()
}
