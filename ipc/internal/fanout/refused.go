package fanout

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// refusal is the state of a Ring that could not be linked. That fails no publish: the Ring
// misses the samples, which are counted on its session's board.
type refusal struct {
	at      link.Address // without a connection
	cause   error
	missed  uint64
	since   uint64 // the sequence after which it has missed them
	mayWait int
	tries   int
	retryAt int64
}

// After some failures in a row, a publish that would try again makes no system call for a while.
const (
	eagerTries = 16
	retryPause = 10 * time.Millisecond
)

// refuse follows a failure to link a Ring. It fails only if misses could not be counted either.
func (r *Router) refuse(t *Target, cause error) error {
	if t.refusal != nil {
		t.refusal.cause = cause
		return nil
	}
	at, err := t.Address()
	if errors.Is(err, errs.ErrGone) || domain.IsCorrupt(err) {
		r.drop(t)
		return nil
	} else if err != nil {
		return err
	}
	t.refusal, r.refused = &refusal{at: at, cause: cause, since: r.f.Writer.sequence, mayWait: r.MayWait()}, append(slices.Clip(r.refused), t)
	delete(r.unlinked, t)
	if t.group != nil {
		r.f.Groups.shake(t.group)
	}
	r.reroute()
	r.f.config.Refused()
	return nil
}

// Address maps the board of the target's session, for the caller to close.
func (t *Target) Address() (at link.Address, err error) {
	if at.Control, err = t.Peer.OpenControl(); err == nil {
		at.Waiter, at.Misses = t.Waiter, at.Control.MissCounter(t.Waiter, t.ID)
	}
	return at, err
}

func (r *Router) endRefusal(t *Target) {
	if t.refusal != nil {
		_ = t.refusal.at.Control.Close()
		r.forgetRefusal(t)
	}
}

func (r *Router) forgetRefusal(t *Target) {
	t.refusal = nil
	r.refused = slices.DeleteFunc(slices.Clone(r.refused), func(other *Target) bool { return other == t })
}

// retryPromptly precedes a publish.
func (r *Router) retryPromptly() {
	for _, t := range r.refused {
		refusal := t.refusal
		if refusal == nil || refusal.at.CheckRingAdmission(refusal.mayWait) != nil {
			continue
		}
		if refusal.tries++; refusal.tries > eagerTries {
			now := clock.Now()
			if now < refusal.retryAt {
				continue
			}
			refusal.retryAt = now + int64(retryPause)
		}
		_ = r.f.Links.connect(t) // for a target that is refused already, it cannot fail
	}
}

// miss counts a sample that was routed while the target had no link.
func (r *Router) miss(t *Target, s *sample) {
	switch {
	case t.link != nil && r.f.config.History > 0: // the new link was included in the delivery
		return
	case t.link != nil:
		r.f.Links.skip(t.link)
	case t.refusal != nil:
		t.refusal.missed++
		t.refusal.at.Misses.AddMissed(1)
	}
	if t.group != nil {
		r.f.Groups.overflow(t.group, s)
	}
}

// MayWait returns how many links may wait for each Ring's session.
func (r *Router) MayWait() int {
	sessions := map[*domain.Peer]bool{}
	for _, t := range r.byID {
		if t.Queue == link.Ring && !t.Peer.Local {
			sessions[t.Peer] = true
		}
	}
	return link.MaxPendingLinks(len(sessions))
}

// Refused reports whether the target is a Ring that does without a link.
func (t *Target) Refused() bool { return t.refusal != nil }

// RetryRefused is for a session's upkeep. It tries to link only if the process has room.
func (r *Router) RetryRefused(hasRoom bool) {
	for _, t := range r.refused {
		if t.Peer.DeadCached() { // with no link, nothing else tells
			r.drop(t)
		} else if cause := t.refusal.at.CheckRingAdmission(t.refusal.mayWait); cause != nil {
			t.refusal.cause = cause
		} else if hasRoom {
			_ = r.f.Links.connect(t) // for a target that is refused already, it cannot fail
		}
	}
}

// replayAfterRefusal gives a target's new link its history, and takes what that makes up for off the tally.
func (r *Router) replayAfterRefusal(t *Target, history []*sample) {
	l, refusal, recovered := t.link, *t.refusal, uint64(0)
	history = slices.DeleteFunc(history, t.shed.had)
	for _, s := range history {
		if s.sequence > refusal.since && t.group == nil && recovered < refusal.missed {
			recovered++
		}
	}
	l.skipped = refusal.missed - recovered
	r.forgetRefusal(t)
	r.f.replay(l, history, t.served)
	refusal.at.Misses.AddMissed(-int(recovered))
	_ = refusal.at.Control.Close()
}

// shedding is what a target had of a link that was given up, and must not get again.
type shedding struct {
	sequence uint64
	exprs    []*keyexpr.Matcher
}

func (s *shedding) had(sample *sample) bool {
	return sample.sequence <= s.sequence && matchesAny(s.exprs, sample.topic.key)
}

// ShedRing gives up the link to the Ring that came last, to make room for what cannot do without, and
// reports whether there was one. It passes over those that hold samples, whose links would have to stay.
func (r *Router) ShedRing() bool {
	var newest *Target
	for _, l := range r.f.Links.all {
		if l.target == nil || l.kind != link.Ring || newest != nil && l.target.order < newest.order {
			continue
		}
		if !r.f.Links.holdsAny(l) && l.target != nil {
			newest = l.target
		}
	}
	if newest == nil || r.refuse(newest, errShed) != nil || newest.refusal == nil {
		return false
	}
	l := newest.link
	newest.shed = shedding{r.f.Writer.sequence, slices.Collect(maps.Values(newest.exprs))}
	for _, ln := range l.lanes {
		r.f.Links.takeBackEvicted(ln, ln.out.Ring.Keep(0))
	}
	r.f.Links.finish(l, link.Suspended)
	if r.f.Links.harvestLink(l); l.bytes == 0 { // or else it has just taken one, and hangs up after the release
		r.f.Links.disconnect(l)
	}
	return true
}

func (ls *Links) holdsAny(l *Link) bool {
	unread := 0
	for _, ln := range l.lanes {
		unread += ln.out.Len()
	}
	ls.harvestLink(l)
	return l.count > unread || len(l.pins) > 0
}

var errShed = errors.New("the publisher's process is near its RLIMIT_NOFILE (ulimit -n) or its limit on mappings, and has given up the link")

// Refusal returns why some Ring has no link, if one has none.
func (r *Router) Refusal() (who string, cause error) {
	if len(r.refused) == 0 {
		return "", nil
	}
	return r.refused[0].Who, r.refused[0].refusal.cause
}

func (r *Router) reportRefused() (unlinked []inspect.UnlinkedRing) {
	for _, t := range r.refused {
		unlinked = append(unlinked, inspect.UnlinkedRing{
			Subscriber: inspect.ID(t.ID), Who: t.Who, Missed: t.refusal.missed, Cause: t.refusal.cause.Error(),
		})
	}
	return unlinked
}
