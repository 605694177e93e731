package slab

import (
	"fmt"
	"math/bits"
	"slices"
)

// Memory is what an [Arena] lies in: usually a sparse file, which is mapped as far as it is used.
type Memory interface {
	// Map returns at least the first n bytes, at an address that may be new. If anything is lent,
	// earlier results must stay valid until UnmapOld.
	Map(n int, lent bool) ([]byte, error)
	// UnmapOld is called when nothing refers to any result of Map but the last.
	UnmapOld()
	// Free gives a range's memory back to the system. It may be called from any goroutine.
	Free(offset, n int)
}

// plainMemory is Memory that is all mapped, and is never freed.
type plainMemory []byte

func (m plainMemory) Map(int, bool) ([]byte, error) { return m, nil }
func (plainMemory) UnmapOld()                       {}
func (plainMemory) Free(int, int)                   {}

// MaxArenaBytes is the size of the largest arena.
const MaxArenaBytes = 2 * MaxBytes

// ArenaSize returns a size in which loans that add up to a budget always find room, however they
// are scattered. The lowest gap that fits is used, which wastes at most a budget for each doubling of their sizes.
func ArenaSize(budget int) int {
	pages := WholePages(budget) / PageSize
	return min(pages*(bits.Len(uint(pages))+1)*PageSize, MaxArenaBytes)
}

// Arena gives pages to pools that have a budget each. It is much larger than those budgets, and only
// the pages that have lately been in use are resident, which is to say that they take memory.
type Arena struct {
	memory      Memory
	mem         []byte
	pools       []*Pool
	maxResident int32 // in pages; see NewArena

	// A page that no pool has is in one of these, or else in decay.freeing.
	spare    extents // resident
	unbacked extents // not resident

	usedPages, sparePages int32
	decay                 decayState
}

// NewArena returns an arena in the first size bytes of memory. Its resident pages exceed
// limit bytes, or what is in use if that is more, by at most a sixteenth of limit.
func NewArena(memory Memory, size, limit int) (*Arena, error) {
	if size <= 0 || size > MaxArenaBytes || size%PageSize != 0 || limit < 0 {
		return nil, fmt.Errorf("%w: an arena of %d bytes with a limit of %d; its size must be a multiple of %d, up to %d",
			ErrInvalid, size, limit, PageSize, MaxArenaBytes)
	}
	mem, err := memory.Map(PageSize, false)
	if err != nil {
		return nil, err
	}
	return &Arena{
		memory:      memory,
		mem:         mem,
		maxResident: int32(min(limit, size) / PageSize),
		unbacked:    extents{extentOf(0, size)},
	}, nil
}

// Resident returns the bytes of the pages that may take memory.
func (a *Arena) Resident() int { return int(a.usedPages+a.sparePages) * PageSize }

// takeResident takes the lowest count adjacent pages that are spare.
func (a *Arena) takeResident(count int32) (extent, bool) {
	pages, ok := a.spare.take(count)
	if ok {
		a.sparePages -= count
		a.markUsed(pages)
	}
	return pages, ok
}

// takeAny takes the lowest count adjacent pages that are free, and maps them if need be.
// It then frees as many spare pages as keep the arena within its limit.
func (a *Arena) takeAny(count int32) (extent, error) {
	a.collectFreed()
	pages, ok := firstFit(a.spare, a.unbacked, count)
	if !ok {
		return pages, ErrExhausted
	}
	if end := int(pages.end()) * PageSize; end > len(a.mem) {
		if err := a.remap(end); err != nil {
			return pages, err
		}
	}
	a.unbacked.remove(pages)
	a.sparePages -= a.spare.remove(pages)
	a.markUsed(pages)
	a.trimSpare(max(a.maxResident-a.usedPages, 0) + a.maxResident/16)
	return pages, nil
}

func (a *Arena) markUsed(pages extent) {
	d := &a.decay
	a.usedPages += pages.count
	d.largestTake = max(d.largestTake, pages.count)
	d.lastTake = pages.count
	if len(d.idleOnce) > 0 {
		d.forget(pages)
	}
}

// give takes back pages from a pool. They stay resident.
func (a *Arena) give(pages extent) {
	a.usedPages -= pages.count
	a.sparePages += pages.count
	a.spare.add(pages)
}

// remap maps at least the first n bytes, and has later loans lie in that mapping.
func (a *Arena) remap(n int) error {
	a.unmapOld()
	lent := slices.ContainsFunc(a.pools, func(p *Pool) bool { return p.Loans.Count()+len(p.Loans.reserved) > 0 })
	mem, err := a.memory.Map(n, lent)
	if err != nil {
		return err
	}
	a.mem = mem
	for _, p := range a.pools {
		p.mem = mem
		p.Loans.rebase(mem)
	}
	return nil
}

// unmapOld unmaps the earlier mappings, unless a loan or a reservation may lie in one.
func (a *Arena) unmapOld() {
	for _, p := range a.pools {
		if p.Loans.hasOutdated() || len(p.Loans.reserved) > 0 {
			return
		}
	}
	a.memory.UnmapOld()
}

// trimSpare frees the highest spare pages, until only keep are left.
func (a *Arena) trimSpare(keep int32) {
	for a.sparePages > keep {
		count := min(a.spare[0].count, a.sparePages-keep)
		pages := extent{a.spare[0].end() - count, count}
		a.removeSpare(pages)
		a.free(pages)
		a.unbacked.add(pages)
	}
}

func (a *Arena) removeSpare(pages extent) {
	a.sparePages -= a.spare.remove(pages)
	a.decay.forget(pages)
}

func (a *Arena) free(pages extent) {
	a.memory.Free(int(pages.first)*PageSize, int(pages.count)*PageSize)
}

// FreeUnused frees every page that is not in use, before it returns.
func (a *Arena) FreeUnused() {
	a.trimSpare(0)
	for _, pages := range a.decay.freeing {
		a.free(pages)
	}
}
