package fanout

import (
	"errors"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// refusal is the state of a Ring that could not be linked. That fails no publish: the Ring
// misses the samples, which are counted on its session's board.
type refusal struct {
	at      link.Address // without a connection
	cause   error
	missed  uint64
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
	if errors.Is(err, errs.ErrGone) || domain.Corrupt(err) {
		r.drop(t)
		return nil
	} else if err != nil {
		return err
	}
	t.refusal, r.refused = &refusal{at: at, cause: cause}, append(slices.Clip(r.refused), t)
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
	if at.Board, err = t.Peer.OpenBoard(); err == nil {
		at.Slot, at.Tally = t.Slot, at.Board.Tally(t.Slot, t.ID)
	}
	return at, err
}

// endRefusal returns how many samples the target has missed meanwhile.
func (r *Router) endRefusal(t *Target) (missed uint64) {
	if t.refusal == nil {
		return 0
	}
	missed = t.refusal.missed
	_ = t.refusal.at.Board.Close()
	t.refusal = nil
	r.refused = slices.DeleteFunc(slices.Clone(r.refused), func(other *Target) bool { return other == t })
	return missed
}

// retryRefused precedes a publish.
func (r *Router) retryRefused() {
	for _, t := range r.refused {
		refusal := t.refusal
		if refusal == nil || refusal.at.RingRefusal() != nil {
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
	case t.link != nil:
		r.f.Links.skip(t.link)
	case t.refusal != nil:
		t.refusal.missed++
		t.refusal.at.Tally.Miss()
	}
	if t.group != nil {
		r.f.Groups.overflow(t.group, s)
	}
}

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
