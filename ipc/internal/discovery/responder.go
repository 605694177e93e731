package discovery

import (
	"maps"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/report"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// maxInspectors bounds the descriptors that one round of answers takes.
const maxInspectors = 32

// responder sends a session's counts to the inspectors that connect to it.
type responder struct {
	node    *Node
	running bool
}

// start has a goroutine answer, unless one is at it. The caller may be a publish or a receive
// that is catching up, and must not be held up.
func (r *responder) start() {
	if !r.running {
		r.running = true
		r.node.Go(r.run)
	}
}

// run sends one report to all the inspectors that wait, until none does. It takes the lock.
func (r *responder) run() {
	n := r.node
	for {
		n.mu.Lock()
		inspectors := r.accept()
		if len(inspectors) == 0 {
			r.running = false
			n.mu.Unlock()
			return
		}
		publications := slices.Collect(maps.Values(n.publications.byID))
		subscriptions := slices.Collect(maps.Values(n.subscriptions))
		n.mu.Unlock()

		_ = newReport(publications, subscriptions).Send(inspectors) // in a shortage they find the session not responding
		for _, conn := range inspectors {
			conn.Close()
		}
	}
}

func (r *responder) accept() (inspectors []*socket.Conn) {
	for !r.node.closed && len(inspectors) < maxInspectors {
		conn, err := r.node.registration.current().Inspectors.Accept()
		if err != nil {
			break
		}
		inspectors = append(inspectors, conn)
	}
	return inspectors
}

// newReport collects the counts, taking one gate at a time. It needs no lock.
func newReport(publications []*Publication, subscriptions []*Subscription) *report.Report {
	r := &report.Report{
		Publishers:  make(map[inspect.ID]inspect.PublisherCounts, len(publications)),
		Subscribers: make(map[inspect.ID]inspect.SubscriberCounts, len(subscriptions)),
	}
	for _, p := range publications {
		if counts, open := p.config.Counts(); open {
			r.Publishers[inspect.ID(p.Declaration.ID)] = counts
		}
	}
	for _, s := range subscriptions {
		r.Subscribers[inspect.ID(s.endpoint.ID)] = s.counts()
	}
	return r
}
