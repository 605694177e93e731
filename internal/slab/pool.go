package slab

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
)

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

// warmBytes is how much memory a stream may go through before it reuses any.
const warmBytes = 32 << 10

// MaxCutStride is the largest slot of which a hole has several. Of larger ones, a stream should go round only a few.
const MaxCutStride = warmBytes / 4

// Pool lends out parts of its memory.
type Pool struct {
	hole hole
	// Loans take the records in turn, and pass over any that is still in use.
	records    []*record
	turn       uint64
	lastRecord uint64 // one less than their number, which is a power of two
	// A size from 1 to maxCut takes units[(size-1)>>shift] of a hole.
	maxCut uint
	shift  uint8
	units  [BlockUnits]uint8

	// Owner is for the pool's user, who can reach it from any [Loan].
	Owner any

	mem     []byte
	size    int // the budget
	largest int
	fixed   bool
	taken   int // bytes of buffers, and of the hole
	arena   *Arena
	paged   int // bytes of the pages that it has of the arena
	bins    bins
	blocks  []*block // by number
	spare   *block

	outdated []*record // of loans from an earlier mapping
	unmapped error     // why the arena could not grow for the last loan

	recount  uint64 // the turn at which to see whether there are enough records
	cuts     uint64 // holes and large buffers, in all
	reserved map[Loan]Buffer
}

// hole is the free units that loans are being cut from. Its block is in no bin.
type hole struct {
	next, end      uint64 // tags, without a length
	offset, stride int    // of the next unit
	block          *block
}

// New returns a pool that serves any size from mem, whose length must be a
// multiple of [PageSize].
func New(mem []byte) (*Pool, error) {
	if len(mem) == 0 || len(mem) > MaxBytes || len(mem)%PageSize != 0 {
		return nil, fmt.Errorf("%w: %d bytes is not a multiple of %d between that and %d",
			ErrInvalid, len(mem), PageSize, MaxBytes)
	}
	a, err := NewArena(whole(mem), len(mem), len(mem))
	if err != nil {
		return nil, err
	}
	return a.NewPool(len(mem)), nil
}

// NewPool returns a pool whose buffers take at most budget bytes, in whole pages. That
// is rounded up to a page, and is at most [MaxBytes].
func (a *Arena) NewPool(budget int) *Pool {
	budget = roundUp(min(max(budget, 1), MaxBytes), PageSize)
	p := &Pool{mem: a.mem, arena: a, size: budget, largest: budget, maxCut: PageSize, shift: 6}
	a.pools = append(a.pools, p)
	p.addRecords()
	for i := range p.units {
		// The most that fits as many times in a page, so that footprints add up to the pages that they pin.
		p.units[i] = uint8(BlockUnits / (BlockUnits / (i + 1)))
	}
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
		stride = roundUp(stride, PageSize)
	}
	if slots > MaxBytes/stride {
		return 0
	}
	return slots * stride
}

// NewFixed returns a pool in which every loan takes one of so many slots.
func NewFixed(mem []byte, slots, slotBytes int) (*Pool, error) {
	size := FixedSize(slots, slotBytes)
	if size == 0 || size > len(mem) {
		return nil, fmt.Errorf("%w: cannot lay %d slots of %d bytes in %d", ErrInvalid, slots, slotBytes, len(mem))
	}
	p := &Pool{mem: mem[:size], size: size, largest: slotBytes, fixed: true, maxCut: uint(slotBytes), shift: 63}
	p.units[0] = 1
	p.addRecords()
	stride := size / slots
	// Last first, so that the lowest block heads its bin.
	for first := (slots - 1) / BlockUnits * BlockUnits; first >= 0; first -= BlockUnits {
		p.bins.add(p.newBlock(first*stride, stride, min(slots-first, BlockUnits)))
	}
	return p, nil
}

// Limit refuses sizes above largest from now on, if that is less than the pool could serve.
func (p *Pool) Limit(largest int) {
	p.largest, p.maxCut = min(p.largest, largest), min(p.maxCut, uint(largest))
}

// Size returns the most bytes that the pool's buffers can take.
func (p *Pool) Size() int { return p.size }

// InUse returns the bytes that loans and shared buffers occupy.
func (p *Pool) InUse() int { return p.taken - int(p.hole.end-p.hole.next)*p.hole.stride }

// Idle returns the bytes that lie free between buffers, where only small loans fit.
func (p *Pool) Idle() int { return max(p.paged-p.InUse(), 0) }

// Footprint returns the bytes that a loan of a valid size occupies.
func (p *Pool) Footprint(size int) int {
	switch {
	case p.fixed:
		return p.blocks[0].stride
	case size <= PageSize:
		return int(p.Units(max(size, 1))) * Align
	}
	return roundUp(size, PageSize)
}

