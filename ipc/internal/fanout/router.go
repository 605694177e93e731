package fanout

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Route is who gets a sample of some topic and priority, and who misses it. Topics with
// the same recipients have the same Route, so that their samples can share a run.
type Route struct {
	lanes  []*Lane       // of the subscribers that are in no group
	groups []*groupQueue // one member of each gets the sample

	// These miss the sample.
	laneless      []*Link // they have no lane to spare for the priority, and may be skipped
	unlinkedRings []*Target

	priority int
	version  uint64 // the router's, when it was made
}

func (r *Route) clone(version uint64) *Route {
	return &Route{
		lanes:         slices.Clone(r.lanes),
		groups:        slices.Clone(r.groups),
		laneless:      slices.Clone(r.laneless),
		unlinkedRings: slices.Clone(r.unlinkedRings),
		priority:      r.priority,
		version:       version,
	}
}

// appendSignature appends bytes that are equal for two routes only if their recipients and priorities are.
func (r *Route) appendSignature(to []byte) []byte {
	to = binary.AppendUvarint(to, uint64(r.priority))
	to = binary.AppendUvarint(to, uint64(len(r.lanes)))
	for _, ln := range r.lanes {
		to = binary.AppendUvarint(to, ln.id)
	}
	to = binary.AppendUvarint(to, uint64(len(r.groups)))
	for _, q := range r.groups {
		to = binary.AppendUvarint(to, q.group.id)
	}
	for _, t := range r.unlinkedRings {
		to = binary.AppendUvarint(to, t.ID)
	}
	return to
}

// maxRoutes bounds the routes that are kept for topics to share.
const maxRoutes = 4096

// Router finds the route for a sample, and caches it.
type Router struct {
	version     uint64 // moves with every change that a route could show, and is never zero
	bySignature map[string]*Route
	byPriority  [link.MaxLanes]*Route // only for a publisher of one key

	lookups uint64 // numbers the calls of findRecipients, which marks targets and groups with it

	// Scratch.
	draft     Route
	matched   []*Target
	signature []byte

	config        *Config
	phase         *phase
	targets       *Targets
	unlinkedRings *UnlinkedRings
	links         *Links
	groups        *Groups
	writer        *Writer
	searches      *Searches
}

// reset forgets every route.
func (r *Router) reset() {
	r.version++
	r.bySignature = map[string]*Route{}
	clear(r.byPriority[:])
	r.draft = Route{}
	r.matched = nil
}

// invalidate closes the open run, and makes every route out of date. It leaves them intact, for a caller that is walking one.
func (r *Router) invalidate() {
	r.writer.closeRun()
	r.version++
	clear(r.bySignature)
}

// isCurrent reports whether nothing has changed since a route was made.
func (r *Router) isCurrent(route *Route) bool { return route.version == r.version }

// Route returns the route for a sample, valid until the gate is left. It may make links, so the
// caller must look at the session's generation again before it sends: a subscriber may have
// changed its declarations meanwhile.
func (r *Router) Route(t *Topic, priority int) (*Route, error) {
	if len(r.unlinkedRings.all) > 0 && *r.phase == running {
		r.unlinkedRings.retryBeforePublish()
	}
	if route := t.route; route != nil && route.priority == priority && r.isCurrent(route) {
		return route, nil
	}
	if route := r.byPriority[priority%len(r.byPriority)]; route != nil && route.priority == priority && r.isCurrent(route) {
		t.route = route
		return route, nil
	}
	return r.lookUp(t, priority)
}

// lookUp works out a route that is not cached for the topic, and caches it.
func (r *Router) lookUp(t *Topic, priority int) (*Route, error) {
	if *r.phase != running {
		return nil, r.config.closedError()
	}
	if err := r.targets.MakeLinks(); err != nil {
		return nil, err
	}
	if pruned := r.groups.pruneQueues(); pruned {
		r.invalidate()
	}
	version := r.version // finding the recipients can change it, and those found first may be gone by then
	if err := r.findRecipients(t.key, priority); err != nil {
		return nil, err
	}
	if len(r.draft.laneless) > 0 { // such a route is never current, since a lane may empty at any time
		return r.draft.clone(0), nil
	}
	r.signature = r.draft.appendSignature(r.signature[:0])
	route := r.bySignature[string(r.signature)]
	if route == nil || !r.isCurrent(route) {
		if len(r.bySignature) == maxRoutes {
			clear(r.bySignature)
		}
		route = r.draft.clone(version)
		r.bySignature[string(r.signature)] = route
	}
	t.route = route
	if !r.config.Wildcard {
		r.byPriority[priority%len(r.byPriority)] = route
	}
	return route, nil
}

// findRecipients fills in the draft route for a key and a priority. It makes any link or lane that is missing.
func (r *Router) findRecipients(key string, priority int) error {
	r.lookups++
	d := &r.draft
	*d = Route{
		lanes:         d.lanes[:0],
		groups:        d.groups[:0],
		laneless:      d.laneless[:0],
		unlinkedRings: d.unlinkedRings[:0],
		priority:      priority,
	}
	r.matched = r.targets.appendMatching(r.matched[:0], key, r.lookups)
	for _, t := range r.matched {
		if t.needsLink() {
			if err := r.targets.makeLink(t); err != nil {
				return err
			}
		}
		if t.replayedKeys != nil {
			r.searches.replayKey(t, key)
		}
		switch {
		case t.linkFailure != nil:
			d.unlinkedRings = append(d.unlinkedRings, t)
		case t.link == nil: // it had gone
		case t.group != nil:
			t.group.reachedIn = r.lookups
		default:
			if err := r.addLane(t); err != nil {
				return err
			}
		}
	}
	r.addGroups()
	return nil
}

// addLane adds a subscriber that is in no group to the draft. It fails if that has no lane to spare, and must miss nothing.
func (r *Router) addLane(t *Target) error {
	d := &r.draft
	ln := r.links.laneFor(t.link, d.priority)
	switch {
	case ln != nil:
		d.lanes = append(d.lanes, ln)
	case t.link == nil: // it turned out to be leaving
	case t.MaxBlock >= 0 || t.Queue == link.Ring:
		d.laneless = append(d.laneless, t.link)
	case t.link.addLaneErr != nil:
		return fmt.Errorf("%w: key %q: cannot add a priority for %s: %w", errs.ErrShortage, r.config.Key, t.Who, t.link.addLaneErr)
	default:
		return fmt.Errorf("%w: key %q: %s has unread samples of %d distinct priorities, and can take no other yet",
			errs.ErrShortage, r.config.Key, t.Who, link.MaxLanes)
	}
	return nil
}

// addGroups adds to the draft each group that has a matching member with a link, and the required group.
// A member without a link misses a job only if its whole group does, and then only one such member counts the miss.
func (r *Router) addGroups() {
	d := &r.draft
	missing := d.unlinkedRings[:0]
	for _, t := range d.unlinkedRings {
		if g := t.group; g != nil {
			if g.reachedIn == r.lookups || g.missedIn == r.lookups {
				continue
			}
			g.missedIn = r.lookups
		}
		missing = append(missing, t)
	}
	d.unlinkedRings = missing
	for _, g := range r.groups.all {
		if g.reachedIn == r.lookups || g.required && g.missedIn != r.lookups {
			d.groups = append(d.groups, g.queue(d.priority))
		}
	}
}
