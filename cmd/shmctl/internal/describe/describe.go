package describe

import (
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// The roles of an endpoint, as top and graph show them.
const (
	RolePublisher  = "pub"
	RoleSubscriber = "sub"
)

// Totals counts a snapshot's sessions, publishers and subscribers.
func Totals(s *inspect.Snapshot) string {
	return fmt.Sprintf("%s, %s, %s",
		render.Count(len(s.Sessions), "session"),
		render.Count(len(s.Publishers), "publisher"),
		render.Count(len(s.Subscribers), "subscriber"))
}

// Publisher names a publisher within a sentence.
func Publisher(p *inspect.Publisher) string {
	return fmt.Sprintf("the publisher of %q in session %v", p.Key, p.Owner)
}

// Subscriber names a subscriber within a sentence.
func Subscriber(s *inspect.Subscriber) string {
	return fmt.Sprintf("the subscriber to %q in session %v", SubscriberKeys(s), s.Owner)
}

// PublisherKey returns a publisher's key, and marks the publisher behind Session.Put.
func PublisherKey(p *inspect.Publisher) string {
	if p.Put {
		return p.Key + " (Session.Put)"
	}
	return p.Key
}

// SubscriberKeys lists a subscriber's first few key expressions, and counts the rest.
func SubscriberKeys(s *inspect.Subscriber) string {
	const listed = 3
	if len(s.Keys) > listed {
		return fmt.Sprintf("%s and %d more", strings.Join(s.Keys[:listed], ", "), len(s.Keys)-listed)
	}
	return strings.Join(s.Keys, ", ")
}

// Queue describes a subscriber's queue, such as "ring(8)" or "fifo(4)/10ms in workers".
func Queue(s *inspect.Subscriber) string {
	queue := s.Queue
	if queue != "rendezvous" {
		queue += fmt.Sprintf("(%d)", s.Capacity)
	}
	if s.BlockAtMost != nil {
		queue += "/" + s.BlockAtMost.String()
	}
	if s.Group != "" {
		queue += " in " + s.Group
	}
	return queue
}

// IfResponding returns a figure that only the endpoint's own session can report, or
// [render.Unknown] if that session did not answer.
func IfResponding(e *inspect.Endpoint, figure any) any {
	if !e.Responding() {
		return render.Unknown
	}
	return figure
}
