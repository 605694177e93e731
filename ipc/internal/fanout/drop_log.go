package fanout

import (
	"bytes"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// DropCause is why a group lost a sample. Package ipc documents the values.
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
	Forfeited  bool // it was Poisoned, and its last try ended in a forfeit and not a death
}

// dropLog counts the jobs that groups lose, and collects them for [Config].OnDrops.
type dropLog struct {
	unreported []Drop
	total      uint64 // in all groups that there have been

	config *Config
}

// add records that a group has lost a sample, which the caller is about to release. A call of report must follow.
func (d *dropLog) add(g *group, s *sampleMeta, cause DropCause) {
	drop := Drop{Group: g.name, Key: s.topic.key, Sequence: s.sequence, Cause: cause}
	if s.envelope.Valid() {
		_, attachment, _ := link.SplitEnvelope(s.envelope.Bytes())
		drop.Attachment = bytes.Clone(attachment)
	}
	d.unreported = append(d.unreported, drop)
	d.count(g, s)
}

// addPoisoned is add for a job that has failed for the last time.
func (d *dropLog) addPoisoned(g *group, s *sampleMeta, how failure) {
	d.add(g, s, Poisoned)
	d.unreported[len(d.unreported)-1].Forfeited = how == forfeited
}

// addOverflow records and reports a job that the members had no room for. That can be most of a fast
// stream, so after a group's first it is only counted, unless every drop is to be reported.
func (d *dropLog) addOverflow(g *group, s *sampleMeta) {
	if g.hasOverflowed && !d.config.ReportEveryDrop {
		d.count(g, s)
		return
	}
	g.hasOverflowed = true
	d.add(g, s, Overflow)
	d.report()
}

func (d *dropLog) count(g *group, s *sampleMeta) {
	s.markGiven(g.name)
	g.dropped++
	d.total++
}

// report hands over the drops that have been added since its last call.
func (d *dropLog) report() {
	if drops := d.unreported; len(drops) > 0 {
		fault.At("group/dropped")
		d.unreported = nil
		d.config.OnDrops(drops)
	}
}
