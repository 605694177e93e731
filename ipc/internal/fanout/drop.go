package fanout

import (
	"bytes"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// DropCause is why a group lost a sample. Its values are those of ipc.DropCause.
type DropCause uint8

// The causes.
const (
	Poisoned DropCause = iota + 1
	NoMember
	PublisherClosed
	Overflow
)

// Drop is a sample that was published to a group, and that no member will finish.
type Drop struct {
	Group, Key string
	Sequence   uint64
	Attachment []byte
	Cause      DropCause
	Forfeited  bool // and not a death, at its last try
}

// lose counts a sample that the caller is about to let go of, and returns its report.
func (d *Dispatcher) lose(g *group, s *sample, cause DropCause) *Drop {
	drop := Drop{Group: g.name, Key: s.topic.key, Sequence: s.sequence, Cause: cause}
	if s.envelope.Valid() {
		_, attachment, _ := link.SplitEnvelope(s.envelope.Bytes())
		drop.Attachment = bytes.Clone(attachment)
	}
	d.drops = append(d.drops, drop)
	d.countDrop(g, s)
	return &d.drops[len(d.drops)-1]
}

func (d *Dispatcher) countDrop(g *group, s *sample) {
	s.give(g.name)
	g.dropped++
	d.dropped++
}

// overflow counts a job that its members had no room for. That can be most of a fast
// stream, so only a group's first is reported, unless every drop is wanted.
func (d *Dispatcher) overflow(g *group, s *sample) {
	if g.overflowed && !d.f.config.EveryDrop {
		d.countDrop(g, s)
		return
	}
	g.overflowed = true
	d.lose(g, s, Overflow)
	d.reportDrops()
}

func (d *Dispatcher) dropOrphans(g *group, cause DropCause, doomed func(*sample) bool) {
	for _, seat := range g.vacancy.lanes {
		seat.orphans = slices.DeleteFunc(seat.orphans, func(o orphan) bool {
			if !doomed(o.sample) {
				return false
			}
			d.lose(g, o.sample, cause)
			d.disown(g, o.sample)
			return true
		})
	}
}

// close drops every orphan.
func (d *Dispatcher) close() {
	for _, g := range d.all {
		d.dropOrphans(g, PublisherClosed, func(*sample) bool { return true })
	}
	d.reportDrops()
}

func (d *Dispatcher) reportDrops() {
	if drops := d.drops; len(drops) > 0 {
		fault.At("group/dropped")
		d.drops = nil
		d.f.config.Dropped(drops)
	}
}
