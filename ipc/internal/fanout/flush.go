package fanout

import (
	"iter"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Debt is the samples that a flush waits for.
type Debt struct {
	groupsOnly bool
	samples    bitmap
}

// debtors yields the links, and each group for its orphans.
func (f *Fanout) debtors() iter.Seq[*Link] {
	return func(yield func(*Link) bool) {
		for _, l := range f.Links.all {
			if !yield(l) {
				return
			}
		}
		for _, g := range f.Groups.all {
			if !yield(&g.vacancy) {
				return
			}
		}
	}
}

// binds reports whether a flush waits for a link. A plain Ring may never be read.
func (d *Debt) binds(l *Link) bool { return l.group != nil || !d.groupsOnly && l.kind != link.Ring }

// BeginFlush returns what has been published to groups, and perhaps to FIFOs, and has not come back.
func (f *Fanout) BeginFlush(groupsOnly bool) *Debt {
	d := &Debt{groupsOnly: groupsOnly}
	f.Links.harvest()
	for l := range f.debtors() {
		if d.binds(l) {
			for s := range l.owes.sets() {
				d.samples.add(s)
			}
		}
	}
	f.store.debts = append(f.store.debts, d)
	return d
}

// EndFlush forgets a debt.
func (f *Fanout) EndFlush(d *Debt) {
	f.store.debts = slices.DeleteFunc(f.store.debts, func(other *Debt) bool { return other == d })
}

// Collect takes from a debt what has come back. It returns how many samples are
// left, and who has the most of them.
func (f *Fanout) Collect(d *Debt) (left int, who string) {
	f.Links.harvest()
	most := 0
	for l := range f.debtors() {
		if its := l.owes.common(d.samples); its > most && d.binds(l) {
			most, who = its, l.who
		}
	}
	for s := range d.samples.sets() {
		back := s
		for l := range f.debtors() {
			if d.binds(l) {
				back.Units &^= l.owes.within(s).Units
			}
		}
		d.samples.remove(back)
		left += s.Len() - back.Len()
	}
	return left, who
}
