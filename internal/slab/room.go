package slab

import (
	"iter"
	"slices"
)

// These are for an owner that can make room, by dropping buffers or by moving them.

// Shortfall returns how many bytes of [Pool.Gain] it takes to serve a size that has just been refused.
func (p *Pool) Shortfall(size int) int {
	needed := p.Footprint(size)
	if p.fixed || size <= PageSize {
		return 1
	}
	if short := p.paged + needed - p.size; short > 0 {
		return short
	}
	return needed // the budget has room, and the arena none
}

// Fits reports whether the budget has room for the pages that a size would take by itself.
func (p *Pool) Fits(size int) bool {
	return !p.fixed && p.paged+roundUp(max(size, 1), PageSize) <= p.size
}

// WouldHaveGap reports whether freeing some buffers would leave room for a size in what is mapped now.
func (p *Pool) WouldHaveGap(buffers iter.Seq[Set], size int) bool {
	free := slices.Clone(p.arena.warm)
	for s := range buffers {
		if b := p.blockOf(s); s.Units == b.starts {
			free.add(extent{int32(b.offset / PageSize), int32(max(b.stride, PageSize) / PageSize)})
		}
	}
	gap, found := firstFit(free, p.arena.cold, int32(roundUp(size, PageSize)/PageSize))
	return found && int(gap.end())*PageSize <= len(p.mem)
}

// Gain returns what freeing some buffers would do for a loan of a size. A page that keeps
// any buffer counts for nothing, unless the loan would then fit beside that.
func (p *Pool) Gain(s Set, size int) int {
	if s.Units == 0 {
		return 0
	}
	b := p.blockOf(s)
	free := b.free | p.unitsOf(b, s.Units)
	switch {
	case p.fixed || s.Units == b.starts:
		return max(b.stride, PageSize)
	case size <= PageSize && longestHole(free) >= int(p.Units(max(size, 1))):
		return PageSize
	}
	return 0
}

// Sole reports whether some buffers are all that their block has, with one reference each.
// If so it returns the bytes of the block's pages.
func (p *Pool) Sole(s Set) (bytes int, sole bool) {
	b := p.blockOf(s)
	for _, digit := range b.extra {
		if digit != 0 {
			return 0, false
		}
	}
	return max(b.stride, PageSize), s.Units == b.starts
}

// Repack lends up to a page, for a copy of a buffer that is about to be released. It comes
// right after the last loan or else from an empty page, even if the budget has none. It fails
// in a fixed pool, and if the arena cannot grow.
func (p *Pool) Repack(size int) (Loan, bool) {
	if p.fixed || uint(size) > p.maxCut {
		return Loan{}, false
	}
	if units := p.Units(max(size, 1)); p.hole.next+units > p.hole.end {
		p.EndCutting()
		b := p.takeAnyPages(PageSize, Align, BlockUnits, true)
		if b == nil {
			return Loan{}, false
		}
		p.beginCutting(b, int(units), BlockUnits)
	}
	return p.lend(size, false)
}

// FreeSlots yields the offset and length of each stretch of a fixed pool that is not in use.
// It follows [Pool.EndCutting].
func (p *Pool) FreeSlots() iter.Seq2[int, int] {
	return func(yield func(offset, n int) bool) {
		var from, to int
		for i := len(p.blocks) - 1; i >= 0 && p.fixed; i-- { // the last is the lowest
			b := p.blocks[i]
			for free := b.free; free != 0; free = withoutLowestHole(free) {
				start, units := lowestHole(free)
				if offset := b.offset + start*b.stride; offset != to {
					if to > from && !yield(from, to-from) {
						return
					}
					from, to = offset, offset
				}
				to += units * b.stride
			}
		}
		if to > from {
			yield(from, to-from)
		}
	}
}