// Loan lends size bytes, which are not zeroed. The error is its [Memory]'s if that cannot be mapped.
func (p *Pool) Loan(size int) (Loan, error) {
	switch {
	case size < 0:
		return Loan{}, fmt.Errorf("%w: size %d is negative", ErrInvalid, size)
	case size > p.largest:
		return Loan{}, fmt.Errorf("%w: %d bytes, and the most is %d", ErrTooLarge, size, p.largest)
	}
	p.unmapped = nil
	if l, ok := p.lend(size, true); ok {
		return l, nil
	}
	return Loan{}, cmp.Or(p.unmapped, ErrExhausted)
}

// Reuse is [Pool.Loan] confined to pages that take memory already, which in a
// fixed pool is all of them. When it fails, an owner can release what it may
// before it touches new ones.
func (p *Pool) Reuse(size int) (Loan, bool) {
	if uint(size) > uint(p.largest) {
		return Loan{}, false
	}
	return p.lend(size, false)
}

// Units returns how many units a size would take of a hole.
func (p *Pool) Units(size int) uint64 { return uint64(p.units[uint(size-1)>>(p.shift%64)%BlockUnits]) }

// CanCut reports whether a size, with its [Pool.Units], fits right after the last loan.
func (p *Pool) CanCut(size int, units uint64) bool {
	return uint(size-1) < p.maxCut && p.hole.next+units <= p.hole.end && p.records[p.turn&p.lastRecord].tag == 0
}

// Cut is the quick path of [Pool.Loan], for a size that [Pool.CanCut].
func (p *Pool) Cut(size int, units uint64) Loan {
	h, r := &p.hole, p.records[p.turn&p.lastRecord]
	tag := h.next + (units-1)<<6
	r.tag, r.block, r.offset, r.size = tag, h.block.first, h.offset, size
	h.block.starts |= 1 << (tag % 64)
	h.next += units
	h.offset += int(units) * h.stride
	p.turn++
	return Loan{r, tag}
}

// CutAll is [Pool.Cut] for as much of into as it can fill, which it returns.
func (p *Pool) CutAll(size int, into []Loan) (n int) {
	if !p.CanCut(size, p.Units(size)) {
		return 0
	}
	h, units := &p.hole, p.Units(size)
	records := p.records[p.turn&p.lastRecord:]
	records = records[:min(len(records), len(into), int((h.end-h.next)/units))]
	into = into[:len(records)]
	tag, block, offset, step, starts := h.next+(units-1)<<6, h.block.first, h.offset, int(units)*h.stride, uint64(0)
	for ; n < len(records) && records[n].tag == 0; n++ {
		r := records[n]
		r.tag, r.block, r.offset, r.size = tag, block, offset, size
		into[n] = Loan{r, tag}
		starts |= 1 << (tag % 64)
		tag, offset = tag+units, offset+step
	}
	h.block.starts |= starts
	h.next, h.offset = h.next+uint64(n)*units, offset
	p.turn += uint64(n)
	return n
}

// Expect precedes so many loans of a size. If they could all be neighbours, but not in
// what is left of the hole, it gives that up.
func (p *Pool) Expect(size, loans int) {
	if units := p.Units(size) * uint64(loans); uint(size-1) < p.maxCut && !p.fixed && units <= BlockUnits && p.hole.next+units > p.hole.end {
		p.EndCutting()
	}
}

// Uncut returns the memory that [Pool.Cut] has left. It is for prefetching, and may be empty.
func (p *Pool) Uncut() []byte {
	return p.mem[p.hole.offset:][:min(int(p.hole.end-p.hole.next)*p.hole.stride, PageSize)]
}

// Upcoming is [Pool.Uncut] for the lowest empty page, which small loans will probably go on to.
func (p *Pool) Upcoming() []byte {
	if p.fixed || len(p.arena.warm) == 0 {
		return nil
	}
	return p.mem[int(p.arena.warm[len(p.arena.warm)-1].first)*PageSize:][:PageSize]
}

func (p *Pool) lend(size int, grow bool) (Loan, bool) {
	p.findRecord()
	if uint(size) > p.maxCut {
		return p.lendPages(size, grow)
	}
	least := max(size, 1)
	if units := p.Units(least); p.hole.next+units > p.hole.end && !p.findHole(int(units), grow) {
		return Loan{}, false
	}
	l := p.Cut(least, p.Units(least))
	l.record.size = size
	return l, true
}

// lendPages makes a block of one unit for a large loan.
func (p *Pool) lendPages(size int, grow bool) (Loan, bool) {
	footprint := roundUp(size, PageSize)
	b := p.takePages(footprint, footprint, 1, grow)
	if b == nil && p.hole.block != nil && p.hole.block.starts == 0 {
		p.EndCutting() // which frees its page
		b = p.takePages(footprint, footprint, 1, grow)
	}
	if b == nil {
		return Loan{}, false
	}
	b.free, b.starts = 0, 1
	p.taken += footprint
	r := p.nextRecord()
	p.turn++
	r.tag, r.block, r.offset, r.size = p.nextCut(), b.first, b.offset, size
	return Loan{r, r.tag}, true
}

