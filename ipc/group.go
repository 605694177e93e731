package ipc

import (
	"context"
	"fmt"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
)

// Drop is a sample that reached a group, and that no member will finish.
type Drop struct {
	Group, Key string
	Sequence   uint64
	Attachment []byte // a copy
	Cause      DropCause
	// More is how many further overflows there have been that get no call of their own,
	// since OnDrop was thousands of calls behind.
	More uint64
}

// DropCause is why a group lost a sample.
type DropCause uint8

// The causes.
const (
	DropPoisoned = DropCause(fanout.Poisoned)        // it was forfeited, or its member died holding it, MaxDeaths times
	DropNoMember = DropCause(fanout.NoMember)        // no member was left, and the group is not required
	DropClosed   = DropCause(fanout.PublisherClosed) // it still waited for a member when its publisher closed
	DropOverflow = DropCause(fanout.Overflow)        // a member's Ring let go of it, or a publish stopped waiting for room
)

func (c DropCause) String() string {
	switch c {
	case DropPoisoned:
		return "members died holding them, or forfeited them"
	case DropNoMember:
		return "no member is left"
	case DropClosed:
		return "the publisher closed before a member had room"
	case DropOverflow:
		return "no member had room"
	}
	return fmt.Sprintf("DropCause(%d)", uint8(c))
}

// maxDropBacklog bounds the memory that a slow OnDrop costs. Only overflows come without end.
const maxDropBacklog = 4096

// reportDrops runs within the gate.
func (p *Publisher) reportDrops(drops []fanout.Drop) {
	if p.onDrop != nil {
		for _, d := range drops {
			if d.Cause == fanout.Overflow && p.callbacks.backlog() >= maxDropBacklog {
				p.unreported.Add(1)
				continue
			}
			p.callbacks.add(func() {
				p.onDrop(Drop{d.Group, d.Key, d.Sequence, d.Attachment, DropCause(d.Cause), p.unreported.Swap(0)})
			})
		}
		return
	}
	for len(drops) > 0 {
		first, n := drops[0], 1
		for n < len(drops) && drops[n].Group == first.Group && drops[n].Cause == first.Cause {
			n++
		}
		p.warn("ipc: a group lost samples", "key", first.Key, "group", first.Group,
			"samples", n, "sequence", first.Sequence, "cause", exactCause(first))
		drops = drops[n:]
	}
}

func exactCause(d fanout.Drop) string {
	switch {
	case d.Forfeited:
		return "members forfeited them"
	case d.Cause == fanout.Poisoned:
		return "members died holding them"
	}
	return DropCause(d.Cause).String()
}

// reportUnfinished runs within the gate, as the publisher closes. The jobs are not
// lost yet, so there is nothing to tell an OnDrop.
func (p *Publisher) reportUnfinished(jobs int) {
	if jobs > 0 && p.onDrop == nil {
		p.warn("ipc: a publisher has closed with jobs unfinished, which are lost if their members go; call Flush first",
			"key", p.declaration.Key, "jobs", jobs)
	}
}

// warn logs as the session does, and Close waits for that.
func (p *Publisher) warn(message string, args ...any) {
	p.callbacks.add(func() { p.session.config.Logger.Warn(message, args...) })
}

// wakeTender runs within the gate. The tender redelivers on behalf of a user who
// makes no call, and lives only while there may be something to redeliver.
func (p *Publisher) wakeTender() {
	if p.tending {
		p.waiter.Notify()
		return
	}
	p.tending = true
	p.session.node.Go(func() {
		p.gate.Lock()
		defer p.gate.Unlock()
		p.waiter.SleepRechecking(context.Background(), &p.gate, p.out.Groups.Arm, func() (bool, time.Duration) {
			p.tend(p.sync(&p.gate))
			return !p.out.Groups.Restless(), 0
		})
		p.tending = false
	})
}

// tend follows a sync, and takes its result.
func (p *Publisher) tend(behind error) {
	if behind == nil && p.out.Groups.Tend() {
		p.waiter.Notify()
	}
}

// Unattended returns how many samples a publisher of one key has published while a group
// that once had members had none. With RequireGroup they would have waited.
func (p *Publisher) Unattended() uint64 {
	p.gate.Lock()
	defer p.gate.Unlock()
	return p.out.Groups.Unattended()
}
