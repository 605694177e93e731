package fanout

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// A subscriber that adds an expression is owed the history of the keys that are new to it. If finding
// those would hold up the publisher, another goroutine does it outside the gate. A key that is
// published meanwhile gets its history first, on its own.

// maxMatches is how many keys may be tested against an expression for one batch of changes, within the gate.
const maxMatches = 8192

// Search is the finding of the keys that one expression brings in.
type Search struct {
	target  *Target
	matcher *keyexpr.Matcher
	earlier []*keyexpr.Matcher
	keys    []*recent // to test
}

// Found is what a search has found.
type Found []*recent

// Run needs no gate.
func (s *Search) Run() Found {
	return filterKeys(s.keys, func(key string) bool { return s.matcher.Matches(key) && !matchesAny(s.earlier, key) })
}

func matchesAny(matchers []*keyexpr.Matcher, key string) bool {
	return slices.ContainsFunc(matchers, func(m *keyexpr.Matcher) bool { return m.Matches(key) })
}

// served reports whether a key's history has been sent to the target, or will be as its link is made.
func (t *Target) served(key string) bool {
	return t.exprs[key] != nil || t.given[key] || matchesAny(t.patterns, key)
}

// subscribe adds an expression to a target, and sees to its history. It reports false if the target has closed.
func (r *Router) subscribe(t *Target, expr string, matcher *keyexpr.Matcher) bool {
	f, concrete := r.f, keyexpr.IsConcrete(expr)
	keys := f.history.near(expr)
	// The first expression's history comes before any other sample, whatever that takes.
	isAdded := f.config.Wildcard && (len(t.exprs) > 0 || t.link != nil)
	if isAdded {
		r.matches += len(keys) * (1 + len(t.patterns))
	}
	later := isAdded && !concrete && len(keys) > 0 && r.matches > maxMatches
	switch {
	case later:
		r.beginSearch(&Search{t, matcher, slices.Clone(t.patterns), keys})
	case t.link != nil && f.config.Wildcard:
		added := func(key string) bool { return matcher.Matches(key) && !t.served(key) }
		r.give(t, filterKeys(keys, added), added)
	}
	if r.byID[t.ID] != t {
		return false
	}
	if t.exprs[expr] = matcher; !concrete && !later {
		t.patterns = append(t.patterns, matcher)
	}
	return true
}

// give replays some keys' history to a target that has a link.
func (r *Router) give(t *Target, keys []*recent, wanted func(key string) bool) {
	r.f.replay(t.link, oldestFirst(keys), wanted)
	t.noteGiven(keys)
}

func (t *Target) noteGiven(keys []*recent) {
	for i := 0; t.given != nil && i < len(keys); i++ {
		t.given[keys[i].key] = true
	}
}

// giveFirst precedes a sample for a target with searches under way, which would bring its key's history too late.
func (r *Router) giveFirst(t *Target, key string) {
	if t.link == nil || t.served(key) {
		return
	}
	t.given[key] = true
	r.give(t, r.f.history.near(key), func(other string) bool { return other == key })
}

// giveBeforeDeliveries is giveFirst for the samples that are waiting for room.
func (r *Router) giveBeforeDeliveries(t *Target) {
	for _, d := range r.f.Backlog.pending {
		if key := d.sample.topic.key; matchesAny(t.sought, key) {
			r.giveFirst(t, key)
		}
	}
}

func (r *Router) beginSearch(s *Search) {
	t := s.target
	if t.sought = append(t.sought, s.matcher); t.given == nil {
		t.given = map[string]bool{}
	}
	r.searches = append(r.searches, s)
	r.giveBeforeDeliveries(t)
	if !r.searching {
		r.searching = true
		r.f.config.Search()
	}
}

// NextSearch returns one to Run and then to pass to EndSearch. After nil, [Config].Search is called for the next.
func (r *Router) NextSearch() (s *Search) {
	if r.searching = len(r.searches) > 0; r.searching {
		s, r.searches = r.searches[0], r.searches[1:]
	}
	r.running = s
	return s
}

// finishSearches does what is left within the gate, as the publisher closes.
func (r *Router) finishSearches() {
	for _, s := range append([]*Search{r.running}, r.searches...) {
		if s != nil && slices.Contains(s.target.sought, s.matcher) {
			r.EndSearch(s, s.Run())
		}
	}
}

// EndSearch sends what a search has found, unless its expression has been removed.
func (r *Router) EndSearch(s *Search, found Found) {
	t := s.target
	if !slices.Contains(t.sought, s.matcher) {
		return
	}
	if t.link != nil {
		found = slices.DeleteFunc(found, func(r *recent) bool { return t.given[r.key] || t.exprs[r.key] != nil })
		r.f.replayLate(t.link, oldestFirst(found))
		t.noteGiven(found)
		r.f.Backlog.Advance()
	}
	t.patterns = append(t.patterns, s.matcher)
	r.endSearches(t, func(m *keyexpr.Matcher) bool { return m == s.matcher })
}

func (r *Router) endSearches(t *Target, ended func(*keyexpr.Matcher) bool) {
	if len(t.sought) == 0 {
		return
	}
	r.searches = slices.DeleteFunc(r.searches, func(s *Search) bool { return s.target == t && ended(s.matcher) })
	if t.sought = slices.DeleteFunc(t.sought, ended); len(t.sought) == 0 {
		t.given = nil
	}
}

// firstHistory returns what a target's new link begins with.
func (f *Fanout) firstHistory(t *Target) []*sample {
	var keys []*recent
	for expr, matcher := range t.exprs {
		if slices.Contains(t.sought, matcher) {
			continue
		}
		if keys = append(keys, f.history.near(expr)...); len(keys) >= len(f.history.keys) {
			keys = f.history.keys
			break
		}
	}
	return oldestFirst(filterKeys(keys, t.served))
}