// findHole prefers an empty page, from which many neighbours can be cut, unless that
// would leave much memory idle between buffers that are kept.
func (p *Pool) findHole(units int, grow bool) bool {
	p.EndCutting()
	if p.Idle() > p.size/maxIdleShare {
		return p.findTightHole(units, grow)
	}
	var b *block
	if p.fixed || p.bins.roomy*PageSize > warmBytes {
		b = p.bins.take(units)
	}
	if b == nil {
		b = p.takePages(PageSize, Align, BlockUnits, false)
	}
	if b == nil && p.Idle() > max(warmBytes, p.taken/4) {
		b = p.bins.take(units)
	}
	if b == nil && grow {
		if b = p.takePages(PageSize, Align, BlockUnits, true); b == nil {
			b = p.bins.take(units)
		}
	}
	if b != nil {
		p.beginCutting(b, units, BlockUnits)
	}
	return b != nil
}

// maxIdleShare is the inverse of the share of a pool that may lie idle for the sake of speed.
const maxIdleShare = 16

// findTightHole packs by best fit, which fills about four fifths of a pool whatever the sizes. Smaller
// loans must not follow a large one into its hole, where they would keep out the next large one.
func (p *Pool) findTightHole(units int, grow bool) bool {
	const smallUnits = 4
	most := BlockUnits
	if units > smallUnits {
		most = units
	}
	b := p.bins.takeTightest(units)
	if b == nil {
		b = p.takePages(PageSize, Align, BlockUnits, grow)
	}
	if b != nil {
		p.beginCutting(b, units, most)
	}
	return b != nil
}

// beginCutting opens a block's lowest hole that has the least units, or the most of it.
func (p *Pool) beginCutting(b *block, least, most int) {
	start, units := lowestHole(b.free)
	for free := b.free; units < least; start, units = lowestHole(free) {
		free = withoutLowestHole(free)
	}
	if units = min(units, most); b.stride > MaxCutStride {
		units = 1
	} else if b.stride > Align {
		units = min(units, warmBytes/b.stride)
	}
	b.free &^= lowBits(units) << start
	p.taken += units * b.stride
	first := p.nextCut() + uint64(start)
	p.hole = hole{first, first + uint64(units), b.offset + start*b.stride, b.stride, b}
}

// EndCutting makes [Pool.Cut] fail until the next [Pool.Loan] or [Pool.Reuse].
func (p *Pool) EndCutting() {
	h := p.hole
	if h.block == nil {
		return
	}
	p.hole = hole{}
	var rest uint64
	if h.next < h.end {
		rest = lowBits(int(h.end-h.next)) << (h.next % BlockUnits)
	}
	p.free(h.block, rest)
}

func (p *Pool) takePages(bytes, stride, units int, grow bool) *block {
	if p.fixed || p.paged+bytes > p.size {
		return nil
	}
	return p.takeAnyPages(bytes, stride, units, grow)
}

// takeAnyPages pays no heed to the budget.
func (p *Pool) takeAnyPages(bytes, stride, units int, grow bool) *block {
	r, ok := p.arena.reuse(int32(bytes / PageSize))
	if !ok && grow {
		r, p.unmapped = p.arena.grow(int32(bytes / PageSize))
		ok = p.unmapped == nil
	}
	if !ok {
		return nil
	}
	p.paged += bytes
	return p.newBlock(int(r.first)*PageSize, stride, units)
}

func (p *Pool) givePages(offset, bytes int) {
	p.paged -= bytes
	p.arena.give(extent{int32(offset / PageSize), int32(bytes / PageSize)})
}

func (p *Pool) newBlock(offset, stride, units int) *block {
	b := p.spare
	if b != nil {
		p.spare = b.next
	} else {
		b = &block{pool: p, first: ID(len(p.blocks) * BlockUnits)}
		p.blocks = append(p.blocks, b)
	}
	b.all, b.free, b.offset, b.stride = lowBits(units), lowBits(units), offset, stride
	return b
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
	p.givePages(b.offset, max(b.stride, PageSize))
	b.next, p.spare = p.spare, b
}

// shrink gives back the pages of a large buffer that some of its bytes do not touch. It returns how far its start has moved.
func (p *Pool) shrink(b *block, start, size int) (moved int) {
	moved = start &^ (PageSize - 1)
	end := roundUp(max(start+size, moved+1), PageSize)
	if moved > 0 {
		p.givePages(b.offset, moved)
	}
	if end < b.stride {
		p.givePages(b.offset+end, b.stride-end)
	}
	p.taken -= b.stride - (end - moved)
	b.offset, b.stride = b.offset+moved, end-moved
	return moved
}
