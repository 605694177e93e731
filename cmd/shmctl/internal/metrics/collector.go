package metrics

import (
	"context"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/observe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// A collector is a prometheus.Collector that takes a snapshot for each scrape.
type collector struct {
	ctx      context.Context
	observer observe.Observer
}

// Describe sends nothing, so the registry does not check the metrics against a list.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect sends the metrics of a new snapshot. It leaves out a count that is not known,
// because an absent series reads as a gap, and a zero would read as a reset.
func (c collector) Collect(out chan<- prometheus.Metric) {
	snapshot, err := c.observer.Snapshot(c.ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewDesc("samepage_session_responding", "", nil, nil), err)
		return
	}

	sessions := newFamilies(sessionMetrics, sessionLabels)
	for i := range snapshot.Sessions {
		s := &snapshot.Sessions[i]
		sessions.send(out, s, sessionLabelValues(s.Owner))
	}

	publishers := newFamilies(publisherMetrics, endpointLabels)
	refusals := newFamilies(refusalMetrics, refusalLabels)
	for i := range snapshot.Publishers {
		p := &snapshot.Publishers[i]
		labelValues := endpointLabelValues(&p.Endpoint, p.Key)
		if p.Responding() {
			publishers.send(out, p, labelValues)
		}
		if p.Refused.Count > 0 {
			refusals.send(out, p, append(labelValues, render.Escape(p.Refused.Holder)))
		}
	}

	counters := newFamilies(subscriberCounters, endpointLabels)
	gauges := newFamilies(subscriberGauges, endpointLabels)
	for i := range snapshot.Subscribers {
		s := &snapshot.Subscribers[i]
		labelValues := endpointLabelValues(&s.Endpoint, describe.SubscriberKeys(s))
		if s.Responding() {
			counters.send(out, s, labelValues)
		}
		gauges.send(out, s, labelValues)
	}
}

// The names of the labels. Their values are escaped wherever they hold other programs'
// text, because the Prometheus client refuses invalid UTF-8 and passes control characters.
var (
	sessionLabels  = []string{"session", "name", "pid"}
	endpointLabels = slices.Concat(sessionLabels, []string{"id", "key"})
	refusalLabels  = slices.Concat(endpointLabels, []string{"holder"})
)

func sessionLabelValues(owner inspect.Owner) []string {
	return []string{owner.Session, render.Escape(owner.Name), strconv.Itoa(owner.PID)}
}

func endpointLabelValues(e *inspect.Endpoint, key string) []string {
	return append(sessionLabelValues(e.Owner), e.ID.String(), render.Escape(key))
}

// families are metrics that have the same labels, each with its descriptor.
type families[T any] struct {
	metrics     []metric[T]
	descriptors []*prometheus.Desc
}

func newFamilies[T any](metrics []metric[T], labels []string) families[T] {
	f := families[T]{metrics: metrics}
	for _, m := range metrics {
		f.descriptors = append(f.descriptors, prometheus.NewDesc("samepage_"+m.name, m.help, labels, nil))
	}
	return f
}

// send sends each metric's value for one session, publisher or subscriber.
func (f families[T]) send(out chan<- prometheus.Metric, item *T, labelValues []string) {
	for i, m := range f.metrics {
		out <- prometheus.MustNewConstMetric(f.descriptors[i], m.kind, m.value(item), labelValues...)
	}
}
