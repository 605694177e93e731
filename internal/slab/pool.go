package slab

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
)

// The errors are package pool's, and carry its name.
var (
	// ErrInvalid means a negative size, or memory that cannot hold the pool.
	ErrInvalid = errors.New("pool: invalid argument")
	// ErrTooLarge means a size that the pool could not serve even when empty.
	ErrTooLarge = errors.New("pool: size too large")
	// ErrExhausted means that there is no room until something is released.
	ErrExhausted = errors.New("pool: exhausted")
)

// MaxBytes is the size of the largest pool.
const MaxBytes = 1 << 37

// Pool lends out parts of its memory.
type Pool struct {
	// The fast path reads these, and the first fields of Loans.
	hole hole
	// A size from 1 to maxCut is cut from a hole, and takes unitsBySize[(size-1)>>sizeShift] of it.
	maxCut      uint
	sizeShift   uint8
	unitsBySize [BlockUnits]uint8
	// Loans is the loans that are out.
	Loans LoanTable

	// Owner is for the pool's user, who can reach it from any [Loan].
	Owner any

	mem     []byte
	maxLoan int
	fixed   bool
	taken   int // bytes of loans, of buffers and of the open hole
	pages   pageBudget
	blocks  blockTable
	bins    bins
	rows    uint64 // how many have been begun
}

// New returns a pool that serves any size from mem, whose length must be a
// multiple of [PageSize].
func New(mem []byte) (*Pool, error) {
	if len(mem) == 0 || len(mem) > MaxBytes || len(mem)%PageSize != 0 {
		return nil, fmt.Errorf("%w: the memory has %d bytes, and needs a multiple of %d, from %d to %d",
			ErrInvalid, len(mem), PageSize, PageSize, MaxBytes)
	}
	a, err := NewArena(plainMemory(mem), len(mem), len(mem))
	if err != nil {
		return nil, err
	}
	return a.NewPool(len(mem)), nil
}

// NewPool returns a pool whose buffers take at most budget bytes, in whole pages. The
// budget is rounded up to a page, and is at most [MaxBytes].
func (a *Arena) NewPool(budget int) *Pool {
	budget = WholePages(min(max(budget, 1), MaxBytes))
	p := &Pool{
		maxCut:    PageSize,
		sizeShift: unitShift,
		mem:       a.mem,
		maxLoan:   budget,
		pages:     pageBudget{arena: a, limit: budget},
	}
	p.Loans.init(p)
	for i := range p.unitsBySize {
		// Each size is rounded up to the most units that fit as many times in a
		// page, so that footprints add up to the pages that they pin.
		p.unitsBySize[i] = uint8(BlockUnits / (BlockUnits / (i + 1)))
	}
	a.pools = append(a.pools, p)
	return p
}

// FixedSize returns the bytes that [NewFixed] needs, or 0 if either number is
// below 1 or the pool would exceed [MaxBytes].
func FixedSize(slots, slotBytes int) int {
	if slots < 1 || slotBytes < 1 || slotBytes > MaxBytes {
		return 0
	}
	stride := roundUp(slotBytes, Align)
	if stride >= PageSize {
		stride = WholePages(stride)
	}
	if slots > MaxBytes/stride {
		return 0
	}
	return slots * stride
}

// NewFixed returns a pool in which every loan takes one slot.
func NewFixed(mem []byte, slots, slotBytes int) (*Pool, error) {
	size := FixedSize(slots, slotBytes)
	if size == 0 || size > len(mem) {
		return nil, fmt.Errorf("%w: cannot lay %d slots of %d bytes in %d", ErrInvalid, slots, slotBytes, len(mem))
	}
	p := &Pool{
		maxCut:      uint(slotBytes),
		sizeShift:   63, // so that every size has the index 0
		unitsBySize: [BlockUnits]uint8{1},
		mem:         mem[:size],
		maxLoan:     slotBytes,
		fixed:       true,
		pages:       pageBudget{limit: size},
	}
	p.Loans.init(p)
	stride := size / slots
	// The highest block is added first, so that the lowest heads its bin.
	for first := (slots - 1) / BlockUnits * BlockUnits; first >= 0; first -= BlockUnits {
		p.bins.add(p.blocks.add(p, first*stride, stride, min(slots-first, BlockUnits)))
	}
	return p, nil
}

