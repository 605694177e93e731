package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/observe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// checkDomain checks the sessions and endpoints in selected. before and after are two
// snapshots of the whole domain, and selected is a part of after.
func (d *Diagnosis) checkDomain(before, after, selected *inspect.Snapshot) {
	findingsBefore := len(d.Findings)
	for _, session := range selected.Sessions {
		d.checkSession(session)
	}

	hasPublisher := map[inspect.ID]bool{}
	candidates := &inspect.Snapshot{Publishers: after.Publishers, Subscribers: selected.Subscribers}
	for p, s := range candidates.Pairs() {
		hasPublisher[s.ID] = true
		d.checkEncoding(p, s)
	}

	earlier := observe.NewIndex(before)
	for i := range selected.Subscribers {
		s := &selected.Subscribers[i]
		if !hasPublisher[s.ID] {
			d.checkUnmatched(s)
		}
		d.checkProgress(earlier.Subscribers[s.ID], s)
	}
	for i := range selected.Publishers {
		p := &selected.Publishers[i]
		d.checkBlocked(earlier.Publishers[p.ID], p)
		d.checkLosses(earlier.Publishers[p.ID], p)
		d.checkFormerLinks(p)
	}
	d.checkUnlinkedRings(selected.Publishers)

	if len(d.Findings) == findingsBefore {
		d.addOK("domain", describe.Totals(selected))
	}
}

func (d *Diagnosis) checkSession(s inspect.Session) {
	switch s.State {
	case inspect.NotResponding:
		d.add(Finding{
			Level:   Problem,
			Check:   "not responding",
			Message: fmt.Sprintf("session %v is alive and does not answer", s.Owner),
			Remedy:  "if it is stopped or in a debugger, continue or kill it; if it is only busy, raise --timeout",
		})
	case inspect.Incompatible:
		d.add(Finding{
			Level:   Problem,
			Check:   "version mismatch",
			Message: s.Problem,
			Remedy:  "build every program with one release of samepage, or give each release a domain of its own",
		})
	case inspect.Unreadable:
		d.add(Finding{
			Level:   Problem,
			Check:   "unreadable",
			Message: fmt.Sprintf("session %s: %s", s.Session, s.Problem),
			Remedy:  "give the domain a group that all its users are in, and restart that session",
		})
	}
}

// checkEncoding checks that a subscriber accepts the encoding of a publisher that it matches.
func (d *Diagnosis) checkEncoding(p *inspect.Publisher, s *inspect.Subscriber) {
	if !p.Responding() || s.Accepts(p.Encoding) {
		return
	}
	expectation := fmt.Sprintf("%s expects %q", describe.Subscriber(s), s.ExpectedEncoding)
	if p.Encoding == "" { // each of its samples may still have the right one
		d.add(Finding{
			Level:   Note,
			Check:   "type mismatch",
			Message: fmt.Sprintf("%s, and %s declares no encoding", expectation, describe.Publisher(p)),
			Remedy:  "declare the publisher with that type, unless it gives each sample WithEncoding",
		})
		return
	}
	d.add(Finding{
		Level:   Problem,
		Check:   "type mismatch",
		Message: fmt.Sprintf("%s, and %s sends %q", expectation, describe.Publisher(p), p.Encoding),
		Remedy:  "declare both sides with the same type, or use separate keys",
	})
}

// checkUnmatched notes a subscriber that has no publisher. It leaves out those that
// samepage declares for calls and for clock health, which often have none.
func (d *Diagnosis) checkUnmatched(s *inspect.Subscriber) {
	if key := s.Keys[0]; strings.HasPrefix(key, "@rpc/") || strings.HasSuffix(key, "/@health") {
		return
	}
	d.add(Finding{
		Level:   Note,
		Check:   "unmatched",
		Message: "no publisher matches " + describe.Subscriber(s),
		Remedy:  "start its publisher, or compare its key and Origin with those that 'shmctl ls' lists",
	})
}

// checkProgress finds a subscriber that hoards in both snapshots, or misses samples
// between them. before is nil if it was not in the first.
func (d *Diagnosis) checkProgress(before, s *inspect.Subscriber) {
	if before == nil {
		return
	}
	switch {
	case before.Hoarding && s.Hoarding:
		d.add(Finding{
			Level: problemIf(s.Received == before.Received),
			Check: "hoarding",
			Message: fmt.Sprintf("%s holds %s (%s), of a MaxHeld of %d",
				describe.Subscriber(s), render.Count(s.Held, "sample"), render.Bytes(s.HeldBytes), s.MaxHeld),
			Remedy: "have it release each sample when it is done with it, and copy what it keeps",
		})
	case before.Responding() && s.Missed > before.Missed:
		d.add(Finding{
			Level:   Note,
			Check:   "slow",
			Message: fmt.Sprintf("%s is missing samples: %d so far", describe.Subscriber(s), s.Missed),
			Remedy:  "have it receive sooner, or give it a larger queue",
		})
	}
}

