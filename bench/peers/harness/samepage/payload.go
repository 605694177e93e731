package main

import (
	"fmt"
	"math/bits"
	"unsafe"
)

// words views a payload's first 64 bytes, which ipc aligns.
func words(payload []byte) *[8]uint64 { return (*[8]uint64)(unsafe.Pointer((*[64]byte)(payload))) }

// fill repeats v over a payload's first 64 bytes. It and readValue are unrolled, as the
// other harnesses' compilers do for them.
func fill(payload []byte, v uint64) {
	w := words(payload)
	w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7] = v, v, v, v, v, v, v, v
}

// readValue returns the value that fill repeated, and panics if the copies differ.
func readValue(payload []byte) uint64 {
	w := words(payload)
	v := w[0]
	if (w[1]^v)|(w[2]^v)|(w[3]^v)|(w[4]^v)|(w[5]^v)|(w[6]^v)|(w[7]^v) != 0 {
		panic("a payload is torn")
	}
	return v
}

// chunkBytes is the step in which a mixed payload is written and readValue.
const chunkBytes = 32

// chunk views four words of a payload. Like the other harnesses, it checks no bounds.
func chunk(payload []byte, at int) *[4]uint64 {
	return (*[4]uint64)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(payload)), at))
}

// fillMixed repeats v's bytes over a whole payload of at least one chunk. The
// last chunk overlaps the one before it, so its words are rotated to match.
func fillMixed(payload []byte, v uint64) {
	last := len(payload) - chunkBytes
	for at := 0; at < last; at += chunkBytes {
		w := chunk(payload, at)
		w[0], w[1], w[2], w[3] = v, v, v, v
	}
	v = bits.RotateLeft64(v, -8*last)
	w := chunk(payload, last)
	w[0], w[1], w[2], w[3] = v, v, v, v
}

// matchesMixed reports whether a payload is size bytes, all as fillMixed writes them.
func matchesMixed(payload []byte, size int, v uint64) bool {
	if len(payload) != size {
		return false
	}
	var differences uint64
	last := size - chunkBytes
	for at := 0; at < last; at += chunkBytes {
		w := chunk(payload, at)
		differences |= (w[0] ^ v) | (w[1] ^ v) | (w[2] ^ v) | (w[3] ^ v)
	}
	v = bits.RotateLeft64(v, -8*last)
	w := chunk(payload, last)
	return differences|(w[0]^v)|(w[1]^v)|(w[2]^v)|(w[3]^v) == 0
}

func expect(got, want uint64) {
	if got != want {
		failWrongMessage(want)
	}
}

// failWrongMessage is out of line, so that the loops that call it stay small.
//
//go:noinline
func failWrongMessage(number uint64) { must(fmt.Errorf("message %d is not what was sent", number)) }
