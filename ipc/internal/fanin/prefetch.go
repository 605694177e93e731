package fanin

import (
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// payloadPredictor predicts where in the pool a lane's next run will start, for prefetching. A
// publisher lends buffers one after another, with jumps that repeat each time round the pool.
// Offsets and sizes are in multiples of link.Unit.
type payloadPredictor struct {
	offset, footprint uint32 // of the sample that was observed last

	// next is the prediction. It was made for the sample that lies between from and end.
	from, end, next uint32
	// jumps is a hash table of the samples whose successors did not start at their ends.
	jumps [64]struct{ from, to uint32 }
}

// observe notes where a sample that has been taken lies, in bytes.
func (p *payloadPredictor) observe(start, footprint uint64) {
	p.offset = uint32(start / link.Unit)
	p.footprint = uint32(footprint / link.Unit)
}

// large reports whether the last sample occupied a page or more, and so a whole block.
func (p *payloadPredictor) large() bool { return p.footprint >= slab.PageSize/link.Unit }

// prefetchNext starts to fetch the start of the predicted payload.
func (p *payloadPredictor) prefetchNext(pool []byte) {
	if p.offset != p.from || p.end == 0 {
		p.predict()
	}
	prefetch.Within(pool, uint64(p.next)*link.Unit)
}

// predict records how the last sample followed the one before, and predicts the next.
func (p *payloadPredictor) predict() {
	hash := func(offset uint32) uint32 { return offset * 0x9e3779b1 >> 26 }
	if jump := &p.jumps[hash(p.from)]; p.offset != p.end || jump.from == p.from {
		jump.from, jump.to = p.from, p.offset
	}
	p.from, p.end = p.offset, p.offset+p.footprint
	if jump := p.jumps[hash(p.from)]; jump.from == p.from {
		p.next = jump.to
	} else {
		p.next = p.end
	}
}

// prefetchNextRun starts to fetch the header, the payload and the envelope that the lane's next run
// will probably have. That run need not have been published yet.
func (ln *Lane) prefetchNextRun() {
	prefetch.ForRead(unsafe.Pointer(ln.reader.RunAfter(ln.front.Entry, 1)))
	ln.predictor.prefetchNext(ln.link.pool)
	if last := &ln.front.Run; last.EnvelopeSize != 0 { // envelopes too are lent one after another
		prefetch.Within(ln.link.pool, (uint64(last.Envelope)+uint64(last.EnvelopeSize))*link.Unit)
	}
}

// prefetchBacklog starts to fetch the entries and payloads of the run after the front's, if the front
// was the first of its run and the publisher is known to be past both.
func (ln *Lane) prefetchBacklog() {
	e := ln.front.Entry
	if e.Index() != 0 || ln.pushedUpTo < ln.reader.Queue.Position()+link.MaxRun {
		return
	}
	next := ln.reader.RunAfter(e, 1)
	prefetch.ForRead(unsafe.Pointer(ln.reader.RunAfter(e, 2)))
	ln.reader.Queue.Prefetch(min(next.Sequence-ln.front.Run.Sequence, link.MaxRun), link.MaxRun)
	if pool := ln.link.pool; next.Offset < uint64(len(pool)) {
		prefetch.ReadLines(unsafe.Pointer(&pool[next.Offset]), slab.PageSize/2) // the processor fetches the rest by itself
	}
}
