package fanout

import "github.com/samepage-ipc/samepage/internal/slab"

// A small value or attachment that history keeps would pin the page that it once shared with a burst, or the
// whole of a loan that was cut short. Once nobody else refers to such pages, what they hold is moved together.

// maxSparse is the most that a block holds if it is worth emptying. The pages that repacking fills are
// fuller, so nothing moves twice.
const maxSparse = slab.PageSize / 2

// usage returns about how many bytes of a pool's pages history keeps from other use, and how many it needs.
func (h *history) usage(in *slab.Pool) (pinned, needed int) {
	pinned, needed = h.bytes, h.packed
	if in != h.store.payloads {
		pinned, needed = h.envelopeBytes, h.envelopeBytes
	} else if h.store.arenaAt > 0 { // a fixed pool has slots, and no pages to spare
		return 0, 0
	}
	if pinned == 0 {
		return 0, 0
	}
	return pinned + in.Idle(), needed
}

// waste returns the most that repacking could free.
func (h *history) waste(in *slab.Pool) int {
	pinned, needed := h.usage(in)
	return pinned - needed
}

// scattered reports whether repacking might halve what is pinned, and be worth the time.
func (h *history) scattered(in *slab.Pool) bool {
	pinned, needed := h.usage(in)
	return pinned > max(2*needed, slab.DecayFloor(0))
}

// repack reports whether it has moved anything.
func (h *history) repack(in *slab.Pool) bool {
	if in == h.store.payloads {
		return moveSparse(in, h.buffers, h.payloadOf, func(id slab.ID, to slab.Buffer) {
			s := h.store.sample(id)
			h.uncount(s)
			h.store.move(s, to)
			h.count(s)
		})
	}
	var (
		envelopes bitmap
		owners    = map[slab.ID]*sample{}
	)
	for block := range h.buffers.sets() {
		for id := range block.All() {
			// A link that owes the sample has been told where its envelope is.
			if s := h.store.sample(id); s.envelope.Valid() && h.store.payloads.References(id) == 1 {
				envelopes.add(s.envelope.ID().Set())
				owners[s.envelope.ID()] = s
			}
		}
	}
	return moveSparse(in, envelopes, func(id slab.ID) slab.Buffer { return owners[id].envelope }, func(id slab.ID, to slab.Buffer) {
		owners[id].envelope.Release()
		owners[id].envelope = to
	})
}

func (h *history) payloadOf(id slab.ID) slab.Buffer { return h.store.sample(id).buffer }

// packedBytes returns what some buffers would take if they were moved, or more than maxSparse.
func packedBytes(in *slab.Pool, buffers slab.Set, bufferOf func(slab.ID) slab.Buffer) (bytes int) {
	for id := range buffers.All() {
		if bytes += in.Footprint(bufferOf(id).Len()); bytes > maxSparse {
			break
		}
	}
	return bytes
}

// moveSparse empties the sparse blocks that have only some buffers, if that frees a page. It passes each copy to moved.
func moveSparse(in *slab.Pool, buffers bitmap, bufferOf func(slab.ID) slab.Buffer, moved func(slab.ID, slab.Buffer)) bool {
	var (
		sparse []slab.Set
		pinned int
	)
	for block := range buffers.sets() {
		if bytes, sole := in.WouldFreeBlock(block); sole && packedBytes(in, block, bufferOf) <= maxSparse {
			sparse, pinned = append(sparse, block), pinned+bytes
		}
	}
	if pinned <= slab.PageSize {
		return false
	}
	in.CloseHole()
	for _, block := range sparse {
		for id := range block.All() {
			l, ok := in.LoanForMove(bufferOf(id).Len())
			if !ok {
				return false
			}
			copy(l.Bytes(), bufferOf(id).Bytes())
			moved(id, l.Share())
		}
	}
	return true
}
