package fanout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// group is the subscribers that share a name, of which each sample goes to one. Each
// publisher chooses among them for itself, so a group has no shared state.
type group struct {
	name     string
	who      string // describes it, for errors
	id       uint64 // tells it from every other group that the publisher has had
	required bool   // samples wait for it even while it has no member

	members      []*Target // replaced and never edited, since a walk can remove one
	nextMember   int       // the index of the member that wins the next tie
	queues       []*groupQueue
	orphanLedger ledger // keeps the payloads of the orphans in all the queues
	needsCheck   bool   // some orphan or delivery may have no member left to go to

	// The last of the router's lookups that found a matching member with a link, and that found only members without.
	reachedIn, missedIn uint64

	redelivered, dropped uint64
	hasOverflowed        bool // it has lost a job for want of room
	errNoMember          error
}

// groupQueue is where a group's jobs of one priority wait until a member has room. The orphans go
// first. The deliveries are kept by the backlog, and only counted here.
type groupQueue struct {
	group    *group
	priority int
	// forfeitedBy is zero, except in a queue for just the orphans that one member has forfeited. It is then
	// that member's ID. Those wait for another member, and apart, so that they hold up no other jobs.
	forfeitedBy uint64

	deliveries   int
	orphans      []orphan
	unsorted     bool             // the orphans may not be in order of sequence
	uninterested map[*Target]bool // members known to match none of the orphans
}

// orphan is a job that has come back from a member unfinished, or that a member could not be given.
type orphan struct {
	sample      *sampleMeta
	redelivered bool // the next member is told that another may have had it
}

// canTake reports whether a sample with a key can count on the group to take it some time.
func (g *group) canTake(key string) bool {
	return g.required || slices.ContainsFunc(g.members, func(t *Target) bool { return t.linkFailure == nil && t.wants(key) })
}

// queue returns the group's ordinary queue for a priority, and adds it if need be.
func (g *group) queue(priority int) *groupQueue { return g.findOrAddQueue(priority, 0) }

func (g *group) findOrAddQueue(priority int, forfeitedBy uint64) *groupQueue {
	q := g.findQueue(priority, forfeitedBy)
	if q == nil {
		q = &groupQueue{group: g, priority: priority, forfeitedBy: forfeitedBy}
		g.queues = append(g.queues, q)
	}
	return q
}

func (g *group) findQueue(priority int, forfeitedBy uint64) *groupQueue {
	for _, q := range g.queues {
		if q.priority == priority && q.forfeitedBy == forfeitedBy {
			return q
		}
	}
	return nil
}

// forgetUninterested has the queues test their orphans again. Call it when a member gains a key expression.
func (g *group) forgetUninterested() {
	for _, q := range g.queues {
		q.uninterested = nil
	}
}

func (q *groupQueue) isEmpty() bool { return q.deliveries == 0 && len(q.orphans) == 0 }

func (q *groupQueue) addOrphan(o orphan) {
	if n := len(q.orphans); n > 0 && q.orphans[n-1].sample.sequence > o.sample.sequence {
		q.unsorted = true
	}
	q.orphans = append(q.orphans, o)
	q.uninterested = nil
}

func (q *groupQueue) sortOrphans() {
	if q.unsorted {
		slices.SortFunc(q.orphans, func(a, b orphan) int { return cmp.Compare(a.sample.sequence, b.sample.sequence) })
		q.unsorted = false
	}
}

// hasOrphanFor reports whether a member matches any orphan's key. It remembers a no, so that
// the orphans of one key do not slow every publish of another.
func (q *groupQueue) hasOrphanFor(t *Target) bool {
	if len(q.orphans) == 0 || q.uninterested[t] {
		return false
	}
	if slices.ContainsFunc(q.orphans, func(o orphan) bool { return t.matches(o.sample.topic.key) }) {
		return true
	}
	if q.uninterested == nil {
		q.uninterested = map[*Target]bool{}
	}
	q.uninterested[t] = true
	return false
}

// maxEmptyGroups bounds what is remembered of groups that never come back.
const maxEmptyGroups = 64

// Groups is a publisher's groups, and their membership.
type Groups struct {
	all   []*group
	added uint64 // gives each its ID

	emptySince map[string]uint64 // for each group whose last member has gone, the sequence at the time
	unattended uint64            // samples published during such spells that have ended

	config *Config
	store  *sampleStore
	links  *Links
	writer *Writer
}

func (gs *Groups) find(name string) *group {
	for _, g := range gs.all {
		if g.name == name {
			return g
		}
	}
	return nil
}

func (gs *Groups) findOrAdd(name string) *group {
	if g := gs.find(name); g != nil {
		return g
	}
	gs.added++
	g := &group{
		name:         name,
		who:          fmt.Sprintf("the group %q", name),
		id:           gs.added,
		required:     name == gs.config.RequireGroup,
		orphanLedger: ledger{store: gs.store},
		errNoMember:  fmt.Errorf("%w: key %q: the group %q has no member; start one", errs.ErrFull, gs.config.Key, name),
	}
	gs.all = append(gs.all, g)
	return g
}

func (gs *Groups) addMember(t *Target) {
	g := gs.findOrAdd(t.Group)
	t.group = g
	g.members = append(slices.Clip(g.members), t)
	if since, wasEmpty := gs.emptySince[g.name]; wasEmpty {
		gs.unattended += gs.publishedSince(since)
		delete(gs.emptySince, g.name)
	}
}

func (gs *Groups) removeMember(t *Target) {
	g := t.group
	g.members = slices.DeleteFunc(slices.Clone(g.members), func(other *Target) bool { return other == t })
	if len(g.members) == 0 && !g.required && !gs.config.Wildcard && len(gs.emptySince) < maxEmptyGroups {
		gs.emptySince[g.name] = gs.writer.sequence
	}
}

// Unattended returns how many samples were published while a group that once had members had none.
func (gs *Groups) Unattended() uint64 {
	samples := gs.unattended
	for _, since := range gs.emptySince {
		samples += gs.publishedSince(since)
	}
	return samples
}

// publishedSince returns how many samples have followed a sequence. A failed publish may have taken that one back.
func (gs *Groups) publishedSince(sequence uint64) uint64 {
	return max(gs.writer.sequence, sequence) - sequence
}

// pruneQueues keeps a publisher that goes through many priorities from collecting empty queues.
// No route may be in use, and if it reports true, none may be used again.
func (gs *Groups) pruneQueues() (pruned bool) {
	for _, g := range gs.all {
		if len(g.queues) > 2*link.MaxLanes {
			g.queues = slices.DeleteFunc(g.queues, (*groupQueue).isEmpty)
			pruned = true
		}
	}
	return pruned
}

// removeUnused forgets the groups of which nothing is left: no member, no orphan and no former member's link.
func (gs *Groups) removeUnused() {
	gs.all = slices.DeleteFunc(gs.all, func(g *group) bool {
		if g.required || g.needsCheck || len(g.members) > 0 || g.orphanLedger.bytes > 0 {
			return false
		}
		return !slices.ContainsFunc(gs.links.all, func(l *Link) bool { return l.group == g })
	})
}
