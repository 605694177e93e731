package describe

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// StateOK is the state of an endpoint that has nothing wrong with it.
const StateOK = "ok"

// PublisherState lists what is wrong with a publisher, the worst first, or returns [StateOK].
func PublisherState(p *inspect.Publisher) string {
	return state(
		condition{string(inspect.NotResponding), !p.Responding()},
		condition{"starved", p.Refused.Ongoing},
		condition{"blocked", p.Blocked()},
	)
}

// SubscriberState lists what is wrong with a subscriber, the worst first, or returns [StateOK].
func SubscriberState(s *inspect.Subscriber) string {
	return state(
		condition{string(inspect.NotResponding), !s.Responding()},
		condition{"hoarding", s.Hoarding},
		condition{"slow", s.Slow},
	)
}

// A condition is something that may be wrong with an endpoint.
type condition struct {
	name    string
	applies bool
}

func state(conditions ...condition) string {
	var names []string
	for _, c := range conditions {
		if c.applies {
			names = append(names, c.name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), StateOK)
}

// WhyBlocked says what a blocked publisher waits for, in a phrase that follows its name.
func WhyBlocked(p *inspect.Publisher) string {
	if group := p.VacantGroup(); group != nil {
		return fmt.Sprintf("waits for a member of the group %q, with %s to redeliver",
			group.Name, render.Count(group.Orphaned, "sample"))
	}
	for _, link := range p.Links {
		if link.Blocks() {
			return fmt.Sprintf("waits for %s, which has %d unread and holds %d", link.Who, link.Queued, link.Held)
		}
	}
	if link := p.MemoryHolder(); link != nil {
		return fmt.Sprintf("waits for memory: %s holds %s and has %s unread, of %s",
			link.Who, render.Bytes(link.HeldBytes), render.Bytes(link.QueuedBytes), render.Bytes(p.Pool.Budget))
	}
	return fmt.Sprintf("waits for memory: its own loans take %s and its history %s, of %s",
		render.Bytes(p.Pool.Loaned), render.Bytes(p.Pool.History), render.Bytes(p.Pool.Budget))
}

// Refusals says how many loans a publisher was refused and who had its pool, in a
// phrase that follows its name.
func Refusals(p *inspect.Publisher) string {
	return fmt.Sprintf("has been refused %s: at the last, %s had %s of %s",
		render.Count(p.Refused.Count, "loan"), p.Refused.Holder, render.Bytes(p.Refused.Bytes), render.Bytes(p.Pool.Budget))
}
