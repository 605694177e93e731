package keyexpr

import "encoding/binary"

const (
	wordBytes = 8
	eachByte  = 0x0101010101010101
	highBits  = 0x80 * eachByte
)

// isPlain recognizes the usual key a word at a time, since a publisher may
// validate one per message. True means valid and concrete; false means that
// parse must decide.
func isPlain(key string) bool {
	last := len(key) - wordBytes
	if last < 0 || len(key) > MaxLen || key[0] == '/' || key[len(key)-1] == '/' {
		return false
	}
	var suspect uint64
	// Words overlap by a byte so that no "//" falls between two of them.
	for i := 0; i < last; i += wordBytes - 1 {
		suspect |= suspectBytes(loadWord(key, i))
	}
	suspect |= suspectBytes(loadWord(key, last))
	return suspect&highBits == 0
}

func loadWord(s string, i int) uint64 {
	return binary.LittleEndian.Uint64([]byte(s[i : i+wordBytes]))
}

// suspectBytes sets the high bit of some byte if w holds "//", "?", anything
// outside ASCII, or anything up to "*", which takes in "#" and "$".
// Subtracting n from an ASCII byte sets its high bit only if it is below n.
func suspectBytes(w uint64) uint64 {
	slashes := w ^ '/'*eachByte // zero at each slash
	pairs := slashes | (slashes<<8 | 1)
	questions := w ^ '?'*eachByte
	return w | (w - ('*'+1)*eachByte) | (pairs - eachByte) | (questions - eachByte)
}
