package fanout

import (
	"encoding/binary"
	"fmt"
	"slices"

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

	exprs map[string]*keyexpr.Matcher // those that meet the publisher's key
	// Those with wildcards are in one of these, by whether their history has yet to be found.
	patterns, sought []*keyexpr.Matcher
	given            map[string]bool // while any has: the keys that need none any more

	link     *Link
	refusal  *refusal
	shed     shedding
	order    uint64 // in which targets came
	group    *group
	markedIn uint64
}

func (t *Target) matches(key string) bool {
	return t.exprs[key] != nil || matchesAny(t.patterns, key) || matchesAny(t.sought, key)
}

// Route is the lanes that a sample goes to. Topics with the same lanes have the same
// Route, so that their samples can share a run.
type Route struct {
	lanes    []*Lane
	passed   []*Link // that may be skipped, and have no lane to spare for the priority
	refused  []*Target
	priority int
	grouped  bool // some of the lanes are groups' seats
	version  uint64
}

func (r *Route) current(router *Router) bool { return r.version == router.version }

// maxRoutes bounds the routes that are kept for topics to share.
const maxRoutes = 4096

// Router knows a publisher's subscribers, and finds the route for a sample.
type Router struct {
	f        *Fanout
	byID     map[uint64]*Target
	unlinked map[*Target]struct{} // those that should have a link by now
	refused  []*Target            // Rings that do without; replaced and never edited

	// For a wildcard publisher.
	exact    map[string][]*Target
	patterns []pattern

	searches  []*Search
	running   *Search
	searching bool // a goroutine runs them
	matches   int  // that the present changes have called for

	version uint64            // moves with every change that a route could show
	routes  map[string]*Route // by the IDs of their lanes, and the priority

	byPriority [link.MaxLanes]*Route // of a publisher of one key

	// Scratch.
	matched []*Target
	lanes   []*Lane
	passed  []*Link
	missing []*Target
	name    []byte
}

func newRouter(f *Fanout) Router {
	return Router{
		f: f, version: f.nextPass(), routes: map[string]*Route{},
		byID: map[uint64]*Target{}, unlinked: map[*Target]struct{}{}, exact: map[string][]*Target{},
	}
}

type pattern struct {
	matcher *keyexpr.Matcher
	target  *Target
}

// Subscribers returns the number of subscribers that match and count.
func (r *Router) Subscribers() int {
	if r.f.config.CountGroup == "" {
		return len(r.byID)
	}
	if g := r.f.Groups.find(r.f.config.CountGroup); g != nil && !r.f.released {
		return len(g.members)
	}
	return 0
}

// Apply brings the targets up to date with subscribers' claims that meet the
// publisher's key, and makes the links that are due.
func (r *Router) Apply(changes []domain.Change) {
	r.reroute()
	r.matches = 0
	retracted := map[domain.Declaration]int{} // when, last
	for i, c := range changes {
		if c.Event == domain.Retracted {
			retracted[c.Declaration] = i
		}
	}
	for i, c := range changes {
		switch t := r.byID[c.ID]; {
		case c.Event == domain.Declared && i < retracted[c.Declaration]: // it came and went, and is owed no history
		case c.Event == domain.Declared:
			r.add(t, c)
		case t == nil:
		case c.Event == domain.Retracted:
			r.remove(t, c.Key)
		case t.link == nil && t.Peer == c.Peer: // a link outlives its subscriber's entry
			r.drop(t)
		}
	}
	// Only now, so that a claim that went and came keeps its link.
	for _, c := range changes {
		if t := r.byID[c.ID]; t != nil && len(t.exprs) == 0 {
			r.drop(t)
		}
	}
	if len(r.f.Groups.all) > 0 {
		r.f.Links.Review() // what a member left unread goes to its successor before anything newer
	}
	_ = r.Link() // the next publish tries again, and reports it
}

