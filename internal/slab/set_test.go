package slab_test

import (
	"math/rand/v2"
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestASetCountsAsItsBuffersWould(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	for range 200 {
		p := newPool(slab.PageSize)
		var all slab.Set
		references, footprints := map[slab.ID]int{}, map[slab.ID]int{}
		for loan, err := p.Loan(random.IntN(300)); err == nil && random.IntN(40) > 0; loan, err = p.Loan(random.IntN(300)) {
			b := loan.Share()
			all.Units |= b.ID().Set().Units
			references[b.ID()], footprints[b.ID()] = 1, b.Footprint()
		}
		loaned := p.Loans.Bytes()
		for all.Units != 0 {
			some, bytes := slab.Set{Units: all.Units & random.Uint64()}, 0
			for id := range some.All() {
				bytes += footprints[id]
			}
			testkit.Equal(t, "bytes", p.FootprintOf(some), bytes)
			step, freed := -1, slab.Set{}
			if random.IntN(3) == 0 {
				step = 1
				p.Retain(some)
			} else {
				freed = p.Release(some)
			}
			for id := range some.All() {
				references[id] += step
				testkit.Equal(t, "references", p.References(id), references[id])
				testkit.Equal(t, "freed", freed.Units&id.Set().Units != 0, references[id] == 0)
			}
			all.Units &^= freed.Units
			testkit.Equal(t, "in use", p.InUse(), loaned+p.FootprintOf(all))
		}
	}
}

func TestLoansAreCutInRows(t *testing.T) {
	p := newPool(4 * slab.PageSize)
	first := testkit.Must(p.Loan(100))
	loans := make([]slab.Loan, 3)
	testkit.Equal(t, "cut", p.CutAll(200, loans), 3)
	for i, l := range loans {
		testkit.Equal(t, "offset", l.Offset(), 128+256*i)
		testkit.Equal(t, "slow bits", first.Row().SlowBits(l), 0)
	}
	loans[0].Discard()
	loans[1].Trim(1, 2)
	for name, l := range map[string]slab.Loan{"stale": loans[0], "trimmed": loans[1], "large": testkit.Must(p.Loan(5000))} {
		testkit.Equal(t, name+" is in the row", first.Row().SlowBits(l) == 0, false)
	}
	loans[2].Truncate(7)
	span, size := loans[2].ShareInRow()
	testkit.Equal(t, "span and size", [2]int{int(span), size}, [2]int{10 | 3<<6, 7})
	testkit.Equal(t, "stale", loans[2].Stale(), true)
}

func TestKeptBuffersDoNotEachPinAPage(t *testing.T) {
	mem := make([]byte, 1024*slab.PageSize)
	p, reach := testkit.Must(slab.New(mem)), 0
	testkit.Must(p.Loan(len(mem))).Discard() // so that every page has been in use
	for i := range 64000 {
		loan := testkit.Must(p.Loan(64))
		reach = max(reach, loan.Offset())
		if i%64 != 0 {
			loan.Discard()
		}
	}
	if reach > 40*slab.PageSize {
		t.Errorf("%d bytes that are kept reach to %d", p.InUse(), reach)
	}
}
