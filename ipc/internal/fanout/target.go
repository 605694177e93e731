package fanout

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Target is a subscriber that has declared a key expression which meets the publisher's key.
type Target struct {
	domain.Endpoint
	Peer *domain.Peer
	Who  string // describes it, for errors and reports

	exprs    map[string]*keyexpr.Matcher // all that meet the publisher's key
	wantsAll bool                        // the publisher has only one key
	// Each expression with wildcards is also in one of these: searching until its history has been found.
	patterns, searching []*keyexpr.Matcher
	replayedKeys        map[string]bool // while any is searching, the keys whose history is no longer owed

	link        *Link        // nil until it is made, and once it is finished
	linkFailure *linkFailure // set while it is a Ring that does without a link
	formerLink  formerLink
	group       *group
	order       uint64 // in which targets came
	matchedIn   uint64 // the last of the router's lookups that matched it
}

// wants reports whether the subscriber matches a key of the publisher's.
func (t *Target) wants(key string) bool { return t.wantsAll || t.matches(key) }

func (t *Target) matches(key string) bool {
	return t.exprs[key] != nil || matchesAny(t.patterns, key) || matchesAny(t.searching, key)
}

func matchesAny(matchers []*keyexpr.Matcher, key string) bool {
	return slices.ContainsFunc(matchers, func(m *keyexpr.Matcher) bool { return m.Matches(key) })
}

// needsLink reports whether the target has no link, and is not a Ring that does without.
func (t *Target) needsLink() bool { return t.link == nil && t.linkFailure == nil }

// IsUnlinkedRing reports whether the target is a Ring that does without a link.
func (t *Target) IsUnlinkedRing() bool { return t.linkFailure != nil }

// Address maps the control block of the target's session, for the caller to close.
func (t *Target) Address() (link.Address, error) {
	control, err := t.Peer.OpenControl()
	if err != nil {
		return link.Address{}, err
	}
	return link.Address{Control: control, Waiter: t.Waiter, Misses: control.MissCounter(t.Waiter, t.ID)}, nil
}

// Targets is the subscribers that match a publisher. It follows their declarations, and has their links made.
type Targets struct {
	byID    map[uint64]*Target
	linkDue map[*Target]struct{} // those that should have a link by now, and have none
	index   keyIndex             // only for a wildcard publisher
	added   uint64               // gives each its order

	config        *Config
	phase         *phase
	links         *Links
	unlinkedRings *UnlinkedRings
	router        *Router
	groups        *Groups
	redeliverer   *Redeliverer
	replayer      *replayer
	searches      *Searches
}

// reset forgets every target.
func (ts *Targets) reset() {
	ts.byID = map[uint64]*Target{}
	ts.linkDue = map[*Target]struct{}{}
	ts.index = keyIndex{exact: map[string][]*Target{}}
}

// Count returns the number of subscribers that match, or with a CountGroup the number of its members.
func (ts *Targets) Count() int {
	if ts.config.CountGroup == "" {
		return len(ts.byID)
	}
	if g := ts.groups.find(ts.config.CountGroup); g != nil && *ts.phase != closed {
		return len(g.members)
	}
	return 0
}

// Apply takes in changes to the declarations that meet the publisher's key, and makes the links that are due.
func (ts *Targets) Apply(changes []domain.Change) {
	ts.router.invalidate()
	ts.searches.resetBudget()
	lastRetraction := map[domain.Declaration]int{} // as an index of changes
	for i, c := range changes {
		if c.Event == domain.Retracted {
			lastRetraction[c.Declaration] = i
		}
	}
	for i, c := range changes {
		switch t := ts.byID[c.ID]; {
		case c.Event == domain.Declared && i < lastRetraction[c.Declaration]:
			// It came and went, and is owed no history.
		case c.Event == domain.Declared:
			ts.declare(c)
		case t == nil:
		case c.Event == domain.Retracted:
			ts.removeExpr(t, c.Key)
		case t.link == nil && t.Peer == c.Peer:
			// Its session's directory has gone. A target with a link outlives that.
			ts.remove(t)
		}
	}
	// Targets go only after all the changes, so that one whose last expression went and came keeps its link.
	for _, c := range changes {
		if t := ts.byID[c.ID]; t != nil && len(t.exprs) == 0 {
			ts.remove(t)
		}
	}
	if len(ts.groups.all) > 0 {
		ts.links.Review() // what a member left unread goes to its successor before anything newer
	}
	_ = ts.MakeLinks() // the next publish tries again, and reports it
}

// declare adds an expression to a target, which may be new, and sends it the history that the expression brings in.
func (ts *Targets) declare(c domain.Change) {
	t := ts.byID[c.ID]
	if t == nil {
		t = ts.add(c)
	}
	t.Peer = c.Peer
	if t.exprs[c.Key] != nil { // its session has entered the domain again
		return
	}
	matcher := new(keyexpr.Compile(c.Key))
	searching := ts.searches.replayOrSearch(t, c.Key, matcher)
	if ts.byID[t.ID] != t { // the replay found that it had closed
		return
	}
	t.exprs[c.Key] = matcher
	if !keyexpr.IsConcrete(c.Key) && !searching {
		t.patterns = append(t.patterns, matcher)
	}
	if t.group != nil {
		t.group.forgetUninterested()
	}
	if ts.config.Wildcard {
		ts.index.add(t, c.Key, matcher)
	}
}

