package keyexpr

import "strings"

// A relation says when two chunks pair up. It is not a func because arguments
// of an indirect call escape to the heap.
type relation bool

const (
	including    relation = false
	intersecting relation = true
)

func (r relation) holds(a, b string) bool {
	if r == intersecting {
		return chunksIntersect(a, b)
	}
	return chunkIncludes(a, b)
}

// align reports whether the chunks of a can be laid over all those of b, each
// "**" of a covering any number and every other chunk pairing up with one.
// Both must be canonical.
//
// The chunks between one "**" of a and the next form a block. Placing a block
// as early as it fits never hurts the later ones, so only the current block is
// ever retried, and no two chunks are compared twice.
//
// A "**" of b may stand for very many chunks, so no block may straddle it. It
// may also stand for none, so it counts for nothing towards the least length
// that "*/*/**" demands. These worst cases never fall on the same "**", which
// makes inclusion exact.
func align(a, b string, r relation) bool {
	var (
		block, start string // the current block onwards, and where in b it is being tried
		movable      bool
	)
	for a != "" || b != "" {
		chunkA, restA := cutChunk(a)
		if chunkA == anyChunks {
			a, block, start, movable = restA, restA, b, true
			continue
		}
		chunkB, restB := cutChunk(b)
		if chunkB == anyChunks {
			if onlyDemandsLength(a) {
				b, movable = restB, false // the block itself is placed
				continue
			}
		} else if a != "" && b != "" && r.holds(chunkA, chunkB) {
			a, b = restA, restB
			continue
		}
		if !movable || b == "" || isVerbatim(start) {
			return false
		}
		_, start = cutChunk(start)
		a, b = block, start
	}
	return true
}

// onlyDemandsLength reports whether s starts with a run of "*" that ends in "**".
func onlyDemandsLength(s string) bool {
	for strings.HasPrefix(s, oneChunk+"/") {
		s = s[len(oneChunk+"/"):]
	}
	return strings.HasPrefix(s, anyChunks)
}
