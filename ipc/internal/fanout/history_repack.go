package fanout

import "github.com/samepage-ipc/samepage/internal/slab"

// A small payload or envelope that history keeps would pin the page that it once shared with a burst, or the
// whole of a loan that was cut short. Once nobody else refers to such pages, repacking moves their contents together.

// maxSparse is the most that a block holds if it is worth emptying. The pages that repacking fills are
// fuller, so nothing moves twice.
const maxSparse = slab.PageSize / 2

// usage returns about how many bytes of a pool's pages history keeps from other use, and how many it needs.
func (h *history) usage(pool *slab.Pool) (pinned, needed int) {
	pinned, needed = h.bytes, h.packedBytes
	if pool != h.store.payloads {
		pinned, needed = h.envelopeBytes, h.envelopeBytes
	} else if h.store.segment.arenaOffset > 0 { // a fixed pool has slots, and no pages to spare
		return 0, 0
	}
	if pinned == 0 {
		return 0, 0
	}
	return pinned + pool.Idle(), needed
}

// isScattered reports whether repacking might halve what history pins of a pool, and be worth the time.
func (h *history) isScattered(pool *slab.Pool) bool {
	pinned, needed := h.usage(pool)
	return pinned > max(2*needed, slab.DecayFloor(0))
}

// repack empties the sparse blocks of a pool that only history refers to. It reports whether it has freed any pages.
func (h *history) repack(pool *slab.Pool) bool {
	if pool == h.store.payloads {
		return h.repackPayloads()
	}
	return h.repackEnvelopes()
}

func (h *history) payloadOf(id slab.ID) slab.Buffer { return h.store.metaOf(id).payload }

func (h *history) repackPayloads() bool {
	replace := func(id slab.ID, copied slab.Buffer) {
		s := h.store.metaOf(id)
		h.uncount(s)
		h.store.movePayload(s, copied)
		h.count(s)
	}
	return moveSparse(h.store.payloads, h.payloads, h.payloadOf, replace)
}

func (h *history) repackEnvelopes() bool {
	var movable bitmap
	owners := map[slab.ID]*sampleMeta{}
	for block := range h.payloads.sets() {
		for id := range block.All() {
			// A link that owes the sample has been told where its envelope is.
			if s := h.store.metaOf(id); s.envelope.Valid() && h.store.payloads.References(id) == 1 {
				movable.add(s.envelope.ID().Set())
				owners[s.envelope.ID()] = s
			}
		}
	}
	envelopeOf := func(id slab.ID) slab.Buffer { return owners[id].envelope }
	replace := func(id slab.ID, copied slab.Buffer) {
		owners[id].envelope.Release()
		owners[id].envelope = copied
	}
	return moveSparse(h.store.envelopes, movable, envelopeOf, replace)
}

// packedBytes returns what some buffers would take if they were moved. It stops counting past maxSparse.
func packedBytes(pool *slab.Pool, buffers slab.Set, bufferOf func(slab.ID) slab.Buffer) (bytes int) {
	for id := range buffers.All() {
		bytes += pool.Footprint(bufferOf(id).Len())
		if bytes > maxSparse {
			break
		}
	}
	return bytes
}

// moveSparse empties the sparse blocks that have only movable buffers, if that frees a page, and reports whether it
// has. It passes the copy of each buffer to replace, which must release the original.
func moveSparse(pool *slab.Pool, movable bitmap, bufferOf func(slab.ID) slab.Buffer, replace func(slab.ID, slab.Buffer)) bool {
	var (
		sparse []slab.Set
		pinned int
	)
	for block := range movable.sets() {
		if bytes, ok := pool.WouldFreeBlock(block); ok && packedBytes(pool, block, bufferOf) <= maxSparse {
			sparse = append(sparse, block)
			pinned += bytes
		}
	}
	if pinned <= slab.PageSize {
		return false
	}
	pool.CloseHole()
	for _, block := range sparse {
		for id := range block.All() {
			l, ok := pool.LoanForMove(bufferOf(id).Len())
			if !ok {
				return false
			}
			copy(l.Bytes(), bufferOf(id).Bytes())
			replace(id, l.Share())
		}
	}
	return true
}
