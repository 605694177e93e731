package ipctest

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const patternStep = 0x9e3779b97f4a7c15

// Fill writes a pattern in which every byte depends on the seed and its place.
func Fill(b []byte, seed uint64) {
	word := (seed + 1) * patternStep
	for ; len(b) >= 8; b = b[8:] {
		binary.LittleEndian.PutUint64(b, word)
		word += patternStep | 1<<8
	}
	for i := range b {
		b[i] = byte(word >> (56 - 8*i))
	}
}

// Pattern returns size bytes as [Fill] writes them.
func Pattern(seed uint64, size int) []byte {
	b := make([]byte, size)
	Fill(b, seed)
	return b
}

var errTorn = errors.New("the payload is not what was written")

// Verify checks that b is size bytes as [Fill] writes them.
func Verify(b []byte, seed uint64, size int) error {
	intact, rest, word := len(b) == size, b, (seed+1)*patternStep
	for ; intact && len(rest) >= 8; rest = rest[8:] {
		intact = binary.LittleEndian.Uint64(rest) == word
		word += patternStep | 1<<8
	}
	for i := 0; intact && i < len(rest); i++ {
		intact = rest[i] == byte(word>>(56-8*i))
	}
	if !intact {
		return fmt.Errorf("%w: pattern %d, %d of %d bytes", errTorn, seed, len(b), size)
	}
	return nil
}
