package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// How the commands that inspect a domain put its parts into words.

const (
	stateOK = "ok"
	unknown = "-"
)

func publisherKey(p *inspect.Publisher) string {
	if p.Put {
		return p.Key + " (Session.Put)"
	}
	return p.Key
}

func subscriberKeys(s *inspect.Subscriber) string {
	const most = 3
	if len(s.Keys) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(s.Keys[:most], ", "), len(s.Keys)-most)
	}
	return strings.Join(s.Keys, ", ")
}

func queueName(s *inspect.Subscriber) string {
	name := s.Queue
	if name != "rendezvous" {
		name += fmt.Sprintf("(%d)", s.Capacity)
	}
	if s.BlockAtMost != nil {
		name += "/" + s.BlockAtMost.String()
	}
	if s.Group != "" {
		name += " in " + s.Group
	}
	return name
}

// condition is something amiss with an endpoint.
type condition struct {
	name  string
	holds bool
}

// publisherConditions and subscriberConditions give the gravest first.
func publisherConditions(p *inspect.Publisher) []condition {
	return []condition{{string(inspect.NotResponding), !p.Responding()}, {"starved", p.Refused.Ongoing}, {"blocked", p.Blocked()}}
}

func subscriberConditions(s *inspect.Subscriber) []condition {
	return []condition{{string(inspect.NotResponding), !s.Responding()}, {"hoarding", s.Hoarding}, {"slow", s.Slow}}
}

func stateOf(conditions []condition) string {
	var names []string
	for _, c := range conditions {
		if c.holds {
			names = append(names, c.name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), stateOK)
}

// ifKnown hides a count that only the endpoint's own session could have given.
func ifKnown(e *inspect.Endpoint, value any) any {
	if !e.Responding() {
		return unknown
	}
	return value
}

// waitsFor says what holds up a blocked publisher.
func waitsFor(p *inspect.Publisher) string {
	if g := p.VacantGroup(); g != nil {
		return fmt.Sprintf("waits for a member of the group %q, with %s to redeliver", g.Name, counted(g.Orphaned, "sample"))
	}
	for i := range p.Links {
		if l := &p.Links[i]; l.Blocks() {
			return fmt.Sprintf("waits for %s, which has %d unread and holds %d", l.Who, l.Queued, l.Held)
		}
	}
	if l := p.MemoryHolder(); l != nil {
		return fmt.Sprintf("waits for memory: %s holds %s and has %s unread, of %s",
			l.Who, byteSize(l.HeldBytes), byteSize(l.QueuedBytes), byteSize(p.Pool.Budget))
	}
	return fmt.Sprintf("waits for memory: its own loans take %s and its history %s, of %s",
		byteSize(p.Pool.Loaned), byteSize(p.Pool.History), byteSize(p.Pool.Budget))
}

// refusedLoans says how many loans a publisher was refused, and who had its pool.
func refusedLoans(p *inspect.Publisher) string {
	r := &p.Refused
	return fmt.Sprintf("has been refused %s: at the last, %s had %s of %s", counted(int(r.Count), "loan"), r.Holder, byteSize(r.Bytes), byteSize(p.Pool.Budget))
}

// starved reports whether a publisher is being refused loans. It is given nil if there was no earlier look.
func starved(before, p *inspect.Publisher) bool {
	return p.Refused.Ongoing || before != nil && before.Responding() && p.Refused.Count > before.Refused.Count
}

func describePublisher(p *inspect.Publisher) string {
	return fmt.Sprintf("the publisher of %q in session %v", p.Key, p.Owner)
}

func describeSubscriber(s *inspect.Subscriber) string {
	return fmt.Sprintf("the subscriber to %q in session %v", subscriberKeys(s), s.Owner)
}

func byteSize(n int) string {
	value, prefix := scale(float64(n), 1024)
	if prefix == "" {
		return value + " B"
	}
	return value + " " + strings.ToUpper(prefix) + "iB"
}

// scale gives a number in at most four characters, and its prefix.
func scale(x, base float64) (value, prefix string) {
	for _, next := range []string{"k", "M", "G", "T"} {
		if x < 999.5 {
			break
		}
		x, prefix = x/base, next
	}
	if x < 99.95 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", x), ".0"), prefix
	}
	return fmt.Sprintf("%.0f", x), prefix
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func census(s *inspect.Snapshot) string {
	return counted(len(s.Sessions), "session") + ", " + counted(len(s.Publishers), "publisher") + ", " + counted(len(s.Subscribers), "subscriber")
}