func (r *Router) add(t *Target, c domain.Change) {
	if t == nil {
		t = &Target{Endpoint: c.Endpoint, Peer: c.Peer, order: r.f.nextPass(), exprs: map[string]*keyexpr.Matcher{}}
		t.Who = fmt.Sprintf("the subscriber to %q in session %s", c.Key, c.Peer.Who)
		if r.byID[t.ID] = t; t.Group != "" {
			r.f.Groups.join(t)
		}
		if !r.f.config.Lazy {
			r.unlinked[t] = struct{}{}
		}
	}
	if t.Peer = c.Peer; t.exprs[c.Key] != nil { // its session has entered the domain again
		return
	}
	matcher := new(keyexpr.Compile(c.Key))
	if !r.subscribe(t, c.Key, matcher) {
		return
	}
	if t.group != nil {
		t.group.widen()
	}
	switch {
	case !r.f.config.Wildcard:
	case keyexpr.IsConcrete(c.Key):
		r.exact[c.Key] = append(r.exact[c.Key], t)
	default:
		r.patterns = append(r.patterns, pattern{matcher, t})
	}
}

func (r *Router) remove(t *Target, expr string) {
	matcher := t.exprs[expr]
	if matcher == nil {
		return
	}
	if t.given != nil && keyexpr.IsConcrete(expr) { // a search would take it for a new key
		t.given[expr] = true
	}
	if delete(t.exprs, expr); t.group != nil {
		r.f.Groups.shake(t.group)
	}
	if !keyexpr.IsConcrete(expr) {
		removed := func(m *keyexpr.Matcher) bool { return m == matcher }
		t.patterns = slices.DeleteFunc(t.patterns, removed)
		r.endSearches(t, removed)
		r.patterns = slices.DeleteFunc(r.patterns, func(p pattern) bool { return p.matcher == matcher })
	} else if rest := slices.DeleteFunc(r.exact[expr], func(other *Target) bool { return other == t }); len(rest) > 0 {
		r.exact[expr] = rest
	} else {
		delete(r.exact, expr)
	}
}

// drop forgets a target and finishes its link.
func (r *Router) drop(t *Target) {
	r.patterns = slices.DeleteFunc(r.patterns, func(p pattern) bool { return p.target == t })
	for expr := range t.exprs {
		if keyexpr.IsConcrete(expr) {
			r.remove(t, expr)
		}
	}
	r.endSearches(t, func(*keyexpr.Matcher) bool { return true })
	r.endRefusal(t)
	delete(r.byID, t.ID)
	delete(r.unlinked, t)
	if t.group != nil {
		r.f.Groups.leave(t)
	}
	if t.link != nil {
		r.f.Links.finish(t.link, link.Unlinked)
	}
	r.reroute()
}

func (r *Router) close(state link.State) {
	for _, t := range r.refused {
		t.refusal.at.Misses.AddEnd(r.f.config.Source, state == link.Ended)
		r.endRefusal(t)
	}
	*r = newRouter(r.f)
}

// reroute leaves the old routes intact, for a caller that is walking one.
func (r *Router) reroute() {
	r.f.Writer.closeRun()
	r.version = r.f.nextPass()
	clear(r.routes)
}

// Unlinked reports whether a link is due that could not be made.
func (r *Router) Unlinked() bool { return len(r.unlinked)+len(r.refused) > 0 }

// Link makes the links that are due, and returns the first failure that would fail a publish.
func (r *Router) Link() (first error) {
	for t := range r.unlinked {
		if err := r.f.Links.connect(t); first == nil {
			first = err
		}
	}
	return first
}

// Lapsed returns the retractions that were missed while a peer had no entry. They
// show as claims that a link has kept alive, and that its new entry lacks.
func (r *Router) Lapsed(peer *domain.Peer) (changes []domain.Change) {
	for _, t := range r.byID {
		if !peer.Succeeds(t.Peer) {
			continue
		}
		for key := range t.exprs {
			if claim := (domain.Declaration{Endpoint: t.Endpoint, Key: key}); !peer.Has(claim) {
				changes = append(changes, domain.Change{Peer: peer, Declaration: claim, Event: domain.Retracted})
			}
		}
	}
	return changes
}

