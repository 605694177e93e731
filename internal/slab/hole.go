package slab

// cycleBytes is how much memory a stream may go through before it reuses any.
const cycleBytes = 32 << 10

// MaxCutStride is the largest slot of which a hole has several. A stream of larger
// ones should cycle through only a few, so each is a hole by itself.
const MaxCutStride = cycleBytes / 4

// hole is the free units that loans are being cut from. Its block is in no bin.
type hole struct {
	next, end      uint64 // the first free unit and the one past the last, as tags without a length
	offset, stride int    // of the next unit
	block          *block
}

func (h *hole) bytes() int { return int(h.end-h.next) * h.stride }

// Units returns how many units a size would take of a hole.
func (p *Pool) Units(size int) uint64 {
	return uint64(p.unitsBySize[uint(size-1)>>(p.sizeShift%64)%BlockUnits])
}

// CanCut reports whether a size, which takes [Pool.Units], fits right after the last loan.
func (p *Pool) CanCut(size int, units uint64) bool {
	// The record is found as in Cut, so that the two share a bounds check.
	return uint(size-1) < p.maxCut && p.hole.next+units <= p.hole.end && p.Loans.records[p.Loans.cursor&p.Loans.mask].tag == 0
}

// Cut is the fast path of [Pool.Loan], for a size that [Pool.CanCut]. It must stay small enough to inline.
func (p *Pool) Cut(size int, units uint64) Loan {
	h := &p.hole
	r := p.Loans.records[p.Loans.cursor&p.Loans.mask]
	tag := h.next + (units-1)<<unitShift
	r.tag, r.block, r.offset, r.size = tag, h.block.first, h.offset, size
	h.block.starts |= 1 << (tag % BlockUnits)
	h.next += units
	h.offset += int(units) * h.stride
	p.Loans.cursor++
	return Loan{r, tag}
}

// CutAll fills as much of into as it can with [Pool.Cut], and returns the number of loans.
func (p *Pool) CutAll(size int, into []Loan) (n int) {
	units := p.Units(size)
	if !p.CanCut(size, units) {
		return 0
	}
	h := &p.hole
	records := p.Loans.records[p.Loans.cursor&p.Loans.mask:]
	records = records[:min(len(records), len(into), int((h.end-h.next)/units))]
	into = into[:len(records)]
	var (
		tag    = h.next + (units-1)<<unitShift
		block  = h.block.first
		offset = h.offset
		step   = int(units) * h.stride
		starts uint64
	)
	for ; n < len(records) && records[n].tag == 0; n++ {
		r := records[n]
		r.tag, r.block, r.offset, r.size = tag, block, offset, size
		into[n] = Loan{r, tag}
		starts |= 1 << (tag % BlockUnits)
		tag += units
		offset += step
	}
	h.block.starts |= starts
	h.next += uint64(n) * units
	h.offset = offset
	p.Loans.cursor += uint64(n)
	return n
}

// PrepareBatch closes the open hole if a batch of loans would fit in one page, but not in what is
// left of that hole. The batch then forms one row.
func (p *Pool) PrepareBatch(size, loans int) {
	units := p.Units(size) * uint64(loans)
	if uint(size-1) < p.maxCut && !p.fixed && units <= BlockUnits && p.hole.next+units > p.hole.end {
		p.CloseHole()
	}
}

// RestOfHole returns up to a page of the memory that will be cut next. It is for prefetching, and may be empty.
func (p *Pool) RestOfHole() []byte { return p.mem[p.hole.offset:][:min(p.hole.bytes(), PageSize)] }

// NextPage returns the lowest empty page that is resident, which small loans will probably go on to.
// It is for prefetching, and may be nil.
func (p *Pool) NextPage() []byte {
	if p.fixed {
		return nil
	}
	spare := p.pages.arena.spare
	if len(spare) == 0 {
		return nil
	}
	return p.mem[int(spare[len(spare)-1].first)*PageSize:][:PageSize]
}

// maxIdleShare is the inverse of the share of a pool that may lie idle for the sake of speed.
const maxIdleShare = 16

// findHole opens a hole of at least so many units, and reports whether there was one. It prefers an empty
// page, from which many neighbours can be cut, unless that would leave much memory idle between buffers that are kept.
func (p *Pool) findHole(units int, source pageSource) bool {
	p.CloseHole()
	if p.Idle() > p.Size()/maxIdleShare {
		return p.findTightHole(units, source)
	}
	var b *block
	if p.fixed || p.bins.roomy*PageSize > cycleBytes {
		b = p.bins.takeRoomiest(units)
	}
	if b == nil {
		b = p.newBlock(Align, BlockUnits, residentPages)
	}
	if b == nil && p.Idle() > max(cycleBytes, p.taken/4) {
		b = p.bins.takeRoomiest(units)
	}
	if b == nil && source == anyPages {
		b = p.newBlock(Align, BlockUnits, anyPages)
		if b == nil {
			b = p.bins.takeRoomiest(units)
		}
	}
	if b == nil {
		return false
	}
	p.openHole(b, units, BlockUnits)
	return true
}

// findTightHole is findHole by best fit, which fills about four fifths of a pool whatever the sizes. Smaller
// loans must not follow a large one into its hole, where they would keep out the next large one.
func (p *Pool) findTightHole(units int, source pageSource) bool {
	const smallUnits = 4
	most := BlockUnits
	if units > smallUnits {
		most = units
	}
	b := p.bins.takeTightest(units)
	if b == nil {
		b = p.newBlock(Align, BlockUnits, source)
	}
	if b == nil {
		return false
	}
	p.openHole(b, units, most)
	return true
}

// openHole starts to cut from a block's lowest hole of at least least units, and takes at most most of them.
func (p *Pool) openHole(b *block, least, most int) {
	free := b.free
	start, units := lowestHole(free)
	for units < least {
		free = withoutLowestHole(free)
		start, units = lowestHole(free)
	}
	units = min(units, most)
	if b.stride > MaxCutStride {
		units = 1
	} else if b.stride > Align {
		units = min(units, cycleBytes/b.stride)
	}
	b.free &^= lowBits(units) << start
	p.taken += units * b.stride
	first := p.beginRow() + uint64(start)
	p.hole = hole{
		next:   first,
		end:    first + uint64(units),
		offset: b.offset + start*b.stride,
		stride: b.stride,
		block:  b,
	}
}

// beginRow returns the tag of a new row, with an empty span.
func (p *Pool) beginRow() uint64 {
	p.rows++
	return p.rows << spanBits
}

// CloseHole frees what is left of the open hole. [Pool.CanCut] is then false until the next loan opens another.
func (p *Pool) CloseHole() {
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
