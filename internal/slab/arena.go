package slab

import (
	"fmt"
	"math/bits"
	"slices"
	"sync/atomic"
)

// Memory is what an [Arena] lies in: usually a sparse file, which is mapped as far as it is used.
type Memory interface {
	// Map returns at least the first n bytes, at an address that may be new. If anything is lent,
	// earlier results must stay valid until UnmapOld.
	Map(n int, lent bool) ([]byte, error)
	// UnmapOld says that nothing refers to any result of Map but the last.
	UnmapOld()
	// Free gives a range's memory back to the system. It may be called from any goroutine.
	Free(offset, n int)
}

// whole is Memory that is all there, and stays.
type whole []byte

func (w whole) Map(int, bool) ([]byte, error) { return w, nil }
func (whole) UnmapOld()                       {}
func (whole) Free(int, int)                   {}

// MaxArenaBytes is the size of the largest arena.
const MaxArenaBytes = 2 * MaxBytes

// ArenaSize returns a size in which loans that add up to a budget always find room, however they
// are scattered. The lowest gap that fits is used, which wastes at most a budget for each doubling of their sizes.
func ArenaSize(budget int) int {
	pages := roundUp(budget, PageSize) / PageSize
	return min(pages*(bits.Len(uint(pages))+1)*PageSize, MaxArenaBytes)
}

// Arena gives pages to pools that have a budget each. It is much larger than those, and only
// the pages that have lately been in use take memory. Like a pool, it is not safe for concurrent use.
type Arena struct {
	memory Memory
	mem    []byte
	pools  []*Pool
	limit  int32 // of pages that take memory, unless nearly that many are in use

	// A page is used, or else in one of these.
	warm    extents // it takes memory
	cold    extents
	leaving extents     // a goroutine is turning it from warm to cold
	left    atomic.Bool // writer: that goroutine, once it has

	used, warmPages int32
	// unused is the warm pages that have not been taken since the last call of Age, and since the one before.
	unused [2]extents
	// largest is the most pages taken at once since Age, and usual the last such number that was not zero.
	largest, usual int32
	last           int32    // taken at once
	kept           []extent // scratch
}

// NewArena returns an arena in the first size bytes of memory. The pages that take memory exceed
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
	return &Arena{memory: memory, mem: mem, limit: int32(min(limit, size) / PageSize), cold: extents{{0, int32(size / PageSize)}}}, nil
}

// Resident returns the bytes of the pages that may take memory.
func (a *Arena) Resident() int { return int(a.used+a.warmPages) * PageSize }

// reuse takes the lowest warm pages that will do.
func (a *Arena) reuse(count int32) (extent, bool) {
	r, ok := a.warm.take(count)
	if ok {
		a.warmPages -= count
		a.noteTaken(r)
	}
	return r, ok
}

// grow takes the lowest pages that will do, of which some are cold.
func (a *Arena) grow(count int32) (extent, error) {
	a.collectLeavers()
	r, ok := firstFit(a.warm, a.cold, count)
	if !ok {
		return r, ErrExhausted
	}
	if end := int(r.end()) * PageSize; end > len(a.mem) {
		if err := a.remap(end); err != nil {
			return r, err
		}
	}
	a.cold.remove(r)
	a.warmPages -= a.warm.remove(r)
	a.noteTaken(r)
	a.shed(max(a.limit-a.used, 0) + a.limit/16)
	return r, nil
}

func (a *Arena) noteTaken(r extent) {
	a.used += r.count
	a.largest, a.last = max(a.largest, r.count), r.count
	if len(a.unused[0]) > 0 {
		a.forgetAge(r)
	}
}

func (a *Arena) forgetAge(r extent) {
	a.unused[0].remove(r)
	a.unused[1].remove(r)
}

func (a *Arena) give(r extent) {
	a.used -= r.count
	a.warmPages += r.count
	a.warm.add(r)
}

func (a *Arena) remap(n int) error {
	a.unmapOld()
	mem, err := a.memory.Map(n, slices.ContainsFunc(a.pools, func(p *Pool) bool { return p.Loans()+len(p.reserved) > 0 }))
	if err != nil {
		return err
	}
	a.mem = mem
	for _, p := range a.pools {
		p.moveTo(mem)
	}
	return nil
}

func (a *Arena) unmapOld() {
	if !slices.ContainsFunc(a.pools, (*Pool).usesOldMappings) {
		a.memory.UnmapOld()
	}
}

// shed frees the highest warm pages, until only so many are left.
func (a *Arena) shed(keep int32) {
	for a.warmPages > keep {
		count := min(a.warm[0].count, a.warmPages-keep)
		r := extent{a.warm[0].end() - count, count}
		a.warmPages -= a.warm.remove(r)
		a.forgetAge(r)
		a.free(r)
		a.cold.add(r)
	}
}

func (a *Arena) free(r extent) { a.memory.Free(int(r.first)*PageSize, int(r.count)*PageSize) }

// FreeUnused frees every page that is not in use, before it returns.
func (a *Arena) FreeUnused() {
	a.shed(0)
	for _, r := range a.leaving {
		a.free(r)
	}
}

// A stream that keeps up goes round a few buffers. They stay, however slow it is.
const (
	keptBuffers       = 4
	minKept, manyKept = 256 << 10, 32 << 20
)

// Kept returns how many bytes [Arena.Age] leaves to a stream of loans with a footprint.
func Kept(footprint int) int {
	return max(min(keptBuffers*footprint, manyKept), footprint, minKept)
}

// Age frees the pages that have been unused since its last call but one, other than a few
// buffers. That takes a while, so another goroutine does it. It is given the bytes that are
// in use for good, and reports whether a later call could free more, if nothing else is lent.
func (a *Arena) Age(settled int) (more bool) {
	a.collectLeavers()
	a.unmapOld()
	// A single large loan among small ones is no stream.
	last, huge := a.last, func() bool { return a.usual > manyKept/PageSize }
	if a.largest > 0 {
		a.usual = a.largest
	} else if huge() {
		a.usual = last
	}
	footprint := max(int(a.usual), 1) * PageSize
	passing := max(int(a.used)*PageSize-settled, 0)
	a.setAside(int32(footprint/PageSize), max((Kept(footprint)-passing)/footprint, 1))

	if len(a.leaving) == 0 && len(a.unused[1]) > 0 {
		a.leave(slices.Clone(a.unused[1]))
	}
	a.unused[0], a.unused[1] = append(a.unused[1][:0], a.warm...), a.unused[0]
	for _, r := range a.kept {
		a.give(r)
	}
	a.largest, a.last = 0, last
	return len(a.unused[0]) > 0 || huge() && last < a.usual || passing > Kept(footprint)
}

// setAside takes the buffers that a stream's next loans would.
func (a *Arena) setAside(pages int32, buffers int) {
	a.kept = a.kept[:0]
	for range buffers {
		r, ok := a.reuse(pages)
		if !ok {
			break
		}
		a.kept = append(a.kept, r)
	}
}

func (a *Arena) leave(pages extents) {
	for _, r := range pages {
		a.warmPages -= a.warm.remove(r)
		a.forgetAge(r)
	}
	a.leaving = pages
	go func() {
		for _, r := range pages {
			a.free(r)
		}
		a.left.Store(true) // pairs with the swap in collectLeavers, after which the pages may be lent
	}()
}

func (a *Arena) collectLeavers() {
	if len(a.leaving) > 0 && a.left.Swap(false) {
		for _, r := range a.leaving {
			a.cold.add(r)
		}
		a.leaving = nil
	}
}
