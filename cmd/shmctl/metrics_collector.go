package main

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// metric is a number that each session, publisher or subscriber has.
type metric[T any] struct {
	name, help string
	kind       prometheus.ValueType
	value      func(*T) float64
}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

var sessionMetrics = []metric[inspect.Session]{
	{"session_responding", "Whether the session answered in time.", gauge,
		func(s *inspect.Session) float64 { return oneIf(s.State == inspect.Responding) }},
	{"session_incompatible", "Whether the session uses another format version.", gauge,
		func(s *inspect.Session) float64 { return oneIf(s.State == inspect.Incompatible) }},
}

var publisherMetrics = []metric[inspect.Publisher]{
	{"publisher_samples_total", "Samples published.", counter, func(p *inspect.Publisher) float64 { return float64(p.Published) }},
	{"publisher_bytes_total", "Bytes of payload published.", counter, func(p *inspect.Publisher) float64 { return float64(p.PublishedBytes) }},
	{"publisher_links", "Links to subscribers.", gauge, func(p *inspect.Publisher) float64 { return float64(len(p.Links)) }},
	{"publisher_blocked", "Whether a call waits for room or memory.", gauge, func(p *inspect.Publisher) float64 { return oneIf(p.Blocked()) }},
	{"publisher_redelivered_total", "Samples given to another member of a group.", counter, func(p *inspect.Publisher) float64 { return float64(p.Redelivered) }},
	{"publisher_dropped_total", "Samples that a group lost.", counter, func(p *inspect.Publisher) float64 { return float64(p.Dropped) }},
	{"publisher_refused_loans_total", "Loans and publishes that failed for want of memory or of room in a queue.", counter, func(p *inspect.Publisher) float64 { return float64(p.Refused.Count) }},
	{"pool_budget_bytes", "The pool's size.", gauge, func(p *inspect.Publisher) float64 { return float64(p.Pool.Budget) }},
	{"pool_resident_bytes", "Memory that the pool has touched.", gauge, func(p *inspect.Publisher) float64 { return float64(p.Pool.Resident) }},
	{"pool_used_bytes", "Bytes loaned, queued, held or kept.", gauge, func(p *inspect.Publisher) float64 { return float64(p.Pool.InUse) }},
	{"pool_loaned_bytes", "Bytes on loan to the publisher.", gauge, func(p *inspect.Publisher) float64 { return float64(p.Pool.Loaned) }},
}

// refusalMetrics are for a publisher that has been refused a loan, and name the holder.
var refusalMetrics = []metric[inspect.Publisher]{
	{"publisher_starved", "Whether nothing has been published or freed since the last refused loan.", gauge, func(p *inspect.Publisher) float64 { return oneIf(p.Refused.Ongoing) }},
}

var subscriberCounters = []metric[inspect.Subscriber]{
	{"subscriber_received_total", "Samples received.", counter, func(s *inspect.Subscriber) float64 { return float64(s.Received) }},
	{"subscriber_missed_total", "Samples lost.", counter, func(s *inspect.Subscriber) float64 { return float64(s.Missed) }},
}

// subscriberGauges are known even while the subscriber is stopped.
var subscriberGauges = []metric[inspect.Subscriber]{
	{"subscriber_capacity_samples", "The queue's capacity.", gauge, func(s *inspect.Subscriber) float64 { return float64(s.Capacity) }},
	{"subscriber_waiting_samples", "Samples unread.", gauge, func(s *inspect.Subscriber) float64 { return float64(s.Waiting) }},
	{"subscriber_held_samples", "Samples received and not released.", gauge, func(s *inspect.Subscriber) float64 { return float64(s.Held) }},
	{"subscriber_queued_bytes", "Pool bytes that unread samples pin.", gauge, func(s *inspect.Subscriber) float64 { return float64(s.QueuedBytes) }},
	{"subscriber_held_bytes", "Pool bytes that held samples pin.", gauge, func(s *inspect.Subscriber) float64 { return float64(s.HeldBytes) }},
	{"subscriber_slow", "Whether its queue is full or holds up a publisher.", gauge, func(s *inspect.Subscriber) float64 { return oneIf(s.Slow) }},
	{"subscriber_hoarding", "Whether it holds its limit or half a pool.", gauge, func(s *inspect.Subscriber) float64 { return oneIf(s.Hoarding) }},
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// collector takes a look for each scrape.
type collector func() (*inspect.Snapshot, error)

// Describe sends nothing, which leaves the collector unchecked.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (look collector) Collect(to chan<- prometheus.Metric) {
	s, err := look()
	if err != nil {
		to <- prometheus.NewInvalidMetric(prometheus.NewDesc("samepage_session_responding", "", nil, nil), err)
		return
	}
	sessionLabels, endpointLabels := []string{"session", "name", "pid"}, []string{"session", "name", "pid", "id", "key"}
	collect(to, sessionMetrics, sessionLabels, s.Sessions, func(s *inspect.Session) []string { return ownerValues(s.Owner) })
	// A series that is absent is a gap, where a zero would be a reset.
	collect(to, publisherMetrics, endpointLabels, s.Publishers, func(p *inspect.Publisher) []string {
		return endpointValues(&p.Endpoint, p.Key, p.Responding())
	})
	collect(to, refusalMetrics, append(slices.Clip(endpointLabels), "holder"), s.Publishers, func(p *inspect.Publisher) []string {
		if p.Refused.Count == 0 {
			return nil
		}
		return append(endpointValues(&p.Endpoint, p.Key, true), textEscaper.escape(p.Refused.Holder))
	})
	collect(to, subscriberCounters, endpointLabels, s.Subscribers, func(s *inspect.Subscriber) []string {
		return endpointValues(&s.Endpoint, subscriberKeys(s), s.Responding())
	})
	collect(to, subscriberGauges, endpointLabels, s.Subscribers, func(s *inspect.Subscriber) []string {
		return endpointValues(&s.Endpoint, subscriberKeys(s), true)
	})
}

// collect leaves out the items that have no values for the labels.
func collect[T any](to chan<- prometheus.Metric, metrics []metric[T], labels []string, items []T, valuesOf func(*T) []string) {
	descs := make([]*prometheus.Desc, len(metrics))
	for i, m := range metrics {
		descs[i] = prometheus.NewDesc("samepage_"+m.name, m.help, labels, nil)
	}
	for i := range items {
		if values := valuesOf(&items[i]); values != nil {
			for j, m := range metrics {
				to <- prometheus.MustNewConstMetric(descs[j], m.kind, m.value(&items[i]), values...)
			}
		}
	}
}

// The client refuses invalid UTF-8 and passes control characters, so users' text
// is escaped first.
func ownerValues(o inspect.Owner) []string {
	return []string{o.Session, textEscaper.escape(o.Name), strconv.Itoa(o.PID)}
}

func endpointValues(e *inspect.Endpoint, key string, known bool) []string {
	if !known {
		return nil
	}
	return append(ownerValues(e.Owner), e.ID.String(), textEscaper.escape(key))
}
