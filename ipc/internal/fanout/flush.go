package fanout

import (
	"iter"
	"math/bits"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// Debt is the samples that a flush still waits for, a bit for each ID.
type Debt struct {
	groupsOnly bool
	owes, now  []uint64
	samples    []owedSample // by ID, from the first that may still be owed
}

// owedSample tells a sample from later ones that get its buffer.
type owedSample struct {
	id         pool.ID
	generation uint64
}

// debtors yields the links, and each group for its orphans.
func (f *Fanout) debtors() iter.Seq[*Link] {
	return func(yield func(*Link) bool) {
		for _, l := range f.links {
			if !yield(l) {
				return
			}
		}
		for _, g := range f.groups.all {
			if !yield(&g.vacancy) {
				return
			}
		}
	}
}

// binds reports whether a flush waits for a link. A plain Ring may never be read.
func (d *Debt) binds(l *Link) bool { return l.group != nil || !d.groupsOnly && l.kind != link.Ring }

// Owed returns what has been published to groups, and perhaps to FIFOs, and has not come back.
func (f *Fanout) Owed(groupsOnly bool) Debt {
	d := Debt{groupsOnly: groupsOnly}
	f.harvest()
	for l := range f.debtors() {
		if !d.binds(l) {
			continue
		}
		for i, word := range l.owes {
			if i == len(d.owes) {
				d.owes = append(d.owes, 0)
			}
			d.owes[i] |= word
		}
	}
	for i, word := range d.owes {
		for ; word != 0; word &= word - 1 {
			id := pool.ID(i*64 + bits.TrailingZeros64(word))
			d.samples = append(d.samples, owedSample{id, f.payloads.Buffers(id, 1).Generation()})
		}
	}
	d.now = make([]uint64, len(d.owes))
	return d
}

// Collect takes from a debt what has come back. It returns how many samples are
// left, and who has the most of them.
func (f *Fanout) Collect(d *Debt) (left int, who string) {
	f.harvest()
	clear(d.now)
	most := 0
	for l := range f.debtors() {
		if !d.binds(l) {
			continue
		}
		its := 0
		for i := range min(len(l.owes), len(d.owes)) {
			d.now[i] |= l.owes[i] & d.owes[i]
			its += bits.OnesCount64(l.owes[i] & d.owes[i])
		}
		if its > most {
			most, who = its, l.who
		}
	}
	d.owes, d.now = d.now, d.owes
	// Another goroutine may have reused a buffer since the last look. One sample
	// that is truly owed keeps the flush waiting, so the rest can be checked later.
	for ; len(d.samples) > 0; d.samples = d.samples[1:] {
		s := d.samples[0]
		word, mask := row(s.id, 1)
		if d.owes[word]&mask != 0 && f.payloads.Buffers(s.id, 1).Generation() == s.generation {
			break
		}
		d.owes[word] &^= mask
	}
	for _, word := range d.owes {
		left += bits.OnesCount64(word)
	}
	return left, who
}
