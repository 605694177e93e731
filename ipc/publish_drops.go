package ipc

import (
	"fmt"
	"log/slog"
	"sync/atomic"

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

// dropReporter tells a publisher's user of the samples that groups lose: through OnDrop, or else
// in the log. Its methods run within the gate, so it calls the user's code from another goroutine.
type dropReporter struct {
	onDrop     func(Drop)
	logger     *slog.Logger
	callbacks  callbacks     // the publisher's Close waits for these
	unreported atomic.Uint64 // overflows for the next Drop's More
}

func (r *dropReporter) report(drops []fanout.Drop) {
	if r.onDrop == nil {
		r.log(drops)
		return
	}
	for _, d := range drops {
		if d.Cause == fanout.Overflow && r.callbacks.backlog() >= maxDropBacklog {
			r.unreported.Add(1)
			continue
		}
		r.callbacks.add(func() {
			r.onDrop(Drop{
				Group:      d.Group,
				Key:        d.Key,
				Sequence:   d.Sequence,
				Attachment: d.Attachment,
				Cause:      DropCause(d.Cause),
				More:       r.unreported.Swap(0),
			})
		})
	}
}

// log writes one line for each stretch of drops with the same group and cause.
func (r *dropReporter) log(drops []fanout.Drop) {
	for len(drops) > 0 {
		first := drops[0]
		n := 1
		for n < len(drops) && drops[n].Group == first.Group && drops[n].Cause == first.Cause {
			n++
		}
		r.warn("ipc: a group lost samples", "key", first.Key, "group", first.Group,
			"samples", n, "sequence", first.Sequence, "cause", describeDrop(first))
		drops = drops[n:]
	}
}

// describeDrop is [DropCause.String], but tells a forfeit from a death.
func describeDrop(d fanout.Drop) string {
	switch {
	case d.Forfeited:
		return "members forfeited them"
	case d.Cause == fanout.Poisoned:
		return "members died holding them"
	}
	return DropCause(d.Cause).String()
}

// reportUnfinished warns of the jobs that members still have as the publisher closes. They are not
// lost yet, so there is nothing to tell an OnDrop.
func (r *dropReporter) reportUnfinished(key string, jobs int) {
	if jobs > 0 && r.onDrop == nil {
		r.warn("ipc: a publisher has closed with jobs unfinished, which are lost if their members go; call Flush first",
			"key", key, "jobs", jobs)
	}
}

func (r *dropReporter) warn(message string, args ...any) {
	r.callbacks.add(func() { r.logger.Warn(message, args...) })
}
