package fanout

import (
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Target is a subscriber that has declared interest in this publisher.
type Target struct {
	domain.Endpoint
	Peer *domain.Peer
	Who  string

	exprs    map[string]*keyexpr.Matcher // those that meet the publisher's key
	link     *Link
	group    *group
	markedIn uint64
}

func (t *Target) matches(key string) bool {
	if t.exprs[key] != nil {
		return true
	}
	for _, matcher := range t.exprs {
		if matcher.Matches(key) {
			return true
		}
	}
	return false
}

// targets finds the lanes that a sample goes to.
type targets struct {
	byID     map[uint64]*Target
	unlinked map[*Target]struct{} // those that should have a link by now

	// For a concrete publisher, the lanes for each priority; nil until needed.
	routes [link.MaxLanes][]*Lane
	plain  Message // for a sample without options; it has no Route until needed

	// For a wildcard publisher.
	exact    map[string][]*Target
	patterns []pattern
	matched  []*Target
	route    []*Lane
}

type pattern struct {
	matcher *keyexpr.Matcher
	target  *Target
}

// Subscribers returns the number of subscribers that match and count.
func (f *Fanout) Subscribers() int {
	if f.config.CountGroup == "" {
		return len(f.byID)
	}
	if g := f.findGroup(f.config.CountGroup); g != nil && !f.released {
		return len(g.members)
	}
	return 0
}

// Apply brings the targets up to date with subscribers' claims that meet the
// publisher's key, and makes the links that are due.
func (f *Fanout) Apply(changes []domain.Change) {
	if f.byID == nil {
		f.byID, f.unlinked, f.exact = map[uint64]*Target{}, map[*Target]struct{}{}, map[string][]*Target{}
	}
	for _, c := range changes {
		switch t := f.byID[c.ID]; {
		case c.Event == domain.Declared:
			f.add(t, c)
		case t == nil:
		case c.Event == domain.Retracted:
			f.remove(t, c.Key)
		case t.link == nil && t.Peer == c.Peer: // a link outlives its subscriber's entry
			f.drop(t)
		}
	}
	// Only now, so that a claim that came and went costs no link.
	for _, c := range changes {
		if t := f.byID[c.ID]; t != nil && len(t.exprs) == 0 {
			f.drop(t)
		}
	}
	if f.Grouped() {
		f.Review() // what a member left unread goes to its successor before anything newer
	}
	_ = f.Link() // the next publish tries again, and reports it
}

func (f *Fanout) add(t *Target, c domain.Change) {
	if t == nil {
		t = &Target{Endpoint: c.Endpoint, Peer: c.Peer, exprs: map[string]*keyexpr.Matcher{}}
		t.Who = fmt.Sprintf("the subscriber to %q in session %s", c.Key, c.Peer.Who)
		if f.byID[t.ID] = t; t.Group != "" {
			f.join(t)
		}
		if !f.config.Lazy {
			f.unlinked[t] = struct{}{}
			f.reroute()
		}
	}
	if t.Peer = c.Peer; t.exprs[c.Key] != nil { // its session has entered the domain again
		return
	}
	matcher := new(keyexpr.Compile(c.Key))
	if t.link != nil && f.config.Wildcard {
		added := func(key string) bool { return matcher.Matches(key) && !t.matches(key) }
		f.replay(t.link, f.historyFor(added), added)
		if f.byID[t.ID] != t { // the replay found it closed
			return
		}
	}
	if t.exprs[c.Key] = matcher; t.group != nil {
		t.group.widen()
	}
	switch {
	case !f.config.Wildcard:
	case keyexpr.IsConcrete(c.Key):
		f.exact[c.Key] = append(f.exact[c.Key], t)
	default:
		f.patterns = append(f.patterns, pattern{matcher, t})
	}
}

func (f *Fanout) remove(t *Target, expr string) {
	matcher := t.exprs[expr]
	if delete(t.exprs, expr); t.group != nil {
		f.shake(t.group)
	}
	if !keyexpr.IsConcrete(expr) {
		f.patterns = slices.DeleteFunc(f.patterns, func(p pattern) bool { return p.matcher == matcher })
	} else if rest := slices.DeleteFunc(f.exact[expr], func(other *Target) bool { return other == t }); len(rest) > 0 {
		f.exact[expr] = rest
	} else {
		delete(f.exact, expr)
	}
}

// drop forgets a target and finishes its link.
func (f *Fanout) drop(t *Target) {
	f.patterns = slices.DeleteFunc(f.patterns, func(p pattern) bool { return p.target == t })
	for expr := range t.exprs {
		if keyexpr.IsConcrete(expr) {
			f.remove(t, expr)
		}
	}
	delete(f.byID, t.ID)
	delete(f.unlinked, t)
	if t.group != nil {
		f.leave(t)
	}
	if t.link != nil {
		f.finish(t.link, link.Unlinked)
	}
}

// reroute leaves the old routes intact, for a caller that is walking one.
func (f *Fanout) reroute() { f.routes, f.plain.Route = [link.MaxLanes][]*Lane{}, nil }

// Unlinked reports whether a link is due that could not be made.
func (f *Fanout) Unlinked() bool { return len(f.unlinked) > 0 }

// Link makes the links that are due, and returns the first failure.
func (f *Fanout) Link() (first error) {
	for t := range f.unlinked {
		if err := f.connect(t); first == nil {
			first = err
		}
	}
	return first
}

// Plain returns the message for a sample without options, if its route is known
// and every lane has credit, and otherwise nil. The cache lines that sending
// needs then cross over together, and while the caller gets ready.
func (f *Fanout) Plain() *Message {
	for _, ln := range f.plain.Route {
		switch {
		case ln.credit == 0:
			return nil
		case ln.out.FIFO != nil:
			ln.out.FIFO.Prefetch()
		default:
			ln.out.Ring.Prefetch()
		}
		if f.unharvested+f.lastWeight >= harvestWeight {
			ln.out.Returns.Prefetch()
		}
	}
	if f.plain.Route == nil {
		return nil
	}
	return &f.plain
}

// Route returns the lanes for a sample, valid until the gate is left. It may
// make links, so the caller must check the news again before it sends: a
// subscriber that is leaving announces that and then accepts its last links.
func (f *Fanout) Route(key string, priority int) ([]*Lane, error) {
	if f.closed {
		return nil, f.ClosedError()
	}
	index := slices.Index(f.priorities, priority)
	if index < 0 {
		if index = len(f.priorities); index == link.MaxLanes {
			return nil, fmt.Errorf("%w: key %q: a publisher can use at most %d distinct priorities",
				errs.ErrLimit, f.config.Key, link.MaxLanes)
		}
		f.priorities = append(f.priorities, priority)
	}
	if len(f.unlinked) > 0 {
		if err := f.Link(); err != nil {
			return nil, err
		}
	}
	if f.config.Wildcard {
		return f.routeByKey(key, priority)
	}
	if f.routes[index] == nil {
		route := make([]*Lane, 0, len(f.links))
		for _, l := range f.links {
			if l.group != nil {
				continue
			}
			if ln := f.laneOf(l, priority); ln != nil {
				route = append(route, ln)
			}
		}
		f.routes[index] = f.withSeats(route, priority)
	}
	if priority == 0 && !alias.Enabled && f.config.CountGroup == "" {
		f.plain.Route = f.routes[index]
	}
	return f.routes[index], nil
}

func (f *Fanout) routeByKey(key string, priority int) ([]*Lane, error) {
	f.pass++
	f.matched = f.matched[:0]
	for _, t := range f.exact[key] {
		t.markedIn = f.pass
		f.matched = append(f.matched, t)
	}
	for _, p := range f.patterns {
		if p.target.markedIn != f.pass && p.matcher.Matches(key) {
			p.target.markedIn = f.pass
			f.matched = append(f.matched, p.target)
		}
	}
	f.route = f.route[:0]
	for _, t := range f.matched {
		if t.link == nil {
			if err := f.connect(t); err != nil {
				return nil, err
			}
		}
		if t.link == nil { // it was gone
			continue
		}
		if t.group != nil {
			t.group.markedIn = f.pass
		} else if ln := f.laneOf(t.link, priority); ln != nil {
			f.route = append(f.route, ln)
		}
	}
	f.route = f.withSeats(f.route, priority)
	return f.route, nil
}
