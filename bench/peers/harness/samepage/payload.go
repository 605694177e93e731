package main

import (
	"fmt"
	"math/bits"
	"unsafe"
)

// words views a payload's first 64 bytes, which ipc aligns.
func words(payload []byte) *[8]uint64 { return (*[8]uint64)(unsafe.Pointer((*[64]byte)(payload))) }

// fill and checked are unrolled, as the other harnesses' compilers do for them.
func fill(payload []byte, v uint64) {
	w := words(payload)
	w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7] = v, v, v, v, v, v, v, v
}

func checked(payload []byte) uint64 {
	w := words(payload)
	v := w[0]
	if (w[1]^v)|(w[2]^v)|(w[3]^v)|(w[4]^v)|(w[5]^v)|(w[6]^v)|(w[7]^v) != 0 {
		panic("a payload is torn")
	}
	return v
}

// blockBytes is the step in which a mixed payload is written and checked.
const blockBytes = 32

// block views four words of a payload. Like the other harnesses, it checks no bounds.
func block(payload []byte, at int) *[4]uint64 {
	return (*[4]uint64)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(payload)), at))
}

// fillMixed repeats v's bytes over a whole payload of at least one block. The
// last block overlaps the one before it, so its words are rotated to match.
func fillMixed(payload []byte, v uint64) {
	last := len(payload) - blockBytes
	for at := 0; at < last; at += blockBytes {
		w := block(payload, at)
		w[0], w[1], w[2], w[3] = v, v, v, v
	}
	v = bits.RotateLeft64(v, -8*last)
	w := block(payload, last)
	w[0], w[1], w[2], w[3] = v, v, v, v
}

// isMixed reports whether a payload is size bytes, all as fillMixed writes them.
func isMixed(payload []byte, size int, v uint64) bool {
	if len(payload) != size {
		return false
	}
	var differences uint64
	last := size - blockBytes
	for at := 0; at < last; at += blockBytes {
		w := block(payload, at)
		differences |= (w[0] ^ v) | (w[1] ^ v) | (w[2] ^ v) | (w[3] ^ v)
	}
	v = bits.RotateLeft64(v, -8*last)
	w := block(payload, last)
	return differences|(w[0]^v)|(w[1]^v)|(w[2]^v)|(w[3]^v) == 0
}

func expect(got, want uint64) {
	if got != want {
		wrong(want)
	}
}

//go:noinline
func wrong(number uint64) { must(fmt.Errorf("message %d is not what was sent", number)) }
