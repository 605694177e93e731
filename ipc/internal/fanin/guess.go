package fanin

import (
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// guess is where a lane's next run is likely to be, in link.Units. A publisher
// takes buffers one after another, with jumps that repeat each time round.
type guess struct {
	offset, footprint uint32 // of the last sample
	from, end, next   uint32 // the sample that next was worked out from, and its end
	jumps             [64]struct{ from, to uint32 }
}

func (g *guess) follow(start, footprint uint64) {
	g.offset, g.footprint = uint32(start/link.Unit), uint32(footprint/link.Unit)
}

func (g *guess) large() bool { return g.footprint >= slab.PageSize/link.Unit }

// anticipate starts to fetch the start of the next payload.
func (g *guess) anticipate(memory []byte) {
	if g.offset != g.from || g.end == 0 {
		g.learn()
	}
	prefetch.Within(memory, uint64(g.next)*link.Unit)
}

func (g *guess) learn() {
	hash := func(offset uint32) uint32 { return offset * 0x9e3779b1 >> 26 }
	if jump := &g.jumps[hash(g.from)]; g.offset != g.end || jump.from == g.from {
		jump.from, jump.to = g.from, g.offset
	}
	g.from, g.end = g.offset, g.offset+g.footprint
	if jump := g.jumps[hash(g.from)]; jump.from == g.from {
		g.next = jump.to
	} else {
		g.next = g.end
	}
}

// anticipateRun starts to fetch what a lane's next run will probably consist of.
func (ln *Lane) anticipateRun() {
	prefetch.ForRead(unsafe.Pointer(ln.in.RunAfter(ln.head.Entry, 1)))
	ln.guess.anticipate(ln.link.pool)
	if last := &ln.head.Run; last.EnvelopeSize != 0 { // envelopes too are cut one after another
		prefetch.Within(ln.link.pool, (uint64(last.Envelope)+uint64(last.EnvelopeSize))*link.Unit)
	}
}

// readAhead follows the taking of a run's first sample. If the publisher is known to have
// finished the next run too, it starts to fetch that.
func (ln *Lane) readAhead() {
	e := ln.head.Entry
	if e.Index() != 0 || ln.horizon < ln.in.Queue.Position()+link.MaxRun {
		return
	}
	next := ln.in.RunAfter(e, 1)
	prefetch.ForRead(unsafe.Pointer(ln.in.RunAfter(e, 2)))
	ln.in.Queue.Prefetch(min(next.Sequence-ln.head.Run.Sequence, link.MaxRun), link.MaxRun)
	if memory := ln.link.pool; next.Offset < uint64(len(memory)) {
		prefetch.ReadLines(unsafe.Pointer(&memory[next.Offset]), slab.PageSize/2) // the processor fetches the rest by itself
	}
}
