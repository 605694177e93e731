package listing

import (
	"fmt"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// Overview writes tables of a snapshot's sessions, publishers and subscribers, and then
// says who holds up each blocked or starved publisher.
func Overview(page *render.Page, s *inspect.Snapshot) {
	page.AddTable(sessionTable(s.Sessions), "")
	page.AddTable(publisherTable(s.Publishers), "")
	page.AddTable(subscriberTable(s.Subscribers), "")
	stalls := explainStalls(s.Publishers)
	if len(stalls) > 0 {
		page.StartParagraph()
	}
	for _, stall := range stalls {
		page.Linef("%s", stall)
	}
}

func sessionTable(sessions []inspect.Session) *render.Table {
	table := render.NewTable("SESSION", ">PID", "STATE")
	for _, s := range sessions {
		state := string(s.State)
		if s.Problem != "" {
			state += ": " + s.Problem
		}
		table.Add(s.Name, s.PID, state)
	}
	return table
}

func publisherTable(publishers []inspect.Publisher) *render.Table {
	table := render.NewTable("PUBLISHER", ">PID", "KEY", ">LINKS", ">PUBLISHED", ">IN USE", ">BUDGET", "STATE")
	for i := range publishers {
		p := &publishers[i]
		table.Add(p.Name, p.PID, describe.PublisherKey(p),
			describe.IfResponding(&p.Endpoint, len(p.Links)),
			describe.IfResponding(&p.Endpoint, p.Published),
			describe.IfResponding(&p.Endpoint, render.Bytes(p.Pool.InUse)),
			describe.IfResponding(&p.Endpoint, render.Bytes(p.Pool.Budget)),
			describe.PublisherState(p))
	}
	return table
}

func subscriberTable(subscribers []inspect.Subscriber) *render.Table {
	table := render.NewTable("SUBSCRIBER", ">PID", "KEY", "QUEUE", ">WAITING", ">HELD", ">MISSED", "STATE")
	for i := range subscribers {
		s := &subscribers[i]
		table.Add(s.Name, s.PID, describe.SubscriberKeys(s), describe.Queue(s), s.Waiting, s.Held,
			describe.IfResponding(&s.Endpoint, s.Missed),
			describe.SubscriberState(s))
	}
	return table
}

// explainStalls returns a line for each publisher that is blocked, and each that is starved.
func explainStalls(publishers []inspect.Publisher) (lines []string) {
	for i := range publishers {
		p := &publishers[i]
		if p.Blocked() {
			lines = append(lines, fmt.Sprintf("blocked: %s %s", describe.Publisher(p), describe.WhyBlocked(p)))
		}
		if p.Refused.Ongoing {
			lines = append(lines, fmt.Sprintf("starved: %s %s", describe.Publisher(p), describe.Refusals(p)))
		}
	}
	return lines
}
