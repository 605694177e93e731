package keyexpr

import "strings"

// Intersects reports whether some key matches both a and b.
// It is false if either cannot be canonized.
func Intersects(a, b string) bool {
	a, b, ok := canonizeBoth(a, b)
	if !ok {
		return false
	}
	// Wildcards never cover verbatim chunks, so those must pair up, and the
	// spans between them are independent.
	for a != "" || b != "" {
		spanA, verbatimA, restA := cutVerbatim(a)
		spanB, verbatimB, restB := cutVerbatim(b)
		if verbatimA != verbatimB || !spansIntersect(spanA, spanB) {
			return false
		}
		a, b = restA, restB
	}
	return true
}

// Includes reports whether a matches every key that b matches.
// It is false if either cannot be canonized.
//
// The answer depends on meaning, not spelling: "*/**" includes both "**/x"
// and, since no key is empty, "**".
func Includes(a, b string) bool {
	a, b, ok := canonizeBoth(a, b)
	if !ok {
		return false
	}
	if b == anyChunks {
		b = oneChunk + "/" + anyChunks
	}
	return align(a, b, including)
}

func canonizeBoth(a, b string) (_, _ string, ok bool) {
	a, flawA := canonize(a)
	b, flawB := canonize(b)
	return a, b, flawA == "" && flawB == ""
}

// spansIntersect is Intersects for chunks that are not verbatim.
func spansIntersect(a, b string) bool {
	switch {
	case !strings.Contains(b, anyChunks):
		return align(a, b, intersecting)
	case !strings.Contains(a, anyChunks):
		return align(b, a, intersecting)
	}
	// Each side's "**" can absorb the other's middle, so only the ends can
	// disagree.
	return endsIntersect(a, b, false) && endsIntersect(a, b, true)
}

// endsIntersect compares chunks from one end until either side reaches "**",
// which both must hold.
func endsIntersect(a, b string, fromBack bool) bool {
	for {
		var chunkA, chunkB string
		if fromBack {
			chunkA, a = cutLastChunk(a)
			chunkB, b = cutLastChunk(b)
		} else {
			chunkA, a = cutChunk(a)
			chunkB, b = cutChunk(b)
		}
		if chunkA == anyChunks || chunkB == anyChunks {
			return true
		}
		if !chunksIntersect(chunkA, chunkB) {
			return false
		}
	}
}