// Route returns the route for a sample, valid until the gate is left. It may
// make links, so the caller must check the news again before it sends: a
// subscriber that is leaving announces that and then accepts its last links.
func (r *Router) Route(t *Topic, priority int) (*Route, error) {
	if len(r.refused) > 0 && !r.f.closed {
		r.retryPromptly()
	}
	if route := t.route; route != nil && route.priority == priority && route.current(r) {
		return route, nil
	}
	recent := &r.byPriority[priority%len(r.byPriority)]
	if route := *recent; route != nil && route.priority == priority && route.current(r) {
		t.route = route
		return route, nil
	}
	if r.f.closed {
		return nil, r.f.ClosedError()
	}
	if err := r.Link(); err != nil {
		return nil, err
	}
	r.f.Groups.dropIdleSeats()
	version := r.version // finding the lanes can change it, and those found first may be gone by then
	grouped, err := r.findLanes(t.key, priority)
	if err != nil {
		return nil, err
	}
	if len(r.passed) > 0 { // such a route is never current, since a lane may empty at any time
		return r.newRoute(priority, grouped, 0), nil
	}
	r.name = binary.AppendUvarint(r.name[:0], uint64(priority))
	for _, ln := range r.lanes {
		r.name = binary.AppendUvarint(r.name, ln.id)
	}
	for _, t := range r.missing {
		r.name = binary.AppendUvarint(r.name, t.ID)
	}
	route := r.routes[string(r.name)]
	if route == nil || !route.current(r) {
		if len(r.routes) == maxRoutes {
			clear(r.routes)
		}
		route = r.newRoute(priority, grouped, version)
		r.routes[string(r.name)] = route
	}
	t.route = route
	if !r.f.config.Wildcard {
		*recent = route
	}
	return route, nil
}

func (r *Router) newRoute(priority int, grouped bool, version uint64) *Route {
	return &Route{
		lanes: slices.Clone(r.lanes), passed: slices.Clone(r.passed), refused: slices.Clone(r.missing),
		priority: priority, grouped: grouped, version: version,
	}
}

// findLanes leaves a sample's lanes in r.lanes, who misses it in r.passed and r.missing, and reports whether any is a seat.
func (r *Router) findLanes(key string, priority int) (grouped bool, err error) {
	f, pass := r.f, r.f.nextPass()
	r.lanes, r.passed, r.missing = r.lanes[:0], r.passed[:0], r.missing[:0]
	for _, t := range r.match(key, pass) {
		if t.link == nil && t.refusal == nil {
			if err := f.Links.connect(t); err != nil {
				return false, err
			}
		}
		if t.given != nil {
			r.giveFirst(t, key)
		}
		switch {
		case t.refusal != nil:
			r.missing = append(r.missing, t)
		case t.link == nil: // it was gone
		case t.group != nil:
			t.group.markedIn = pass
		default:
			if ln := f.Links.laneOf(t.link, priority); ln != nil {
				r.lanes = append(r.lanes, ln)
			} else if t.link != nil && (t.MaxBlock >= 0 || t.Queue == link.Ring) {
				r.passed = append(r.passed, t.link)
			} else if t.link != nil && t.link.unmapped != nil {
				return false, fmt.Errorf("%w: key %q: cannot add a priority for %s: %w", errs.ErrShortage, f.config.Key, t.Who, t.link.unmapped)
			} else if t.link != nil {
				return false, fmt.Errorf("%w: key %q: %s has unread samples of %d distinct priorities, and can take no other yet",
					errs.ErrShortage, f.config.Key, t.Who, link.MaxLanes)
			}
		}
	}
	// A member misses a job only if its group does, and then only one of them.
	r.missing = slices.DeleteFunc(r.missing, func(t *Target) bool {
		if t.group == nil {
			return false
		}
		if t.group.markedIn == pass || t.group.missedIn == pass {
			return true
		}
		t.group.missedIn = pass
		return false
	})
	for _, g := range f.Groups.all {
		if g.markedIn == pass || g.required && g.missedIn != pass {
			r.lanes, grouped = append(r.lanes, f.Groups.seat(g, priority)), true
		}
	}
	return grouped, nil
}

// match returns the subscribers to a key.
func (r *Router) match(key string, pass uint64) []*Target {
	r.matched = r.matched[:0]
	if !r.f.config.Wildcard {
		for _, l := range r.f.Links.all {
			if l.target != nil {
				r.matched = append(r.matched, l.target)
			}
		}
		r.matched = append(r.matched, r.refused...)
		return r.matched
	}
	for _, t := range r.exact[key] {
		t.markedIn = pass
		r.matched = append(r.matched, t)
	}
	for _, p := range r.patterns {
		if p.target.markedIn != pass && p.matcher.Matches(key) {
			p.target.markedIn = pass
			r.matched = append(r.matched, p.target)
		}
	}
	return r.matched
}
