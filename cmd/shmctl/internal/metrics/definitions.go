package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// A metric is a number that each session, publisher or subscriber has.
type metric[T any] struct {
	name  string // after "samepage_"
	help  string
	kind  prometheus.ValueType
	value func(*T) float64
}

func gauge[T any](name, help string, value func(*T) float64) metric[T] {
	return metric[T]{name, help, prometheus.GaugeValue, value}
}

func counter[T any](name, help string, value func(*T) float64) metric[T] {
	return metric[T]{name, help, prometheus.CounterValue, value}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// sessionMetrics are for every live session.
var sessionMetrics = []metric[inspect.Session]{
	gauge("session_responding", "Whether the session answered in time.",
		func(s *inspect.Session) float64 { return oneIf(s.State == inspect.Responding) }),
	gauge("session_incompatible", "Whether the session uses another format version.",
		func(s *inspect.Session) float64 { return oneIf(s.State == inspect.Incompatible) }),
}

// publisherMetrics are for a publisher whose session has answered.
var publisherMetrics = []metric[inspect.Publisher]{
	counter("publisher_samples_total", "Samples published.",
		func(p *inspect.Publisher) float64 { return float64(p.Published) }),
	counter("publisher_bytes_total", "Bytes of payload published.",
		func(p *inspect.Publisher) float64 { return float64(p.PublishedBytes) }),
	gauge("publisher_links", "Links to subscribers.",
		func(p *inspect.Publisher) float64 { return float64(len(p.Links)) }),
	gauge("publisher_blocked", "Whether a call waits for room or memory.",
		func(p *inspect.Publisher) float64 { return oneIf(p.Blocked()) }),
	counter("publisher_redelivered_total", "Samples given to another member of a group.",
		func(p *inspect.Publisher) float64 { return float64(p.Redelivered) }),
	counter("publisher_dropped_total", "Samples that a group lost.",
		func(p *inspect.Publisher) float64 { return float64(p.Dropped) }),
	counter("publisher_refused_loans_total", "Loans and publishes that failed for want of memory or of room in a queue.",
		func(p *inspect.Publisher) float64 { return float64(p.Refused.Count) }),
	gauge("pool_budget_bytes", "The pool's size.",
		func(p *inspect.Publisher) float64 { return float64(p.Pool.Budget) }),
	gauge("pool_resident_bytes", "Memory that the pool has touched.",
		func(p *inspect.Publisher) float64 { return float64(p.Pool.Resident) }),
	gauge("pool_used_bytes", "Bytes loaned, queued, held or kept.",
		func(p *inspect.Publisher) float64 { return float64(p.Pool.InUse) }),
	gauge("pool_loaned_bytes", "Bytes on loan to the publisher.",
		func(p *inspect.Publisher) float64 { return float64(p.Pool.Loaned) }),
}

// refusalMetrics are for a publisher that has been refused a loan. A label names who
// had its pool.
var refusalMetrics = []metric[inspect.Publisher]{
	gauge("publisher_starved", "Whether nothing has been published or freed since the last refused loan.",
		func(p *inspect.Publisher) float64 { return oneIf(p.Refused.Ongoing) }),
}

// subscriberCounters are for a subscriber whose session has answered.
var subscriberCounters = []metric[inspect.Subscriber]{
	counter("subscriber_received_total", "Samples received.",
		func(s *inspect.Subscriber) float64 { return float64(s.Received) }),
	counter("subscriber_missed_total", "Samples lost.",
		func(s *inspect.Subscriber) float64 { return float64(s.Missed) }),
}

// subscriberGauges are for every subscriber. While one is stopped, its publishers
// report them.
var subscriberGauges = []metric[inspect.Subscriber]{
	gauge("subscriber_capacity_samples", "The queue's capacity.",
		func(s *inspect.Subscriber) float64 { return float64(s.Capacity) }),
	gauge("subscriber_waiting_samples", "Samples unread.",
		func(s *inspect.Subscriber) float64 { return float64(s.Waiting) }),
	gauge("subscriber_held_samples", "Samples received and not released.",
		func(s *inspect.Subscriber) float64 { return float64(s.Held) }),
	gauge("subscriber_queued_bytes", "Pool bytes that unread samples pin.",
		func(s *inspect.Subscriber) float64 { return float64(s.QueuedBytes) }),
	gauge("subscriber_held_bytes", "Pool bytes that held samples pin.",
		func(s *inspect.Subscriber) float64 { return float64(s.HeldBytes) }),
	gauge("subscriber_slow", "Whether its queue is full or holds up a publisher.",
		func(s *inspect.Subscriber) float64 { return oneIf(s.Slow) }),
	gauge("subscriber_hoarding", "Whether it holds its limit or half a pool.",
		func(s *inspect.Subscriber) float64 { return oneIf(s.Hoarding) }),
}