// LimitLoanSize makes the pool refuse sizes above maxLoan, even if it could serve them.
func (p *Pool) LimitLoanSize(maxLoan int) {
	p.maxLoan = min(p.maxLoan, maxLoan)
	p.maxCut = min(p.maxCut, uint(maxLoan))
}

// Loan lends size bytes, which are not zeroed. If the arena's [Memory] cannot be
// mapped far enough, Loan returns that error.
func (p *Pool) Loan(size int) (Loan, error) {
	switch {
	case size < 0:
		return Loan{}, fmt.Errorf("%w: size %d is negative", ErrInvalid, size)
	case size > p.maxLoan:
		return Loan{}, fmt.Errorf("%w: %d bytes, and the most is %d", ErrTooLarge, size, p.maxLoan)
	}
	p.pages.growErr = nil
	if l, ok := p.lend(size, anyPages); ok {
		return l, nil
	}
	return Loan{}, cmp.Or(p.pages.growErr, ErrExhausted)
}

// LoanResident is [Pool.Loan] confined to pages that take memory already, which in a fixed
// pool is all of them. When it fails, an owner can release what it may before it touches new ones.
func (p *Pool) LoanResident(size int) (Loan, bool) { return p.lend(size, residentPages) }

// lend cuts a small loan from a hole, or gives a large one a block. It fails for a size that is not valid.
func (p *Pool) lend(size int, source pageSource) (Loan, bool) {
	p.Loans.seekFreeRecord()
	if uint(size) > p.maxCut {
		return p.lendBlock(size, source)
	}
	nonzero := max(size, 1)
	units := p.Units(nonzero)
	if p.hole.next+units > p.hole.end {
		if found := p.findHole(int(units), source); !found {
			return Loan{}, false
		}
	}
	l := p.Cut(nonzero, units)
	l.record.size = size
	return l, true
}

// lendBlock makes a large loan, which is a block of one unit.
func (p *Pool) lendBlock(size int, source pageSource) (Loan, bool) {
	if uint(size) > uint(p.maxLoan) {
		return Loan{}, false
	}
	footprint := WholePages(size)
	b := p.newBlock(footprint, 1, source)
	if b == nil && p.hole.block != nil && p.hole.block.starts == 0 {
		p.CloseHole() // which frees its page
		b = p.newBlock(footprint, 1, source)
	}
	if b == nil {
		return Loan{}, false
	}
	b.free = 0
	b.starts = 1
	p.taken += footprint

	r := p.Loans.nextRecord()
	p.Loans.cursor++
	r.tag = p.beginRow()
	r.block = b.first
	r.offset = b.offset
	r.size = size
	return Loan{r, r.tag}, true
}

// newBlock makes an empty block of whole pages. It returns nil if the budget or the arena has no room.
func (p *Pool) newBlock(stride, units int, source pageSource) *block {
	if p.fixed || !p.pages.hasRoom(stride*units) {
		return nil
	}
	offset, ok := p.pages.take(stride*units, source)
	if !ok {
		return nil
	}
	return p.blocks.add(p, offset, stride, units)
}

// free takes back some units of a block, and the block's pages once it is empty.
func (p *Pool) free(b *block, units uint64) {
	p.taken -= bits.OnesCount64(units) * b.stride
	b.free |= units
	if b == p.hole.block {
		return
	}
	p.bins.remove(b)
	if b.free != b.all || p.fixed {
		p.bins.add(b)
		return
	}
	p.pages.give(b.offset, b.pageBytes())
	p.blocks.recycle(b)
}

// shrink frees the pages of a large buffer that lie outside size bytes from start.
// It returns how far that has moved the buffer's own start.
func (p *Pool) shrink(b *block, start, size int) (moved int) {
	moved = start &^ (PageSize - 1)
	end := WholePages(max(start+size, moved+1))
	if moved > 0 {
		p.pages.give(b.offset, moved)
	}
	if end < b.stride {
		p.pages.give(b.offset+end, b.stride-end)
	}
	p.taken -= b.stride - (end - moved)
	b.offset += moved
	b.stride = end - moved
	return moved
}
