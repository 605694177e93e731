package slab

import (
	"iter"
	"slices"
)

// An owner that can make room, by dropping buffers or by moving them, asks these methods what would help.

// Shortfall returns how much [Pool.RoomGained] it takes to serve a size that has just been refused.
func (p *Pool) Shortfall(size int) int {
	if p.fixed || size <= PageSize {
		return 1 // any gain will do
	}
	needed := p.Footprint(size)
	if short := p.pages.used + needed - p.pages.limit; short > 0 {
		return short
	}
	return needed // the budget has room, and the arena has none
}

// RoomGained returns how many bytes freeing some buffers would gain for a loan of a size. A page
// that keeps any other buffer gains nothing, unless the loan would then fit beside that.
func (p *Pool) RoomGained(s Set, size int) int {
	if s.Units == 0 {
		return 0
	}
	b := p.blocks.of(s)
	free := b.free | p.unitsOf(b, s.Units)
	switch {
	case p.fixed || s.Units == b.starts:
		return b.pageBytes()
	case size <= PageSize && longestHole(free) >= int(p.Units(max(size, 1))):
		return PageSize
	}
	return 0
}

// BudgetAllows reports whether the budget has room for the pages that a size would take by itself.
func (p *Pool) BudgetAllows(size int) bool {
	return !p.fixed && p.pages.hasRoom(WholePages(max(size, 1)))
}

// WouldHaveGap reports whether freeing some buffers would leave adjacent pages for a size, within what is mapped.
func (p *Pool) WouldHaveGap(buffers iter.Seq[Set], size int) bool {
	arena := p.pages.arena
	free := slices.Clone(arena.spare)
	for s := range buffers {
		if b := p.blocks.of(s); s.Units == b.starts {
			free.add(extentOf(b.offset, b.pageBytes()))
		}
	}
	gap, found := firstFit(free, arena.unbacked, int32(WholePages(size)/PageSize))
	return found && int(gap.end())*PageSize <= len(p.mem)
}

// WouldFreeBlock reports whether one release of each of some buffers would empty their
// block. If so it returns the bytes of the block's pages.
func (p *Pool) WouldFreeBlock(s Set) (bytes int, ok bool) {
	b := p.blocks.of(s)
	for _, digit := range b.extra {
		if digit != 0 {
			return 0, false
		}
	}
	return b.pageBytes(), s.Units == b.starts
}

// LoanForMove lends up to a page, for the copy of a buffer that is about to be released. The loan comes
// right after the last one, or else from an empty page, even if that exceeds the budget. It fails
// in a fixed pool, and if the arena cannot grow.
func (p *Pool) LoanForMove(size int) (Loan, bool) {
	if p.fixed || uint(size) > p.maxCut {
		return Loan{}, false
	}
	if units := p.Units(max(size, 1)); p.hole.next+units > p.hole.end {
		p.CloseHole()
		offset, ok := p.pages.take(PageSize, anyPages)
		if !ok {
			return Loan{}, false
		}
		p.openHole(p.blocks.add(p, offset, Align, BlockUnits), int(units), BlockUnits)
	}
	return p.lend(size, residentPages)
}

// FreeSlots yields the offset and length of each stretch of a fixed pool that is not in use, and
// nothing for any other pool. It leaves out the open hole, so call [Pool.CloseHole] first.
func (p *Pool) FreeSlots() iter.Seq2[int, int] {
	return func(yield func(offset, n int) bool) {
		if !p.fixed {
			return
		}
		var from, to int
		for _, b := range slices.Backward(p.blocks.byNumber) { // in order of address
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
