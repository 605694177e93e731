package listing

import (
	"fmt"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// Details writes the pool, groups, links and lanes of each publisher in a snapshot, and
// then a table of the subscribers.
func Details(page *render.Page, s *inspect.Snapshot) {
	for i := range s.Publishers {
		writePublisher(page, &s.Publishers[i])
	}
	page.AddTable(subscriberTable(s.Subscribers), "")
}

func writePublisher(page *render.Page, p *inspect.Publisher) {
	page.StartParagraph()
	page.Linef("%s", describe.PublisherKey(p))
	page.Linef("  publisher  %v, source %v", p.Owner, p.ID)
	if p.Blocked() {
		page.Linef("  state      blocked: it %s", describe.WhyBlocked(p))
	} else {
		page.Linef("  state      %s", describe.PublisherState(p))
	}
	if !p.Responding() {
		return // the rest is known only from the session's report
	}
	if p.Encoding != "" {
		page.Linef("  encoding   %s", p.Encoding)
	}
	page.Linef("  published  %s, %s", render.Count(p.Published, "sample"), render.Bytes(int(p.PublishedBytes)))
	writePool(page, &p.Pool)
	for _, group := range p.Groups {
		writeGroup(page, group, group.Name == p.RequireGroup)
	}
	page.AddTable(sizeClassTable(p.Pool.Classes), "  ")
	for _, link := range p.Links {
		writeLink(page, link)
	}
}

func writePool(page *render.Page, pool *inspect.Pool) {
	kind := "budget"
	if pool.Fixed {
		kind = "in fixed slots"
	}
	page.Linef("  pool       %s %s, %s resident, %s in use",
		render.Bytes(pool.Budget), kind, render.Bytes(pool.Resident), render.Bytes(pool.InUse))
	page.Linef("  its own    %s in %s, %s in history",
		render.Bytes(pool.Loaned), render.Count(pool.Loans, "loan"), render.Bytes(pool.History))
}

func writeGroup(page *render.Page, group inspect.Group, required bool) {
	name := group.Name
	if required {
		name += " (required)"
	}
	page.Linef("  group      %s: %s, %d to redeliver, %d redelivered, %d dropped",
		name, render.Count(group.Members, "member"), group.Orphaned, group.Redelivered, group.Dropped)
}

func sizeClassTable(classes []inspect.SizeClass) *render.Table {
	table := render.NewTable(">SIZE CLASS", ">SLABS", ">BUFFERS", ">IN USE")
	for _, class := range classes {
		table.Add(fmt.Sprintf("%d B", class.Size), class.Slabs, class.Buffers, class.InUse)
	}
	return table
}

// writeLink writes a link and its lanes. If there are many lanes, it only counts the empty ones.
func writeLink(page *render.Page, link inspect.Link) {
	const manyLanes = 8
	page.StartParagraph()
	page.Linef("  link to %s", link.Who)
	page.Linef("    %s; %d queued (%s), %d held (%s)",
		link.State, link.Queued, render.Bytes(link.QueuedBytes), link.Held, render.Bytes(link.HeldBytes))
	omitted := 0
	for _, lane := range link.Lanes {
		if len(link.Lanes) > manyLanes && lane.Unread() == 0 && lane.Blocked == 0 {
			omitted++
			continue
		}
		page.Linef("    lane of priority %d: %s, capacity %d, head %d, tail %d, %s",
			lane.Priority, lane.Kind, lane.Capacity, lane.Head, lane.Tail, laneState(lane))
	}
	if omitted > 0 {
		page.Linef("    %s", render.Count(omitted, "empty lane"))
	}
}

func laneState(lane inspect.Lane) string {
	switch {
	case lane.Blocked > 0:
		return "blocking " + render.Count(lane.Blocked, "call")
	case lane.Unread() == 0:
		return "empty"
	case lane.Unread() >= lane.Capacity:
		return "full"
	}
	return fmt.Sprintf("%d unread", lane.Unread())
}