// add makes a target with no expressions.
func (ts *Targets) add(c domain.Change) *Target {
	ts.added++
	t := &Target{
		Endpoint: c.Endpoint,
		Peer:     c.Peer,
		Who:      fmt.Sprintf("the subscriber to %q in session %s", c.Key, c.Peer.Who),
		exprs:    map[string]*keyexpr.Matcher{},
		wantsAll: !ts.config.Wildcard,
		order:    ts.added,
	}
	ts.byID[t.ID] = t
	if t.Group != "" {
		t.Who += fmt.Sprintf(" of the group %q", t.Group)
		ts.groups.addMember(t)
	}
	if !ts.config.Lazy {
		ts.linkDue[t] = struct{}{}
	}
	return t
}

func (ts *Targets) removeExpr(t *Target, expr string) {
	matcher := t.exprs[expr]
	if matcher == nil {
		return
	}
	delete(t.exprs, expr)
	if t.group != nil {
		ts.redeliverer.scheduleCheck(t.group)
	}
	if keyexpr.IsConcrete(expr) {
		if t.replayedKeys != nil { // or a search would take it for a new key
			t.replayedKeys[expr] = true
		}
		ts.index.removeExact(t, expr)
		return
	}
	isRemoved := func(m *keyexpr.Matcher) bool { return m == matcher }
	t.patterns = slices.DeleteFunc(t.patterns, isRemoved)
	ts.searches.remove(t, isRemoved)
	ts.index.removePattern(matcher)
}

// remove forgets a target and finishes its link.
func (ts *Targets) remove(t *Target) {
	ts.index.removePatternsOf(t)
	for expr := range t.exprs {
		if keyexpr.IsConcrete(expr) {
			ts.removeExpr(t, expr)
		}
	}
	ts.searches.remove(t, func(*keyexpr.Matcher) bool { return true })
	ts.unlinkedRings.remove(t)
	delete(ts.byID, t.ID)
	delete(ts.linkDue, t)
	if t.group != nil {
		ts.groups.removeMember(t)
		ts.redeliverer.scheduleCheck(t.group)
	}
	if t.link != nil {
		ts.links.finish(t.link, link.Unlinked)
	}
	ts.router.invalidate()
}

// MissingLinks reports whether a link is due that could not be made.
func (ts *Targets) MissingLinks() bool { return len(ts.linkDue)+len(ts.unlinkedRings.all) > 0 }

// MakeLinks makes the links that are due, and returns the first failure that would fail a publish.
func (ts *Targets) MakeLinks() (first error) {
	for t := range ts.linkDue {
		err := ts.makeLink(t)
		if first == nil {
			first = err
		}
	}
	return first
}

// makeLink links a target and sends it its history. A target that has left or gone is removed,
// and a Ring that cannot be linked does without. Neither is an error.
func (ts *Targets) makeLink(t *Target) error {
	l := ts.links.newLink(t)
	// A FIFO's lanes are made to fit its history. A Ring's are not, so finding that can wait until it has a link.
	var history []*sampleMeta
	if l.kind != link.Ring {
		history = ts.replayer.forNewLink(t)
	}
	if err := ts.links.open(l, len(history)); err != nil {
		return ts.handleLinkFailure(t, err)
	}
	if !l.sender.WillBeAccepted(t.ID) { // its retraction has yet to be read, or has gone with its directory
		ts.remove(t)
		return nil
	}
	delete(ts.linkDue, t)
	ts.router.invalidate()
	if l.kind == link.Ring {
		history = ts.replayer.forNewLink(t)
	}
	if t.linkFailure != nil {
		ts.unlinkedRings.resume(t, history)
	} else {
		ts.replayer.replay(l, history, t.hasHistoryOf)
	}
	ts.searches.replayForDeliveries(t)
	return nil
}

// handleLinkFailure returns the error, if any, that a failure to link a target is for a publish.
func (ts *Targets) handleLinkFailure(t *Target, cause error) error {
	if errors.Is(cause, errs.ErrGone) {
		ts.remove(t)
		return nil
	}
	if t.Queue == link.Ring {
		if err := ts.unlinkedRings.add(t, cause); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w: key %q: cannot link to %s: %w", errs.ErrShortage, ts.config.Key, t.Who, cause)
}

// MissedRetractions returns the retractions that went unseen while a peer had no session directory.
// They show as declarations that a link has kept alive, and that the peer's new directory lacks.
func (ts *Targets) MissedRetractions(peer *domain.Peer) (changes []domain.Change) {
	for _, t := range ts.byID {
		if !peer.Succeeds(t.Peer) {
			continue
		}
		for key := range t.exprs {
			declaration := domain.Declaration{Endpoint: t.Endpoint, Key: key}
			if !peer.Has(declaration) {
				changes = append(changes, domain.Change{Peer: peer, Declaration: declaration, Event: domain.Retracted})
			}
		}
	}
	return changes
}

// MaxPendingLinks returns how many links may wait to be accepted by each Ring's session.
func (ts *Targets) MaxPendingLinks() int {
	sessions := map[*domain.Peer]bool{}
	for _, t := range ts.byID {
		if t.Queue == link.Ring && !t.Peer.Local {
			sessions[t.Peer] = true
		}
	}
	return link.MaxPendingLinks(len(sessions))
}

// appendMatching appends the subscribers to a key, once each. The lookup must be a number that no earlier call had.
func (ts *Targets) appendMatching(to []*Target, key string, lookup uint64) []*Target {
	if ts.config.Wildcard {
		return ts.index.appendMatching(to, key, lookup)
	}
	for _, l := range ts.links.all {
		if l.target != nil {
			to = append(to, l.target)
		}
	}
	return append(to, ts.unlinkedRings.all...)
}
