package fanout

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// maxMatchesInGate is how many keys may be tested against expressions within the gate, for one batch of changes.
const maxMatchesInGate = 8192

// Searches sends a subscriber that adds a key expression the history of the keys that are new to it. If finding
// those would hold up the publisher, another goroutine does it outside the gate. A key that is
// published meanwhile gets its history first, on its own.
type Searches struct {
	queue     []*Search
	current   *Search // the one that the goroutine has
	hasRunner bool    // there is such a goroutine
	matches   int     // that the present batch of changes has called for

	config   *Config
	history  *history
	replayer *replayer
	backlog  *Backlog
}

// Search is the work of finding the keys that one expression adds.
type Search struct {
	target     *Target
	matcher    *keyexpr.Matcher
	earlier    []*keyexpr.Matcher // the target's other expressions, whose keys are not new
	candidates []*keyHistory
}

// Found is the keys that a search has found.
type Found []*keyHistory

// Run does the search. It needs no gate.
func (s *Search) Run() Found {
	return filterKeys(s.candidates, func(key string) bool { return s.matcher.Matches(key) && !matchesAny(s.earlier, key) })
}

// isWanted reports whether the search's target still waits for it.
func (s *Search) isWanted() bool { return slices.Contains(s.target.searching, s.matcher) }

// resetBudget begins a batch of changes.
func (ss *Searches) resetBudget() { ss.matches = 0 }

// replayOrSearch sees to the history of an expression that a target is about to gain. It reports whether it has
// left that to a search. A target without a link needs nothing else, since a new link begins with its history.
func (ss *Searches) replayOrSearch(t *Target, expr string, matcher *keyexpr.Matcher) (searching bool) {
	// The history of a first expression comes before any other sample, whatever that takes.
	isFirst := len(t.exprs) == 0 && t.link == nil
	if isFirst || !ss.config.Wildcard {
		return false
	}
	keys := ss.history.candidates(expr)
	ss.matches += len(keys) * (1 + len(t.patterns))
	if !keyexpr.IsConcrete(expr) && len(keys) > 0 && ss.matches > maxMatchesInGate {
		ss.begin(&Search{target: t, matcher: matcher, earlier: slices.Clone(t.patterns), candidates: keys})
		return true
	}
	if t.link != nil {
		isNew := func(key string) bool { return matcher.Matches(key) && !t.hasHistoryOf(key) }
		ss.replay(t, filterKeys(keys, isNew), isNew)
	}
	return false
}

// replay sends some keys' history to a target that has a link.
func (ss *Searches) replay(t *Target, keys []*keyHistory, wanted func(key string) bool) {
	ss.replayer.replay(t.link, oldestFirst(keys), wanted)
	t.markReplayed(keys)
}

// markReplayed keeps the target's searches, if it has any, from sending some keys' history again.
func (t *Target) markReplayed(keys []*keyHistory) {
	if t.replayedKeys == nil {
		return
	}
	for _, k := range keys {
		t.replayedKeys[k.key] = true
	}
}

// replayKey sends one key's history to a target that has searches under way, ahead of a new sample with that key.
// A search would bring it too late.
func (ss *Searches) replayKey(t *Target, key string) {
	if t.link == nil || t.hasHistoryOf(key) {
		return
	}
	t.replayedKeys[key] = true
	ss.replay(t, ss.history.candidates(key), func(other string) bool { return other == key })
}

// replayForDeliveries is replayKey for the samples that wait in the backlog.
func (ss *Searches) replayForDeliveries(t *Target) {
	for _, d := range ss.backlog.pending {
		if key := d.sample.topic.key; matchesAny(t.searching, key) {
			ss.replayKey(t, key)
		}
	}
}

// begin queues a search, and asks for a goroutine to run it.
func (ss *Searches) begin(s *Search) {
	t := s.target
	t.searching = append(t.searching, s.matcher)
	if t.replayedKeys == nil {
		t.replayedKeys = map[string]bool{}
	}
	ss.queue = append(ss.queue, s)
	ss.replayForDeliveries(t)
	if !ss.hasRunner {
		ss.hasRunner = true
		ss.config.StartSearches()
	}
}

// Next returns a search for the caller to Run and then to pass to Finish. After it has returned
// nil the caller must stop, and [Config].StartSearches asks for another.
func (ss *Searches) Next() *Search {
	ss.current = nil
	ss.hasRunner = len(ss.queue) > 0
	if ss.hasRunner {
		ss.current = ss.queue[0]
		ss.queue = ss.queue[1:]
	}
	return ss.current
}

// Finish sends what a search has found, unless its expression has been removed.
func (ss *Searches) Finish(s *Search, found Found) {
	if !s.isWanted() {
		return
	}
	t := s.target
	if t.link != nil {
		found = slices.DeleteFunc(found, func(k *keyHistory) bool { return t.replayedKeys[k.key] || t.exprs[k.key] != nil })
		ss.replayer.replayLate(t.link, oldestFirst(found))
		t.markReplayed(found)
		ss.backlog.Advance()
	}
	t.patterns = append(t.patterns, s.matcher)
	ss.remove(t, func(m *keyexpr.Matcher) bool { return m == s.matcher })
}

// finishAll does all the searches that are left within the gate, as the publisher closes.
func (ss *Searches) finishAll() {
	for _, s := range append([]*Search{ss.current}, ss.queue...) {
		if s != nil && s.isWanted() {
			ss.Finish(s, s.Run())
		}
	}
}

// remove forgets a target's searches for some of its expressions.
func (ss *Searches) remove(t *Target, which func(*keyexpr.Matcher) bool) {
	if len(t.searching) == 0 {
		return
	}
	ss.queue = slices.DeleteFunc(ss.queue, func(s *Search) bool { return s.target == t && which(s.matcher) })
	t.searching = slices.DeleteFunc(t.searching, which)
	if len(t.searching) == 0 {
		t.replayedKeys = nil
	}
}
