package fanout

import (
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Whether a member is told that another may have had a job before.
const (
	asFirstDelivery = false
	asRedelivery    = true
)

// Redeliverer takes the jobs that come back from members unfinished, keeps them in their groups'
// queues as orphans, and gives them to members again.
type Redeliverer struct {
	orphanCount int    // in all groups
	redelivered uint64 // jobs, in all groups that there have been

	config   *Config
	phase    *phase
	store    *sampleStore
	groups   *Groups
	balancer *balancer
	drops    *dropLog
	links    *Links
	writer   *Writer
	backlog  *Backlog
}

// handleReturn acts on a return that says what became of a job. It reports false if no honest subscriber could have sent it.
func (r *Redeliverer) handleReturn(l *Link, jobs slab.Set, kind link.ReturnKind) (valid bool) {
	if l.group == nil || jobs.Len() != 1 {
		return false
	}
	id := jobs.First()
	if kind == link.Unpinned {
		return l.ledger.unpin(id)
	}
	if !l.ledger.owes(id) {
		return false
	}
	s := r.store.metaOf(id)
	switch kind {
	case link.Acknowledged:
	case link.Forfeited:
		r.retry(l, s, forfeited)
		r.drops.report()
	case link.Declined:
		r.requeue(l.group, s, asRedelivery)
	case link.Overflowed:
		r.drops.addOverflow(l.group, s)
		return l.ledger.settle(jobs)
	default:
		return false
	}
	l.ledger.pin(id) // the member goes on reading the job until it sends Unpinned
	return l.ledger.settle(jobs)
}

// takeBackJobs gives a group back the jobs of a member that has hung up. Once the jobs that the member
// had released or not read are off its ledger, the rest are those that it died holding. They stay
// on that ledger, for the caller to settle.
func (r *Redeliverer) takeBackJobs(l *Link) {
	r.links.reclaimUnread(l)
	fault.At("group/reclaimed")
	for jobs := range l.ledger.owed.sets() {
		for id := range jobs.All() {
			r.retry(l, r.store.metaOf(id), diedHolding)
		}
	}
	r.scheduleCheck(l.group)
	r.drops.report()
}

// failure is how a member failed at a job.
type failure uint8

const (
	diedHolding failure = iota
	forfeited
)

// retry counts a member's failure at a job. It requeues the job, or drops it if that was its last try.
func (r *Redeliverer) retry(l *Link, s *sampleMeta, how failure) {
	g := l.group
	j := s.markGiven(g.name)
	j.failures++
	switch {
	case j.failures >= r.config.MaxDeaths:
		r.drops.addPoisoned(g, s, how)
	case how == forfeited && len(g.members) > 1:
		r.requeueIn(g.findOrAddQueue(s.priority, l.subscriber), s, asRedelivery)
	default:
		r.requeue(g, s, asRedelivery)
	}
}

// requeue makes a sample an orphan of a group. The group gets a reference of its own to the payload.
func (r *Redeliverer) requeue(g *group, s *sampleMeta, redelivered bool) {
	r.requeueIn(g.queue(s.priority), s, redelivered)
}

func (r *Redeliverer) requeueIn(q *groupQueue, s *sampleMeta, redelivered bool) {
	g := q.group
	q.addOrphan(orphan{s, redelivered})
	s.payload.Retain()
	r.chargeOrphan(g, s)
	s.markGiven(g.name)
	r.scheduleCheck(g)
}

// chargeOrphan enters an orphan in its group's ledger, which takes over a reference to it.
func (r *Redeliverer) chargeOrphan(g *group, s *sampleMeta) {
	r.orphanCount++
	g.orphanLedger.charge(s.set(), s.payload.Footprint())
}

// settleOrphan takes an orphan off its group's ledger, and drops that reference.
func (r *Redeliverer) settleOrphan(g *group, s *sampleMeta) {
	r.orphanCount--
	g.orphanLedger.settle(s.set())
}

// redeliver gives orphans to the members that have room.
func (r *Redeliverer) redeliver(round uint64) {
	for _, g := range r.groups.all {
		for _, q := range g.queues {
			r.redeliverOldest(q, round)
			if r.config.Wildcard && q.otherKeysMayMove(round) {
				r.redeliverAny(q, round)
			}
		}
	}
}

// redeliverOldest sends a queue's orphans in order, until one finds no member with room.
func (r *Redeliverer) redeliverOldest(q *groupQueue, round uint64) {
	q.sortOrphans()
	for len(q.orphans) > 0 {
		if sent := r.send(q, q.orphans[0], round); !sent {
			return
		}
		q.orphans = q.orphans[1:]
	}
}

// otherKeysMayMove reports whether a member that has not been found full matches some orphan. Members
// may subscribe to different keys, so that can be true even though the oldest orphan has to wait.
func (q *groupQueue) otherKeysMayMove(round uint64) bool {
	isFull := func(ln *Lane) bool { return ln.priority == q.priority && ln.fullInRound == round }
	for _, t := range q.group.members {
		if t.link != nil && slices.ContainsFunc(t.link.lanes, isFull) {
			continue
		}
		if q.hasOrphanFor(t) {
			return true
		}
	}
	return false
}

// redeliverAny tries each of a queue's orphans, and keeps those that find no member with room.
func (r *Redeliverer) redeliverAny(q *groupQueue, round uint64) {
	tried := len(q.orphans) // sending reclaims, which can append more
	kept := 0
	for i := range tried {
		o := q.orphans[i]
		if sent := r.send(q, o, round); !sent {
			q.orphans[kept] = o
			kept++
		}
	}
	q.orphans = slices.Delete(q.orphans, kept, tried)
}

// send gives an orphan to a member that has room, and reports whether there was one. The caller removes it from the queue.
func (r *Redeliverer) send(q *groupQueue, o orphan, round uint64) bool {
	g, s := q.group, o.sample
	for {
		ln, room := r.balancer.choose(q, s.topic.key, round, orphanedJob)
		if room == 0 {
			return false
		}
		// It leaves the group's ledger first, since the member can give it back within the send.
		s.payload.Retain()
		r.settleOrphan(g, s)
		outcome := r.writer.sendTo(ln, s, o.redelivered)
		if outcome.Reached == 0 && !ln.link.ledger.owes(s.payload.ID()) { // the member has left
			r.chargeOrphan(g, s)
			continue
		}
		r.store.release(s.set())
		if fault.Enabled {
			fault.At("group/redelivered")
		}
		if o.redelivered {
			g.redelivered++
			r.redelivered++
		}
		return true
	}
}

// scheduleCheck has the next Step look for jobs of a group that have no member left to go to.
func (r *Redeliverer) scheduleCheck(g *group) {
	if !g.needsCheck && *r.phase == running {
		g.needsCheck = true
		r.config.StartRedelivery()
	}
}

// Step drops the orphans that have no member left to go to, and sends what it can of the others. It reports
// whether any orphan or delivery has moved. The caller must have caught up with the session's generation,
// since a successor may have been declared before the last member went.
func (r *Redeliverer) Step() (moved bool) {
	if len(r.groups.all) == 0 {
		return false
	}
	waiting := r.orphanCount + len(r.backlog.pending)
	for _, g := range r.groups.all {
		if g.needsCheck {
			g.needsCheck = false
			r.dropOrphans(g, NoMember, g.canTake)
		}
	}
	r.backlog.Advance()
	r.drops.report()
	r.groups.removeUnused()
	return waiting != r.orphanCount+len(r.backlog.pending)
}

// HasWork reports whether Step may have something to do, now or at a subscriber's next flag. That is so while
// an orphan waits for room, a check is due, or a member that is leaving may close with jobs unread.
func (r *Redeliverer) HasWork() bool {
	if *r.phase != running {
		return false
	}
	needsCheck := func(g *group) bool { return g.needsCheck }
	isLeavingMember := func(l *Link) bool { return l.group != nil && l.target == nil && l.mayStillRead() }
	return r.orphanCount > 0 || slices.ContainsFunc(r.groups.all, needsCheck) || slices.ContainsFunc(r.links.all, isLeavingMember)
}

// Arm asks subscribers to flag the publisher when they make room, if any orphan waits for that.
func (r *Redeliverer) Arm() {
	if r.orphanCount > 0 {
		r.links.Arm()
	}
}

// dropOrphans drops a group's orphans, other than those whose keys are to be kept.
func (r *Redeliverer) dropOrphans(g *group, cause DropCause, keep func(key string) bool) {
	for _, q := range g.queues {
		q.orphans = slices.DeleteFunc(q.orphans, func(o orphan) bool {
			if keep(o.sample.topic.key) {
				return false
			}
			r.drops.add(g, o.sample, cause)
			r.settleOrphan(g, o.sample)
			return true
		})
	}
}

// hangUpOn closes the connection to a member as the publisher closes. It takes back what the member has
// given up, and returns how many jobs that still has.
func (r *Redeliverer) hangUpOn(l *Link) (unfinishedJobs int) {
	if l.sender.HungUp() {
		r.takeBackJobs(l)
		return 0
	}
	// Pairs with Receiver.WakePublisher and Receiver.HungUp, which follow the member's stores:
	// either the loads below find what it gave up, or it learns that nobody will.
	l.sender.HangUp()
	r.links.reclaimFrom(l)
	if l.sender.SubscriberState() == link.Closed {
		r.links.reclaimUnread(l)
	}
	return l.ledger.count
}

// dropAll drops every orphan, as the publisher closes.
func (r *Redeliverer) dropAll() {
	for _, g := range r.groups.all {
		r.dropOrphans(g, PublisherClosed, func(string) bool { return false })
	}
	r.drops.report()
}