// checkBlocked finds a publisher that is blocked in both snapshots. before is nil if it
// was not in the first.
func (d *Diagnosis) checkBlocked(before, p *inspect.Publisher) {
	if before == nil || !before.Blocked() || !p.Blocked() {
		return
	}
	// Waiting for a group to start is no worse than waiting for any other peer to start.
	stalled := p.Published == before.Published && p.VacantGroup() == nil
	d.add(Finding{
		Level:   problemIf(stalled),
		Check:   "blocked",
		Message: describe.Publisher(p) + " " + describe.WhyBlocked(p),
		Remedy:  remedyForBlocked(p),
	})
}

func remedyForBlocked(p *inspect.Publisher) string {
	isBlockingMember := func(link inspect.Link) bool { return link.Group != "" && link.Blocks() }
	switch {
	case p.VacantGroup() != nil:
		return "start a member of that group, or drop RequireGroup"
	case slices.ContainsFunc(p.Links, isBlockingMember):
		return "start more members of that group, or see why they are slow"
	case p.AwaitingRoom > 0:
		return "have that subscriber receive and release sooner, or give it a Ring or BlockAtMost"
	case p.MemoryHolder() != nil:
		return "have that subscriber receive and release sooner, or enlarge the pool"
	}
	return "publish or discard the loans, lower History, or enlarge the pool"
}

// checkLosses finds a publisher's refused loans and dropped jobs. They are a problem only
// while they go on. before is nil if the publisher was not in the first snapshot.
func (d *Diagnosis) checkLosses(before, p *inspect.Publisher) {
	if p.Refused.Count > 0 {
		d.add(Finding{
			Level:   problemIf(observe.Starved(before, p)),
			Check:   "refused loans",
			Message: describe.Publisher(p) + " " + describe.Refusals(p),
			Remedy:  p.Refused.Remedy,
		})
	}
	if p.Dropped > 0 {
		stillDropping := before != nil && before.Responding() && p.Dropped > before.Dropped
		d.add(Finding{
			Level:   problemIf(stillDropping),
			Check:   "dropped jobs",
			Message: fmt.Sprintf("the groups of %s have lost %s", describe.Publisher(p), render.Count(p.Dropped, "job")),
			Remedy:  "see its log or its OnDrop for the cause",
		})
	}
}

// checkFormerLinks finds links that have been cut off, and others that are not open and
// still pin much of the pool.
func (d *Diagnosis) checkFormerLinks(p *inspect.Publisher) {
	for _, link := range p.Links {
		pinning := fmt.Sprintf("%s pins %s of %s", link.Who, render.Bytes(link.Bytes()), describe.Publisher(p))
		switch {
		case link.State == inspect.CutOff:
			d.add(Finding{
				Level:   Problem,
				Check:   "cut off",
				Message: "having corrupted its link, " + pinning,
				Remedy:  "restart that process, and look in it for a stray write",
			})
		case link.State != inspect.Open && link.Hoards(p.Pool.Budget):
			d.add(Finding{
				Level:   Problem,
				Check:   "hoarding",
				Message: fmt.Sprintf("though %s, %s", link.State, pinning),
				Remedy:  "have it release its samples; closing does not",
			})
		}
	}
}

// checkUnlinkedRings finds Ring subscribers that publishers could not link to. It names
// each once, because one may lack links from thousands of publishers.
func (d *Diagnosis) checkUnlinkedRings(publishers []inspect.Publisher) {
	var rings []inspect.UnlinkedRing
	missingLinks := map[inspect.ID]int{}
	for i := range publishers {
		for _, ring := range publishers[i].Unlinked {
			if missingLinks[ring.Subscriber] == 0 {
				rings = append(rings, ring)
			}
			missingLinks[ring.Subscriber]++
		}
	}
	for _, ring := range rings {
		d.add(Finding{
			Level: Problem,
			Check: "unlinked",
			Message: fmt.Sprintf("%s has no link from %s, and misses all that they send: %s",
				ring.Who, render.Count(missingLinks[ring.Subscriber], "publisher"), ring.Cause),
			Remedy: "if it is stopped, continue or kill it; otherwise give it a narrower key, or raise that limit",
		})
	}
}
