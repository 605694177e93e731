package fanout

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// UnlinkedRings is the Rings that have to do without a link, because one end is short of descriptors or
// mappings. That fails no publish. Such a Ring misses the samples, and its miss counter says how many.
type UnlinkedRings struct {
	all []*Target // replaced and never edited, since a walk can remove one

	config      *Config
	targets     *Targets
	links       *Links
	router      *Router
	writer      *Writer
	redeliverer *Redeliverer
	drops       *dropLog
	replayer    *replayer
}

// linkFailure is the state of one Ring that does without a link.
type linkFailure struct {
	address         link.Address // without a connection
	cause           error
	missed          uint64
	missedAfter     uint64 // the last sequence before it began to miss samples
	maxPendingLinks int
	tries           int
	retryAt         int64
}

// After some failures in a row, a publish that would try again makes no system call for a while.
const (
	eagerTries = 16
	retryPause = 10 * time.Millisecond
)

// add has a Ring do without a link, or removes its target if its session has gone.
// It fails only if the Ring's misses could not be counted either.
func (u *UnlinkedRings) add(t *Target, cause error) error {
	if t.linkFailure != nil {
		t.linkFailure.cause = cause
		return nil
	}
	address, err := t.Address()
	if errors.Is(err, errs.ErrGone) || domain.IsCorrupt(err) {
		u.targets.remove(t)
		return nil
	}
	if err != nil {
		return err
	}
	t.linkFailure = &linkFailure{
		address:         address,
		cause:           cause,
		missedAfter:     u.writer.sequence,
		maxPendingLinks: u.targets.MaxPendingLinks(),
	}
	u.all = append(slices.Clip(u.all), t)
	delete(u.targets.linkDue, t)
	if t.group != nil {
		u.redeliverer.scheduleCheck(t.group)
	}
	u.router.invalidate()
	u.config.StartLinkRetries()
	return nil
}

// remove forgets a target, if it is an unlinked Ring.
func (u *UnlinkedRings) remove(t *Target) {
	if t.linkFailure != nil {
		_ = u.detach(t).address.Control.Close()
	}
}

// detach forgets an unlinked Ring and returns its state, whose control block the caller must close.
func (u *UnlinkedRings) detach(t *Target) *linkFailure {
	failure := t.linkFailure
	t.linkFailure = nil
	u.all = slices.DeleteFunc(slices.Clone(u.all), func(other *Target) bool { return other == t })
	return failure
}

// close tells each Ring, through its miss counter, how the publisher has ended.
func (u *UnlinkedRings) close(state link.State) {
	for _, t := range u.all {
		t.linkFailure.address.Misses.AddEnd(u.config.Source, state == link.Ended)
		u.remove(t)
	}
}

// countMiss counts a sample that was routed while the target had no link.
func (u *UnlinkedRings) countMiss(t *Target, s *sampleMeta) {
	switch {
	case t.link != nil && u.config.History > 0: // Backlog.include has added the new link to the delivery
		return
	case t.link != nil:
		u.links.skip(t.link)
	case t.linkFailure != nil:
		t.linkFailure.missed++
		t.linkFailure.address.Misses.AddMissed(1)
	}
	if t.group != nil {
		u.drops.addOverflow(t.group, s)
	}
}

// retryBeforePublish tries to link each Ring whose session says that it has room.
func (u *UnlinkedRings) retryBeforePublish() {
	for _, t := range u.all {
		failure := t.linkFailure
		if failure == nil || failure.address.CheckRingAdmission(failure.maxPendingLinks) != nil {
			continue
		}
		failure.tries++
		if failure.tries > eagerTries {
			now := clock.Now()
			if now < failure.retryAt {
				continue
			}
			failure.retryAt = now + int64(retryPause)
		}
		_ = u.targets.makeLink(t) // it cannot fail for a Ring that does without already
	}
}

// Retry is the session's periodic look at the Rings. It removes those whose sessions have died, and
// tries to link the others if this process has room.
func (u *UnlinkedRings) Retry(processHasRoom bool) {
	for _, t := range u.all {
		failure := t.linkFailure
		if t.Peer.DeadCached() { // with no link, nothing else tells
			u.targets.remove(t)
		} else if cause := failure.address.CheckRingAdmission(failure.maxPendingLinks); cause != nil {
			failure.cause = cause
		} else if processHasRoom {
			_ = u.targets.makeLink(t) // it cannot fail for a Ring that does without already
		}
	}
}

// resume sends a Ring that has got a link at last its history, and takes the samples that this
// makes up for off its miss counter.
func (u *UnlinkedRings) resume(t *Target, history []*sampleMeta) {
	failure := u.detach(t)
	history = slices.DeleteFunc(history, t.formerLink.carried)
	var recovered uint64
	for _, s := range history {
		if s.sequence > failure.missedAfter && t.group == nil && recovered < failure.missed {
			recovered++
		}
	}
	t.link.skipped = failure.missed - recovered
	u.replayer.replay(t.link, history, t.hasHistoryOf)
	failure.address.Misses.AddMissed(-int(recovered))
	_ = failure.address.Control.Close()
}

// FirstFailure returns one Ring that has no link, and why. The cause is nil if there is none.
func (u *UnlinkedRings) FirstFailure() (who string, cause error) {
	if len(u.all) == 0 {
		return "", nil
	}
	return u.all[0].Who, u.all[0].linkFailure.cause
}

// formerLink says which samples went over a link that was given up. History must not send those again.
type formerLink struct {
	lastSequence uint64
	exprs        []*keyexpr.Matcher
}

func (f *formerLink) carried(s *sampleMeta) bool {
	return s.sequence <= f.lastSequence && matchesAny(f.exprs, s.topic.key)
}

var errShed = errors.New("the publisher's process is near its RLIMIT_NOFILE (ulimit -n) or its limit on mappings, and has given up the link")

// ShedLink gives up the link to one Ring, to make room for what cannot do without, and reports whether there was one.
func (u *UnlinkedRings) ShedLink() bool {
	t := u.newestIdleRing()
	if t == nil {
		return false
	}
	err := u.add(t, errShed)
	if err != nil || t.linkFailure == nil {
		return false
	}
	l := t.link
	t.formerLink = formerLink{u.writer.sequence, slices.Collect(maps.Values(t.exprs))}
	for _, ln := range l.lanes {
		u.links.evictAllBut(ln, 0)
	}
	u.links.finish(l, link.Suspended)
	u.links.reclaimFrom(l)
	if l.ledger.bytes == 0 { // or else it has just taken a sample, and hangs up after the release
		u.links.disconnect(l)
	}
	return true
}

// newestIdleRing returns the linked Ring that came last, or nil. It leaves out those
// that hold samples, whose links would have to stay.
func (u *UnlinkedRings) newestIdleRing() (newest *Target) {
	for _, l := range u.links.all {
		if l.target == nil || l.kind != link.Ring || newest != nil && l.target.order < newest.order {
			continue
		}
		unread := 0
		for _, ln := range l.lanes {
			unread += ln.out.Len()
		}
		u.links.reclaimFrom(l) // which may cut it off
		holdsSamples := l.ledger.count > unread || len(l.ledger.pins) > 0
		if !holdsSamples && l.target != nil {
			newest = l.target
		}
	}
	return newest
}
