package slab

import (
	"cmp"
	"math/bits"
	"slices"
)

// Loans returns the number of loans that are neither shared nor discarded. It takes
// time in proportion to the most that there have been at once, as Loaned does.
func (p *Pool) Loans() (loans int) {
	p.eachLoan(func(*record) { loans++ })
	return loans
}

func (p *Pool) eachLoan(visit func(*record)) {
	for _, records := range [][]*record{p.records, p.outdated} {
		for _, r := range records {
			if r.tag != 0 {
				visit(r)
			}
		}
	}
}

// Lending reports whether there is any such loan. Asking again as each ends costs little.
func (p *Pool) Lending() bool {
	for range p.records {
		if p.nextRecord().tag != 0 {
			return true
		}
		p.turn++
	}
	return p.lendsOutdated()
}

// Loaned returns the bytes that those loans occupy.
func (p *Pool) Loaned() (bytes int) {
	p.eachLoan(func(r *record) { bytes += r.buffer().Footprint() })
	return bytes
}

// Reserved returns the bytes that reserved buffers occupy.
func (p *Pool) Reserved() (bytes int) {
	for _, b := range p.reserved {
		bytes += b.Footprint()
	}
	return bytes
}

// SizeClass is a pool's buffers of one footprint.
type SizeClass struct {
	Size    int // the footprint
	Slabs   int // blocks that have such a buffer
	Buffers int // that those blocks could hold
	InUse   int // buffers that are loaned or shared
}

// Classes describes the buffers that are in use, smallest first. It looks at every one.
func (p *Pool) Classes() (classes []SizeClass) {
	for _, b := range p.blocks {
		var counted uint64 // a bit for each length in units
		for starts := b.starts; starts != 0; starts &= starts - 1 {
			units := bits.OnesCount64(p.unitsOf(b, starts&-starts))
			i, found := slices.BinarySearchFunc(classes, units*b.stride, func(c SizeClass, size int) int { return cmp.Compare(c.Size, size) })
			if !found {
				classes = slices.Insert(classes, i, SizeClass{Size: units * b.stride})
			}
			classes[i].InUse++
			if counted&(1<<(units-1)) == 0 {
				counted |= 1 << (units - 1)
				classes[i].Slabs++
				classes[i].Buffers += bits.OnesCount64(b.all) / units
			}
		}
	}
	return classes
}
