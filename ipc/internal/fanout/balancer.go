package fanout

import (
	"math"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// balancer chooses which member of a group gets a job. A member's load is the number of
// samples in its ledger, whether unread or held.
type balancer struct {
	loads []int // of the members that had room at the last choice

	config  *Config
	targets *Targets
	links   *Links
	writer  *Writer
}

// assign returns the lane of the member that is next, and how many of n new jobs it should take now.
// That is none if the jobs must go through the backlog.
func (b *balancer) assign(q *groupQueue, key string, n int) (*Lane, int) {
	ln, room := b.choose(q, key, b.links.newRound(), newJob)
	switch {
	case room == 0 || ln.link.kind == link.Rendezvous:
		return nil, 0
	case n == 1:
		return ln, 1
	}
	fairShare := evenLoad(b.loads, n) - ln.link.ledger.count
	return ln, min(n, room, max(fairShare, 1))
}

// evenLoad returns the load that the least loaded members reach if they share n more samples, as water finds its level.
func evenLoad(loads []int, n int) int {
	level := math.MaxInt
	for {
		sum, below := n, 0
		for _, load := range loads {
			if load < level {
				sum += load
				below++
			}
		}
		if below == 0 {
			return 0
		}
		average := (sum + below - 1) / below
		if average >= level {
			return level
		}
		level = average
	}
}

// jobKind says whether a job is being published, or is an orphan.
type jobKind uint8

const (
	newJob jobKind = iota
	orphanedJob
)

// choose returns the lane of the least loaded member that has room for a key, and that room. Failing
// that it returns the lane of the least loaded, or nil. Members with equal loads are chosen round robin.
// If they are Rings and all are full, the least loaded has room for one, since its oldest job gives way.
//
// To know the loads it reads the members' returns, which can free buffers, requeue or drop jobs, and cut a
// member off. It also makes any link or lane that a member lacks.
func (b *balancer) choose(q *groupQueue, key string, round uint64, kind jobKind) (best *Lane, room int) {
	g := q.group
	members := g.members
	next := g.nextMember
	afterBest := 0
	b.loads = b.loads[:0]
	b.writer.chargeLedgers()
	for range members {
		if next >= len(members) {
			next = 0
		}
		t := members[next]
		next++
		// A member that fails at every job always has room. So a job that it has forfeited waits
		// for another member if there is one, or it would soon have used up that job's tries.
		if t.ID == q.forfeitedBy && g.hasOtherMemberFor(key, t) {
			continue
		}
		ln := b.memberLane(t, key, q.priority)
		if ln == nil {
			continue
		}
		l := ln.link
		if l.ledger.count > 0 && len(members) > 1 {
			b.links.reclaimFrom(l) // so that its load is up to date
		}
		free := 0
		if ln.fullInRound != round && (kind == orphanedJob || !g.hasTooManyForfeits(ln)) {
			free = b.losslessRoom(ln)
		}
		switch {
		case l.target == nil:
			continue
		case free > 0:
			b.loads = append(b.loads, l.ledger.count)
		case l.kind != link.Ring:
			ln.fullInRound = round
		}
		// Having room counts first, and then the load.
		if best == nil || free > 0 && room == 0 || (free > 0) == (room > 0) && l.ledger.count < best.link.ledger.count {
			best, room = ln, free
			afterBest = next
		}
	}
	if room == 0 && best != nil && best.link.kind == link.Ring {
		room = 1 // its oldest job gives way
	}
	if room > 0 {
		g.nextMember = afterBest
	}
	return best, room
}

func (g *group) hasOtherMemberFor(key string, member *Target) bool {
	return slices.ContainsFunc(g.members, func(other *Target) bool { return other != member && other.wants(key) })
}

// maxForfeits is how many of a member's forfeited jobs may wait before it is given no new ones.
const maxForfeits = 1024

// hasTooManyForfeits reports whether that many wait which were forfeited from a member's lane.
func (g *group) hasTooManyForfeits(ln *Lane) bool {
	if g.orphanLedger.count < maxForfeits {
		return false
	}
	q := g.findQueue(ln.priority, ln.link.subscriber)
	return q != nil && len(q.orphans) >= maxForfeits
}

// memberLane returns the lane in which a member would get a job, or nil if it cannot.
func (b *balancer) memberLane(t *Target, key string, priority int) *Lane {
	if !t.wants(key) {
		return nil
	}
	if t.needsLink() && b.config.Lazy {
		_ = b.targets.makeLink(t) // the sample waits, and the next publish reports it
	}
	if t.link == nil {
		return nil
	}
	return b.links.laneFor(t.link, priority)
}

// losslessRoom returns how many samples a member's lane takes without evicting any.
func (b *balancer) losslessRoom(ln *Lane) int {
	switch l := ln.link; {
	case ln.offerPending:
		return 0
	case l.kind != link.Ring:
		return b.links.room(ln, 1)
	case l.ledger.count < l.capacity: // which spares a look at the cursor
		return l.capacity - l.ledger.count
	default:
		return max(l.capacity-ln.out.Len(), 0)
	}
}
