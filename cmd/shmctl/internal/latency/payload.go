package latency

import (
	"encoding/binary"
	"fmt"
)

// touchedBytes is how much of the start of each payload is written, read and checked.
const touchedBytes = 64

// fillPayload writes n to every word of a payload's start. It and checkPayload are
// unrolled, because their time counts towards every figure.
func fillPayload(payload []byte, n uint64) {
	b := (*[touchedBytes]byte)(payload)
	binary.LittleEndian.PutUint64(b[0:], n)
	binary.LittleEndian.PutUint64(b[8:], n)
	binary.LittleEndian.PutUint64(b[16:], n)
	binary.LittleEndian.PutUint64(b[24:], n)
	binary.LittleEndian.PutUint64(b[32:], n)
	binary.LittleEndian.PutUint64(b[40:], n)
	binary.LittleEndian.PutUint64(b[48:], n)
	binary.LittleEndian.PutUint64(b[56:], n)
}

// checkPayload returns an error unless fillPayload wrote n to the payload.
func checkPayload(payload []byte, n uint64) error {
	b := (*[touchedBytes]byte)(payload)
	word := func(at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }
	if word(0) != n || word(8) != n || word(16) != n || word(24) != n ||
		word(32) != n || word(40) != n || word(48) != n || word(56) != n {
		return fmt.Errorf("a payload should repeat the number %d, but starts % x", n, payload[:touchedBytes])
	}
	return nil
}
