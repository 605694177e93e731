package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// checkDomain looks for faults in part, which is some of the later of two looks.
func (d *diagnosis) checkDomain(before, after, part *inspect.Snapshot) {
	found := len(d.Findings)
	for _, session := range part.Sessions {
		d.checkSession(session)
	}
	matched := d.checkTypes(after, part)
	publishers, subscribers := indexEndpoints(before)
	for i := range part.Subscribers {
		s := &part.Subscribers[i]
		if !matched[s.ID] && !isPlumbing(s) {
			d.add(note, "unmatched", "start its publisher, or compare its key and Origin with those that 'shmctl ls' lists",
				"no publisher matches %s", describeSubscriber(s))
		}
		d.checkSubscriber(subscribers[s.ID], s)
	}
	for i := range part.Publishers {
		p := &part.Publishers[i]
		d.checkPublisher(publishers[p.ID], p)
	}
	d.checkUnlinked(part.Publishers)
	if len(d.Findings) == found {
		d.pass("domain", "%s", census(part))
	}
}

// isPlumbing reports whether samepage declared a subscriber for its own use, as it
// does for calls and clock health. Those often have no publisher.
func isPlumbing(s *inspect.Subscriber) bool {
	return strings.HasPrefix(s.Keys[0], "@rpc/") || strings.HasSuffix(s.Keys[0], "/@health")
}

func (d *diagnosis) checkSession(s inspect.Session) {
	switch s.State {
	case inspect.NotResponding:
		d.add(problem, "not responding", "if it is stopped or in a debugger, continue or kill it; if it is only busy, raise --timeout",
			"session %v is alive and does not answer", s.Owner)
	case inspect.Incompatible:
		d.add(problem, "version mismatch", "build every program with one release of samepage, or give each release a domain of its own",
			"%s", s.Problem)
	case inspect.Unreadable:
		d.add(problem, "unreadable", "give the domain a group that all its users are in, and restart that session",
			"session %s: %s", s.Session, s.Problem)
	}
}

// checkTypes returns those of part's subscribers that have a publisher anywhere.
func (d *diagnosis) checkTypes(whole, part *inspect.Snapshot) (matched map[inspect.ID]bool) {
	matched = map[inspect.ID]bool{}
	for p, s := range (&inspect.Snapshot{Publishers: whole.Publishers, Subscribers: part.Subscribers}).Pairs() {
		switch matched[s.ID] = true; {
		case !p.Responding() || s.Accepts(p.Encoding):
		case p.Encoding == "": // each of its samples may still have the right one
			d.add(note, "type mismatch", "declare the publisher with that type, unless it gives each sample WithEncoding",
				"%s expects %q, and %s declares no encoding", describeSubscriber(s), s.ExpectedEncoding, describePublisher(p))
		default:
			d.add(problem, "type mismatch", "declare both sides with the same type, or use separate keys",
				"%s expects %q, and %s sends %q", describeSubscriber(s), s.ExpectedEncoding, describePublisher(p), p.Encoding)
		}
	}
	return matched
}

// checkSubscriber is given nil for one that was not there at the first look.
func (d *diagnosis) checkSubscriber(before, s *inspect.Subscriber) {
	switch {
	case before == nil:
	case before.Hoarding && s.Hoarding:
		d.add(problemIf(s.Received == before.Received), "hoarding", "have it release each sample when it is done with it, and copy what it keeps",
			"%s holds %s (%s), of a MaxHeld of %d", describeSubscriber(s), counted(s.Held, "sample"), byteSize(s.HeldBytes), s.MaxHeld)
	case before.Responding() && s.Missed > before.Missed:
		d.add(note, "slow", "have it receive sooner, or give it a larger queue", "%s is missing samples: %d so far", describeSubscriber(s), s.Missed)
	}
}

func (d *diagnosis) checkPublisher(before, p *inspect.Publisher) {
	if before != nil && before.Blocked() && p.Blocked() {
		remedy := "have that subscriber receive and release sooner, or give it a Ring or BlockAtMost"
		switch {
		case p.VacantGroup() != nil:
			remedy = "start a member of that group, or drop RequireGroup"
		case slices.ContainsFunc(p.Links, func(l inspect.Link) bool { return l.Group != "" && l.Blocks() }):
			remedy = "start more members of that group, or see why they are slow"
		case p.AwaitingRoom > 0:
		case p.MemoryHolder() != nil:
			remedy = "have that subscriber receive and release sooner, or enlarge the pool"
		default:
			remedy = "publish or discard the loans, lower History, or enlarge the pool"
		}
		// Waiting for a group to start is no worse than waiting for any other peer.
		stalled := p.Published == before.Published && p.VacantGroup() == nil
		d.add(problemIf(stalled), "blocked", remedy, "%s %s", describePublisher(p), waitsFor(p))
	}
	if p.Refused.Count > 0 {
		d.add(problemIf(starved(before, p)), "refused loans", p.Refused.Remedy, "%s %s", describePublisher(p), refusedLoans(p))
	}
	if p.Dropped > 0 {
		d.add(problemIf(before != nil && before.Responding() && p.Dropped > before.Dropped), "dropped jobs", "see its log or its OnDrop for the cause",
			"the groups of %s have lost %s", describePublisher(p), counted(int(p.Dropped), "job"))
	}
	for _, l := range p.Links {
		holds := fmt.Sprintf("%s pins %s of %s", l.Who, byteSize(l.Bytes()), describePublisher(p))
		if l.State == inspect.CutOff {
			d.add(problem, "cut off", "restart that process, and look in it for a stray write", "having corrupted its link, %s", holds)
		} else if l.State != inspect.Open && l.Hoards(p.Pool.Budget) {
			d.add(problem, "hoarding", "have it release its samples; closing does not", "though %s, %s", l.State, holds)
		}
	}
}

// checkUnlinked names each Ring that lacks links once, since it may lack thousands.
func (d *diagnosis) checkUnlinked(publishers []inspect.Publisher) {
	var rings []inspect.UnlinkedRing
	lacking := map[inspect.ID]int{}
	for i := range publishers {
		for _, ring := range publishers[i].Unlinked {
			if lacking[ring.Subscriber]++; lacking[ring.Subscriber] == 1 {
				rings = append(rings, ring)
			}
		}
	}
	for _, ring := range rings {
		d.add(problem, "unlinked", "if it is stopped, continue or kill it; otherwise give it a narrower key, or raise that limit",
			"%s has no link from %s, and misses all that they send: %s", ring.Who, counted(lacking[ring.Subscriber], "publisher"), ring.Cause)
	}
}

// problemIf tells what is stuck or losing samples now from what is only busy, or over.
func problemIf(grave bool) level {
	if grave {
		return problem
	}
	return note
}
