package top

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/observe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// A Row is an endpoint between two snapshots. A figure is nil if it does not apply to
// the endpoint, or is not known.
type Row struct {
	Role string     `json:"role"`
	ID   inspect.ID `json:"id"`
	inspect.Owner
	Key       string   `json:"key"`
	Rate      *float64 `json:"samples_per_second"`
	Bandwidth *float64 `json:"bytes_per_second"`
	Fill      *float64 `json:"queue_fill"` // from 0 to 1
	Missed    *float64 `json:"missed_per_second"`
	Refused   *float64 `json:"refused_per_second"`
	Holder    string   `json:"holder,omitempty"` // who has a starved publisher's pool
	PoolShare *float64 `json:"pool_share"`       // from 0 to 1
	State     string   `json:"state"`

	detail string // shown below the table while the row is selected
}

// newRows returns a row for each endpoint of the later snapshot.
func newRows(before, after *inspect.Snapshot) []*Row {
	earlier := observe.NewIndex(before)
	var rows []*Row
	for _, p := range after.Publishers {
		rows = append(rows, publisherRow(earlier.Publishers[p.ID], p))
	}
	for _, s := range after.Subscribers {
		rows = append(rows, subscriberRow(earlier.Subscribers[s.ID], s))
	}
	return rows
}

// publisherRow returns the row of p. before is nil if p was not in the earlier snapshot.
func publisherRow(before *inspect.Publisher, p inspect.Publisher) *Row {
	row := &Row{
		Role:  describe.RolePublisher,
		ID:    p.ID,
		Owner: p.Owner,
		Key:   describe.PublisherKey(&p),
		State: describe.PublisherState(&p),
	}
	if !p.Responding() {
		return row
	}
	if before != nil {
		row.Rate = perSecond(&before.Endpoint, &p.Endpoint, before.Published, p.Published)
		row.Bandwidth = perSecond(&before.Endpoint, &p.Endpoint, before.PublishedBytes, p.PublishedBytes)
		row.Refused = perSecond(&before.Endpoint, &p.Endpoint, before.Refused.Count, p.Refused.Count)
	}
	row.PoolShare = new(float64(p.Pool.InUse) / float64(max(p.Pool.Budget, 1)))
	switch {
	case observe.Starved(before, &p):
		p.Refused.Ongoing = true // a refusal anywhere in the interval counts
		row.State = describe.PublisherState(&p)
		row.Holder = p.Refused.Holder
		row.detail = describe.Refusals(&p)
	case p.Blocked():
		row.detail = describe.WhyBlocked(&p)
	default:
		row.detail = fmt.Sprintf("%s; %s of %s in use, %s resident", render.Count(len(p.Links), "link"),
			render.Bytes(p.Pool.InUse), render.Bytes(p.Pool.Budget), render.Bytes(p.Pool.Resident))
	}
	return row
}

// subscriberRow returns the row of s. before is nil if s was not in the earlier snapshot.
func subscriberRow(before *inspect.Subscriber, s inspect.Subscriber) *Row {
	row := &Row{
		Role:      describe.RoleSubscriber,
		ID:        s.ID,
		Owner:     s.Owner,
		Key:       describe.SubscriberKeys(&s),
		Fill:      new(min(float64(s.Fullest)/float64(s.Capacity), 1)),
		PoolShare: new(s.PoolShare),
	}
	if before != nil {
		row.Rate = perSecond(&before.Endpoint, &s.Endpoint, before.Received, s.Received)
		row.Missed = perSecond(&before.Endpoint, &s.Endpoint, before.Missed, s.Missed)
	}
	if row.Missed != nil && *row.Missed > 0 {
		s.Slow = true // a loss anywhere in the interval counts
	}
	row.State = describe.SubscriberState(&s)
	row.detail = fmt.Sprintf("%s; %d waiting (%s), %d held (%s), %v missed", describe.Queue(&s),
		s.Waiting, render.Bytes(s.QueuedBytes), s.Held, render.Bytes(s.HeldBytes), describe.IfResponding(&s.Endpoint, s.Missed))
	return row
}

// perSecond returns how fast a counter grew between two reports of an endpoint, or nil
// if either report is missing.
func perSecond(before, after *inspect.Endpoint, from, to uint64) *float64 {
	if !before.Responding() || !after.Reported.After(before.Reported) {
		return nil
	}
	growth := to - min(from, to)
	return new(float64(growth) / after.Reported.Sub(before.Reported).Seconds())
}

// losses returns the rate of a subscriber's missed samples, or of a publisher's refused loans.
func (r *Row) losses() *float64 { return cmp.Or(r.Missed, r.Refused) }

func (r *Row) healthy() bool { return r.State == describe.StateOK }

// title names the endpoint and its state in full. It is also what the filter searches.
func (r *Row) title() string {
	return fmt.Sprintf("%s: %s %s in %s (pid %d)", r.State, r.Role, r.Key, r.Name, r.PID)
}

func (r *Row) fullState() string { return r.State }

// briefState returns the worst part of the state, in at most eight characters.
func (r *Row) briefState() string {
	worst, _, _ := strings.Cut(r.State, ",")
	if worst == string(inspect.NotResponding) {
		return "no reply"
	}
	return worst
}
