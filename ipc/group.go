package ipc

import (
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/lane"
)

// Drop is a sample that reached a group, and that no member will finish.
type Drop struct {
	Group, Key string
	Sequence   uint64
	Attachment []byte // a copy
	Cause      DropCause
}

// DropCause is why a group lost a sample.
type DropCause uint8

// The causes.
const (
	DropPoisoned = DropCause(fanout.Poisoned)        // MaxDeaths members in turn died holding it
	DropNoMember = DropCause(fanout.NoMember)        // no member was left, and the group is not required
	DropClosed   = DropCause(fanout.PublisherClosed) // it still waited for a member when its publisher closed
)

func (c DropCause) String() string {
	switch c {
	case DropPoisoned:
		return "members died holding them"
	case DropNoMember:
		return "no member is left"
	case DropClosed:
		return "the publisher closed before a member had room"
	}
	return fmt.Sprintf("DropCause(%d)", uint8(c))
}

// Redelivered reports whether the sample was first given to another member of
// the group, which closed before reading it or died before releasing it. The work
// may thus have been done already. It panics on a stale sample.
func (s Sample) Redelivered() bool { return s.live().Redelivered() }

// Forfeit is Release for a member that is closing and cannot finish a sample. Its
// publisher gets the sample back once the member has closed and holds nothing
// else of that publisher's, and acts as if the member had died holding it. If the
// sample has another handle, Forfeit is just Release.
func (s Sample) Forfeit() {
	if s.held == nil {
		return
	}
	sub := s.subscriber()
	sub.gate.Enter()
	defer sub.gate.Leave()
	sub.queue.Forfeit(s.held, s.tag)
	sub.point.Notify()
}

func checkGroupName(setting, name string) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("%w: %s %q is not UTF-8", ErrInvalid, setting, name)
	}
	return checkRange("the length of "+setting, len(name), 0, maxName)
}

// checkGroup compares a member with the others that the session knows of, and
// needs its lock.
func (s *Subscriber) checkGroup(key string) error {
	own := &s.declaration
	if own.Group == "" {
		return nil
	}
	fault.At("group/comparing")
	if err := s.session.refresh(); err != nil {
		return err
	}
	for c := range s.session.view.Near(domain.Subscriber, key) {
		if c.Group == own.Group && (c.Queue != own.Queue || c.Patience != own.Patience) && intersects(c.Key, key) && !c.Peer.Dead() {
			return twoKinds{fmt.Errorf("%w: the group %q has a member on %q in session %s with %s, and this one has %s; "+
				"give all members one kind of queue", ErrIncompatible, own.Group, c.Key, c.Peer.Who, queueKind(&c.Endpoint), queueKind(own)), ErrInvalid}
		}
	}
	return nil
}

func queueKind(e *domain.Endpoint) string {
	name := map[lane.Kind]string{lane.Ring: "a Ring", lane.FIFO: "a FIFO", lane.Rendezvous: "a rendezvous"}[e.Queue]
	if e.Patience >= 0 {
		name += fmt.Sprintf(" that blocks at most %v", e.Patience)
	}
	return name
}

// reportDrops runs within the gate.
func (p *Publisher) reportDrops(drops []fanout.Drop, onDrop func(Drop)) {
	if onDrop != nil {
		go func() {
			for _, d := range drops {
				onDrop(Drop{d.Group, d.Key, d.Sequence, d.Attachment, DropCause(d.Cause)})
			}
		}()
		return
	}
	for len(drops) > 0 {
		first, n := drops[0], 1
		for n < len(drops) && drops[n].Group == first.Group && drops[n].Cause == first.Cause {
			n++
		}
		p.session.warn("ipc: a group lost samples", "key", first.Key, "group", first.Group,
			"samples", n, "sequence", first.Sequence, "cause", DropCause(first.Cause).String())
		drops = drops[n:]
	}
}

// wakeTender runs within the gate. The tender redelivers on behalf of a user who
// makes no call, and lives only while there may be something to redeliver.
func (p *Publisher) wakeTender() {
	if p.tending {
		p.point.Notify()
		return
	}
	p.tending = true
	p.session.background.Go(func() {
		p.gate.Lock()
		defer p.gate.Unlock()
		p.sleepArmed(context.Background(), &p.gate, p.out.ArmForOrphans, func() (bool, time.Duration) {
			p.tend(p.sync(&p.gate))
			return !p.out.Restless(), 0
		})
		p.tending = false
	})
}

// tend follows a sync, and takes its result.
func (p *Publisher) tend(behind error) {
	if behind == nil && p.out.Tend() {
		p.point.Notify()
	}
}

// Flush waits until every sample published before the call has been released or
// lost by each subscriber and group that it reached. Redelivery ends with the
// publisher, so call it before Close; [PublisherStats.Dropped] then tells whether
// groups finished everything. If the context ends first, the error wraps its error
// and names who has the most samples.
func (p *Publisher) Flush(ctx context.Context) (err error) {
	p.gate.Enter()
	defer p.gate.Leave()
	var (
		debt = p.out.Owed()
		left int
		who  string
	)
	done := func() bool {
		err = p.sync(p.gate.Owner())
		p.tend(err)
		left, who = p.out.Collect(&debt)
		return left == 0 || err != nil
	}
	if done() || mayWait(ctx) && p.spinUntil(pollPause, done) {
		return err
	}
	if mayWait(ctx) {
		p.sleepForRoom(ctx, func() (bool, time.Duration) { return done(), 0 })
	}
	if left == 0 || err != nil {
		return err
	}
	return fmt.Errorf("ipc: key %q: %d samples have not been released, most of them by %s: %w", p.claim.Key, left, who, ctx.Err())
}
