package fanout

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Flush is the samples that one call of Flush or FlushGroups waits for.
type Flush struct {
	groupsOnly bool
	awaited    bitmap
}

// Flushes keeps track of the flushes that are under way.
type Flushes struct {
	store  *sampleStore
	links  *Links
	groups *Groups
}

// waitsFor reports whether a flush waits for a link. A Ring that is in no group may never be read.
func (f *Flush) waitsFor(l *Link) bool { return l.group != nil || !f.groupsOnly && l.kind != link.Ring }

// eachLedger visits the ledgers that a flush waits for: those of some links, and of each group's orphans.
func (fs *Flushes) eachLedger(f *Flush, visit func(who string, l *ledger)) {
	for _, l := range fs.links.all {
		if f.waitsFor(l) {
			visit(l.who, &l.ledger)
		}
	}
	for _, g := range fs.groups.all {
		visit(g.who, &g.orphanLedger)
	}
}

// Begin starts a flush of what has been published to groups, and perhaps to FIFOs, and has not come back.
func (fs *Flushes) Begin(groupsOnly bool) *Flush {
	f := &Flush{groupsOnly: groupsOnly}
	fs.links.reclaim()
	fs.eachLedger(f, func(_ string, l *ledger) {
		for s := range l.owed.sets() {
			f.awaited.add(s)
		}
	})
	fs.store.flushes = append(fs.store.flushes, f)
	return f
}

// End forgets a flush.
func (fs *Flushes) End(f *Flush) {
	fs.store.flushes = slices.DeleteFunc(fs.store.flushes, func(other *Flush) bool { return other == f })
}

// Update stops a flush from waiting for what has come back. It returns how many samples
// are left, and who has the most of them.
func (fs *Flushes) Update(f *Flush) (left int, slowest string) {
	fs.links.reclaim()
	most := 0
	fs.eachLedger(f, func(who string, l *ledger) {
		if n := l.owed.countCommon(f.awaited); n > most {
			most, slowest = n, who
		}
	})
	for awaited := range f.awaited.sets() {
		returned := awaited
		fs.eachLedger(f, func(_ string, l *ledger) { returned.Units &^= l.owed.intersect(awaited).Units })
		f.awaited.remove(returned)
		left += awaited.Len() - returned.Len()
	}
	return left, slowest
}
