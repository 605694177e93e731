package bench

import (
	"encoding/binary"
	"fmt"
)

// touched is how much of each payload is written, read and checked.
const touched = 64

// fill writes n to every word of a payload's start. It and check are unrolled,
// because they count towards every figure.
func fill(payload []byte, n uint64) {
	b := (*[touched]byte)(payload)
	binary.LittleEndian.PutUint64(b[0:], n)
	binary.LittleEndian.PutUint64(b[8:], n)
	binary.LittleEndian.PutUint64(b[16:], n)
	binary.LittleEndian.PutUint64(b[24:], n)
	binary.LittleEndian.PutUint64(b[32:], n)
	binary.LittleEndian.PutUint64(b[40:], n)
	binary.LittleEndian.PutUint64(b[48:], n)
	binary.LittleEndian.PutUint64(b[56:], n)
}

// check returns an error unless fill wrote n to the payload.
func check(payload []byte, n uint64) error {
	b := (*[touched]byte)(payload)
	word := func(at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }
	if word(0) != n || word(8) != n || word(16) != n || word(24) != n ||
		word(32) != n || word(40) != n || word(48) != n || word(56) != n {
		return fmt.Errorf("a payload should repeat the number %d, but starts % x", n, payload[:touched])
	}
	return nil
}
