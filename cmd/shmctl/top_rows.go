package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// topRow is an endpoint between two looks. A figure that does not apply to it, or
// is not known, is nil.
type topRow struct {
	Role string     `json:"role"`
	ID   inspect.ID `json:"id"`
	inspect.Owner
	Key       string   `json:"key"`
	Rate      *float64 `json:"samples_per_second"`
	Bandwidth *float64 `json:"bytes_per_second"`
	Fill      *float64 `json:"queue_fill"`
	Lost      *float64 `json:"missed_per_second"`
	Refused   *float64 `json:"refused_per_second"`
	Holder    string   `json:"holder,omitempty"` // of a starved publisher's pool
	Pool      *float64 `json:"pool_share"`
	State     string   `json:"state"`

	detail string
}

func newTopRows(before, after *inspect.Snapshot) []topRow {
	publishers, subscribers := indexEndpoints(before)
	rows := make([]topRow, 0, len(after.Publishers)+len(after.Subscribers))
	for i := range after.Publishers {
		rows = append(rows, publisherRow(publishers[after.Publishers[i].ID], &after.Publishers[i]))
	}
	for _, s := range after.Subscribers {
		rows = append(rows, subscriberRow(subscribers[s.ID], s))
	}
	return rows
}

func publisherRow(before, p *inspect.Publisher) topRow {
	r := topRow{Role: "pub", ID: p.ID, Owner: p.Owner, Key: publisherKey(p), State: stateOf(publisherConditions(p))}
	if !p.Responding() {
		return r
	}
	if before != nil {
		r.Rate = perSecond(&before.Endpoint, &p.Endpoint, before.Published, p.Published)
		r.Bandwidth = perSecond(&before.Endpoint, &p.Endpoint, before.PublishedBytes, p.PublishedBytes)
		r.Refused = perSecond(&before.Endpoint, &p.Endpoint, before.Refused.Count, p.Refused.Count)
	}
	r.Pool = new(float64(p.Pool.InUse) / float64(max(p.Pool.Budget, 1)))
	switch {
	case starved(before, p):
		marked := *p
		marked.Refused.Ongoing = true
		r.State, r.Holder, r.detail = stateOf(publisherConditions(&marked)), p.Refused.Holder, refusedLoans(p)
	case p.Blocked():
		r.detail = waitsFor(p)
	default:
		r.detail = fmt.Sprintf("%s; %s of %s in use, %s resident", counted(len(p.Links), "link"),
			byteSize(p.Pool.InUse), byteSize(p.Pool.Budget), byteSize(p.Pool.Resident))
	}
	return r
}

func subscriberRow(before *inspect.Subscriber, s inspect.Subscriber) topRow {
	r := topRow{
		Role: "sub", ID: s.ID, Owner: s.Owner, Key: subscriberKeys(&s),
		Fill: new(min(float64(s.Fullest)/float64(s.Capacity), 1)), Pool: new(s.PoolShare),
		detail: fmt.Sprintf("%s; %d waiting (%s), %d held (%s), %v missed", queueName(&s),
			s.Waiting, byteSize(s.QueuedBytes), s.Held, byteSize(s.HeldBytes), ifKnown(&s.Endpoint, s.Missed)),
	}
	if before != nil {
		r.Rate = perSecond(&before.Endpoint, &s.Endpoint, before.Received, s.Received)
		r.Lost = perSecond(&before.Endpoint, &s.Endpoint, before.Missed, s.Missed)
	}
	s.Slow = s.Slow || r.Lost != nil && *r.Lost > 0
	r.State = stateOf(subscriberConditions(&s))
	return r
}

// losses is a subscriber's missed samples, or a publisher's refused loans.
func (r *topRow) losses() *float64 { return cmp.Or(r.Lost, r.Refused) }

func perSecond(before, after *inspect.Endpoint, from, to uint64) *float64 {
	if !before.Responding() || !after.Reported.After(before.Reported) {
		return nil
	}
	return new(float64(to-min(from, to)) / after.Reported.Sub(before.Reported).Seconds())
}

// topOrders are the ways to sort. The first is the default.
var topOrders = []struct {
	name    string
	compare func(a, b *topRow) int
}{
	{"state", func(a, b *topRow) int { return cmp.Compare(oneIf(a.State == stateOK), oneIf(b.State == stateOK)) }},
	{"key", func(a, b *topRow) int { return strings.Compare(a.Key, b.Key) }},
	{"name", func(a, b *topRow) int { return strings.Compare(a.Name, b.Name) }},
	{"rate", func(a, b *topRow) int { return largestFirst(a.Rate, b.Rate) }},
	{"bandwidth", func(a, b *topRow) int { return largestFirst(a.Bandwidth, b.Bandwidth) }},
	{"fill", func(a, b *topRow) int { return largestFirst(a.Fill, b.Fill) }},
	{"lost", func(a, b *topRow) int { return largestFirst(a.losses(), b.losses()) }},
	{"pool", func(a, b *topRow) int { return largestFirst(a.Pool, b.Pool) }},
}

func largestFirst(a, b *float64) int {
	none := -1.0
	return cmp.Compare(*cmp.Or(b, &none), *cmp.Or(a, &none))
}

// The columns of newTopTable that can give up width.
const topNameColumn, topKeyColumn = 1, 3

func newTopTable(rows []*topRow, state func(*topRow) string) *table {
	t := newTable("", "NAME", ">PID", "KEY", ">MSG/S", ">B/S", ">FILL", ">LOST/S", ">POOL", "STATE")
	for _, r := range rows {
		mark := " "
		if r.State != stateOK {
			mark = "!"
		}
		t.add(mark+r.Role, r.Name, r.PID, r.Key, rateCell(r.Rate), rateCell(r.Bandwidth), percentCell(r.Fill), rateCell(r.losses()), percentCell(r.Pool), state(r))
	}
	return t
}

func rateCell(rate *float64) string {
	if rate == nil {
		return unknown
	}
	value, prefix := scale(*rate, 1000)
	return value + prefix
}

func percentCell(share *float64) string {
	if share == nil {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", 100**share)
}
