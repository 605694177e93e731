package graph

import (
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// A Graph shows who publishes to whom.
type Graph struct {
	Sessions []Session `json:"sessions"`
	Edges    []Edge    `json:"edges"`
}

// A Session is a box around the nodes of one session.
type Session struct {
	inspect.Session
	Nodes []Node `json:"nodes"`
}

// A Node is a publisher or a subscriber.
type Node struct {
	ID    inspect.ID `json:"id"`
	Role  string     `json:"role"`
	Key   string     `json:"key"`
	Queue string     `json:"queue,omitempty"` // a subscriber's
	State string     `json:"state"`
}

// An Edge leads from a publisher to a subscriber that it matches.
type Edge struct {
	From inspect.ID `json:"from"`
	To   inspect.ID `json:"to"`
}

// New returns the graph of a snapshot. It leaves out sessions that have no endpoints.
func New(s *inspect.Snapshot) *Graph {
	g := &Graph{Sessions: []Session{}, Edges: []Edge{}} // so that JSON has [] and not null
	nodesBySession := map[string][]Node{}
	for i := range s.Publishers {
		publisher := &s.Publishers[i]
		nodesBySession[publisher.Session] = append(nodesBySession[publisher.Session], Node{
			ID:    publisher.ID,
			Role:  describe.RolePublisher,
			Key:   describe.PublisherKey(publisher),
			State: describe.PublisherState(publisher),
		})
	}
	for i := range s.Subscribers {
		subscriber := &s.Subscribers[i]
		nodesBySession[subscriber.Session] = append(nodesBySession[subscriber.Session], Node{
			ID:    subscriber.ID,
			Role:  describe.RoleSubscriber,
			Key:   describe.SubscriberKeys(subscriber),
			Queue: describe.Queue(subscriber),
			State: describe.SubscriberState(subscriber),
		})
	}
	for _, session := range s.Sessions {
		if nodes := nodesBySession[session.Session]; nodes != nil {
			g.Sessions = append(g.Sessions, Session{Session: session, Nodes: nodes})
		}
	}
	for publisher, subscriber := range s.Pairs() {
		g.Edges = append(g.Edges, Edge{From: publisher.ID, To: subscriber.ID})
	}
	return g
}

func (s Session) label() string { return fmt.Sprintf("%s (pid %d)", s.Name, s.PID) }

// label returns a node's lines of text, each passed through quote, with lineBreak between them.
func (n Node) label(quote func(string) string, lineBreak string) string {
	lines := []string{quote(n.Role + " " + n.Key)}
	if n.Queue != "" {
		lines = append(lines, quote(n.Queue))
	}
	if n.State != describe.StateOK {
		lines = append(lines, quote(n.State))
	}
	return strings.Join(lines, lineBreak)
}
