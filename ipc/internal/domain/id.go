package domain

import (
	"crypto/rand"
	"encoding/binary"
)

// NewID returns 64 random bits to name an entry or an endpoint. They come from the
// kernel: package math/rand is seeded at exec, so processes forked from one parent
// would all draw the same numbers.
func NewID() uint64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return binary.LittleEndian.Uint64(id[:])
}
