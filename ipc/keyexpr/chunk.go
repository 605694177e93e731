package keyexpr

import "strings"

const (
	oneChunk  = "*"
	anyChunks = "**"
	anyText   = "$*"
)

// cutChunk splits off the first chunk. Chunks are never empty, so the empty
// string stands for a sequence of none.
func cutChunk(s string) (first, rest string) {
	if i := strings.IndexByte(s, '/'); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

// cutLastChunk splits off the last chunk.
func cutLastChunk(s string) (last, rest string) {
	if i := strings.LastIndexByte(s, '/'); i >= 0 {
		return s[i+1:], s[:i]
	}
	return s, ""
}

// cutVerbatim splits s around its first verbatim chunk, if it has one.
func cutVerbatim(s string) (before, verbatim, after string) {
	if !isVerbatim(s) {
		i := strings.Index(s, "/@")
		if i < 0 {
			return s, "", ""
		}
		before, s = s[:i], s[i+1:]
	}
	verbatim, after = cutChunk(s)
	return before, verbatim, after
}

func isVerbatim(chunk string) bool { return chunk != "" && chunk[0] == '@' }

func isWild(chunk string) bool {
	return !isVerbatim(chunk) && strings.IndexByte(chunk, '*') >= 0
}

// chunkIncludes reports whether a matches every chunk that b matches.
// Neither may be "**".
func chunkIncludes(a, b string) bool {
	switch {
	case a == b:
		return true
	case isVerbatim(a) || isVerbatim(b):
		return false
	case a == oneChunk:
		return true
	}
	// b is searched as plain text: no literal part of a holds "$" or "*", so
	// only a wildcard of a can cover a wildcard of b.
	literal, a, wild := cutAnyText(a)
	if !wild || !strings.HasPrefix(b, literal) {
		return false
	}
	b = b[len(literal):]
	for {
		literal, a, wild = cutAnyText(a)
		if !wild {
			return strings.HasSuffix(b, literal)
		}
		i := strings.Index(b, literal)
		if i < 0 {
			return false
		}
		b = b[i+len(literal):]
	}
}

// cutAnyText splits a chunk around its first "$*".
func cutAnyText(chunk string) (before, after string, found bool) {
	if i := strings.IndexByte(chunk, '$'); i >= 0 {
		return chunk[:i], chunk[i+len(anyText):], true
	}
	return chunk, "", false
}

// chunksIntersect reports whether some chunk matches both a and b.
// Neither may be "**".
func chunksIntersect(a, b string) bool {
	switch {
	case !isWild(b):
		return chunkIncludes(a, b)
	case !isWild(a):
		return chunkIncludes(b, a)
	}
	// Each side's wildcards can absorb the other's middle, so only the ends
	// can disagree.
	headA, tailA := literalEnds(a)
	headB, tailB := literalEnds(b)
	return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) &&
		(strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}

// literalEnds returns the text before the first wildcard of a wild chunk and
// after its last.
func literalEnds(chunk string) (head, tail string) {
	return chunk[:strings.IndexAny(chunk, "$*")], chunk[strings.LastIndexByte(chunk, '*')+1:]
}
