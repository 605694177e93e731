package fanout

import "github.com/samepage-ipc/samepage/pool"

// A small value that history keeps would pin the page that it once shared with a burst, or the
// whole of a loan that was cut short. Once nobody else refers to such pages, their values are moved together.

// pinned returns about how many bytes of pages history keeps from other use.
func (h *history) pinned() int {
	if h.bytes == 0 {
		return 0
	}
	return h.bytes + h.store.payloads.Idle()
}

// scattered reports whether repacking might halve that, and be worth the time.
func (h *history) scattered() bool { return h.pinned() > max(2*h.packed, pool.Kept(0)) }

// repack reports whether it has moved anything.
func (h *history) repack() bool {
	sparse, bytes := h.sparseBlocks()
	if bytes <= pool.PageSize {
		return false
	}
	payloads, envelopes := h.store.payloads, h.store.envelopes
	payloads.EndCutting()
	envelopes.EndCutting()
	for _, block := range sparse {
		for id := range block.All() {
			s := h.store.sample(id)
			moved, ok := repacked(payloads, s.buffer)
			if !ok {
				return false
			}
			h.uncount(s)
			h.store.move(s, moved)
			h.count(s)
			if s.envelope.Valid() && envelopes.References(s.envelope.ID()) == 1 {
				if moved, ok := repacked(envelopes, s.envelope); ok {
					s.envelope.Release()
					s.envelope = moved
				}
			}
		}
	}
	return true
}

func repacked(in *pool.Pool, b pool.Buffer) (pool.Buffer, bool) {
	l, ok := in.Repack(b.Len())
	if ok {
		copy(l.Bytes(), b.Bytes())
	}
	return l.Share(), ok
}

// sparseBlocks returns those that only history refers to, and that it uses at most half a page
// of, with their bytes. The pages that repacking fills are fuller, so nothing moves twice.
func (h *history) sparseBlocks() (sparse []pool.Set, bytes int) {
	payloads := h.store.payloads
	if h.store.arenaAt > 0 { // a fixed pool has a slot for each
		return nil, 0
	}
	for block := range h.buffers.sets() {
		pinned, sole := payloads.Sole(block)
		used := 0
		for id := range block.All() {
			if !sole || used > pool.PageSize/2 {
				break
			}
			used += payloads.Footprint(h.store.sample(id).buffer.Len())
		}
		if sole && used <= pool.PageSize/2 {
			sparse, bytes = append(sparse, block), bytes+pinned
		}
	}
	return sparse, bytes
}
