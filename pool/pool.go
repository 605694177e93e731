package pool

import "github.com/samepage-ipc/samepage/internal/slab"

// Errors wrap these. Match them with [errors.Is].
var (
	// ErrInvalid means a negative size, or memory that cannot hold the pool.
	ErrInvalid = slab.ErrInvalid
	// ErrTooLarge means a size that the pool could not serve even when empty.
	ErrTooLarge = slab.ErrTooLarge
	// ErrExhausted means that there is no room until something is released.
	ErrExhausted = slab.ErrExhausted
)

const (
	// Align is 64 bytes. Every loan starts at a multiple of it, and occupies at least that much.
	Align = slab.Align
	// PageSize is 4 KiB. A loan of at least that size starts at a multiple of it.
	PageSize = slab.PageSize
	// MaxBytes is the size of the largest pool, 128 GiB.
	MaxBytes = slab.MaxBytes
)

// Pool lends out parts of its memory.
type Pool struct{ slab *slab.Pool }

// New returns a pool that serves any size from mem, whose length must be a
// multiple of [PageSize].
func New(mem []byte) (*Pool, error) { return wrap(slab.New(mem)) }

// NewFixed returns a pool in which every loan takes one slot. The memory must have
// at least [FixedSize] bytes.
func NewFixed(mem []byte, slots, slotBytes int) (*Pool, error) {
	return wrap(slab.NewFixed(mem, slots, slotBytes))
}

func wrap(p *slab.Pool, err error) (*Pool, error) {
	if err != nil {
		return nil, err
	}
	return &Pool{p}, nil
}

// FixedSize returns the bytes that [NewFixed] needs, or 0 if either number is
// below 1 or the pool would exceed [MaxBytes].
func FixedSize(slots, slotBytes int) int { return slab.FixedSize(slots, slotBytes) }

// Loan lends size bytes, which are not zeroed. It never waits.
func (p *Pool) Loan(size int) (Loan, error) {
	l, err := p.slab.Loan(size)
	return Loan{l}, err
}

// Size returns the bytes that the pool manages.
func (p *Pool) Size() int { return p.slab.Size() }

// InUse returns the bytes that loans and buffers occupy.
func (p *Pool) InUse() int { return p.slab.InUse() }

// Footprint returns the bytes that a loan of a valid size occupies, which is that size rounded up.
func (p *Pool) Footprint(size int) int { return p.slab.Footprint(size) }

// Loans returns the number of loans that have been neither shared nor discarded. It takes
// time in proportion to the most that there have been at once.
func (p *Pool) Loans() int { return p.slab.Loans.Count() }

// Loaned returns the bytes that those loans occupy. It takes as long as [Pool.Loans].
func (p *Pool) Loaned() int { return p.slab.Loans.Bytes() }

// SizeClass describes a pool's loans and buffers of one footprint.
type SizeClass struct {
	Size    int // the footprint
	Slabs   int // the pages, or groups of 64 slots, that have one; a larger buffer is a slab by itself
	Buffers int // how many of this footprint those slabs could hold
	InUse   int // how many they do hold
}

// Classes describes what is in use, smallest footprint first. It looks at every loan and buffer.
func (p *Pool) Classes() []SizeClass {
	var classes []SizeClass
	for _, c := range p.slab.Classes() {
		classes = append(classes, SizeClass(c))
	}
	return classes
}
