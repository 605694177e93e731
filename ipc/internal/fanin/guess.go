package fanin

import (
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// guess is where a lane's next sample is likely to be, in link.Units. A publisher
// takes buffers one after another, with jumps that repeat each time round.
type guess struct {
	offset, footprint uint32 // of the last sample
	from, end, next   uint32 // the sample that next was worked out from, and its end
	jumps             [64]struct{ from, to uint32 }
}

func (g *guess) large() bool { return g.footprint >= pool.PageSize/link.Unit }

// anticipate fetches the start of the next payload, whose cache line then crosses
// over together with its descriptor instead of after it.
func (g *guess) anticipate(memory []byte) {
	if g.offset != g.from || g.end == 0 {
		g.learn()
	}
	if at := int(g.next) * link.Unit; at < len(memory) {
		prefetch.ForRead(unsafe.Pointer(&memory[at]))
	}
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
