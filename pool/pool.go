package pool

import (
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

// Pool lends out parts of its memory.
type Pool struct {
	mem     []byte
	largest int
	inUse   int
	loans   int
	loaned  int
	slots   *class // the only class of a fixed pool
	classes [len(classSize)]class
	pages   pages

	buffers      []*Buffer // by ID
	spareBuffers *Buffer
	spareSlabs   *slab
}

// New returns a pool that serves any size from mem, whose length must be a
// multiple of [PageSize].
func New(mem []byte) (*Pool, error) {
	if len(mem) == 0 || len(mem) > MaxBytes || len(mem)%PageSize != 0 {
		return nil, fmt.Errorf("%w: %d bytes is not a multiple of %d between that and %d",
			ErrInvalid, len(mem), PageSize, MaxBytes)
	}
	p := &Pool{mem: mem, largest: len(mem)}
	p.pages.free = []run{{0, int32(len(mem) / PageSize)}}
	for units := range p.classes {
		p.classes[units].size = units * Align
	}
	return p, nil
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
	p := &Pool{mem: mem[:size], largest: slotBytes, slots: &class{size: size / slots}}
	// Last first, so that the lowest slab heads the list.
	for first := (slots - 1) / buffersPerSlab * buffersPerSlab; first >= 0; first -= buffersPerSlab {
		p.addSlab(p.slots, first*p.slots.size, min(slots-first, buffersPerSlab))
	}
	return p, nil
}

// Size returns the bytes that the pool manages.
func (p *Pool) Size() int { return len(p.mem) }

// InUse returns the bytes that loans and shared buffers occupy.
func (p *Pool) InUse() int { return p.inUse }

// Loans returns the number of loans that are neither shared nor discarded.
func (p *Pool) Loans() int { return p.loans }

// Loaned returns the bytes that those loans occupy.
func (p *Pool) Loaned() int { return p.loaned }

// Footprint returns the bytes that a loan of a valid size occupies.
func (p *Pool) Footprint(size int) int {
	if c := p.classOf(size); c != nil {
		return c.size
	}
	return roundUp(size, PageSize)
}

// Loan lends size bytes, which are not zeroed.
func (p *Pool) Loan(size int) (Loan, error) {
	switch {
	case size < 0:
		return Loan{}, fmt.Errorf("%w: size %d is negative", ErrInvalid, size)
	case size > p.largest:
		return Loan{}, fmt.Errorf("%w: %d bytes, and the most is %d", ErrTooLarge, size, p.largest)
	}
	if l, ok := p.lend(size, true); ok {
		return l, nil
	}
	return Loan{}, ErrExhausted
}

// Reuse is [Pool.Loan] confined to memory that has been lent before. When it
// fails, an owner can release what it may before it touches new pages.
func (p *Pool) Reuse(size int) (Loan, bool) { return p.lend(size, false) }

// classOf returns nil for a size that takes whole pages.
func (p *Pool) classOf(size int) *class {
	if p.slots != nil || size > maxSlabbed {
		return p.slots
	}
	return &p.classes[uint(classSize[uint(size+Align-1)/Align])/Align]
}

func (p *Pool) lend(size int, grow bool) (Loan, bool) {
	if uint(size) > uint(p.largest) {
		return Loan{}, false
	}
	var (
		offset, footprint int
		s                 *slab
		bit               uint64
	)
	if c := p.classOf(size); c == nil {
		footprint = roundUp(size, PageSize)
		if offset = p.takePages(footprint, grow); offset < 0 {
			return Loan{}, false
		}
	} else {
		if c.first == nil && !p.refill(c, grow) {
			return Loan{}, false
		}
		s, footprint = c.first, c.size
		offset, bit = s.offset+bits.TrailingZeros64(s.free)*footprint, s.free&-s.free
		if s.free &^= bit; s.free == 0 {
			c.remove(s)
		}
	}
	b := p.spareBuffers
	if b == nil {
		b = p.newBuffer()
	}
	p.spareBuffers = b.nextSpare
	b.offset, b.size, b.footprint, b.slab, b.bit = offset, size, footprint, s, bit
	p.inUse += footprint
	p.loans++
	p.loaned += footprint
	return Loan{b, b.generation}, true
}

func (p *Pool) newBuffer() *Buffer {
	b := &Buffer{pool: p, id: ID(len(p.buffers))}
	p.buffers = append(p.buffers, b)
	return b
}

func (p *Pool) refill(c *class, grow bool) bool {
	if c == p.slots {
		return false
	}
	offset := p.takePages(PageSize, grow)
	if offset >= 0 {
		p.addSlab(c, offset, PageSize/c.size)
	}
	return offset >= 0
}

// takePages returns an offset, or -1.
func (p *Pool) takePages(bytes int, grow bool) int {
	first, ok := p.pages.take(int32(bytes/PageSize), grow)
	if !ok {
		return -1
	}
	return int(first) * PageSize
}

func (p *Pool) free(b *Buffer) {
	if s := b.slab; s == nil {
		p.pages.give(run{int32(b.offset / PageSize), int32(b.footprint / PageSize)})
	} else {
		if s.free == 0 {
			s.class.add(s)
		}
		if s.free |= b.bit; s.free == s.all && p.slots == nil {
			p.dropSlab(s)
		}
	}
	p.inUse -= b.footprint
	b.nextSpare, p.spareBuffers = p.spareBuffers, b
}

// shrink gives back the pages that a truncated buffer no longer needs.
func (p *Pool) shrink(b *Buffer) {
	needed := roundUp(max(b.size, 1), PageSize)
	if spare := b.footprint - needed; spare > 0 {
		p.pages.give(run{int32((b.offset + needed) / PageSize), int32(spare / PageSize)})
		b.footprint = needed
		p.inUse -= spare
	}
}
