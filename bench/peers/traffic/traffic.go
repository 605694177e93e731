// Package traffic is the sequence of sizes and keys that the mixed and keyed rows send.
//
// cmd/measure writes it to a file for each pair, so that harnesses in every
// language send the same one.
package traffic

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// The sequence's bounds. It is too long for a branch predictor to learn.
const (
	Length   = 1 << 16
	MinBytes = 40
	MaxBytes = 240
	Keys     = 5000
)

const fileName = "traffic"

// Shape is one message's size, and the number of its key.
type Shape struct{ Bytes, Key uint16 }

// Sequence has the shape of message n at n%Length.
type Sequence [Length]Shape

// New returns the sequence, which is the same every time. No message has the
// size of the one before it.
func New() *Sequence {
	random := rand.New(rand.NewPCG(1, 2))
	s := new(Sequence)
	for i := range s {
		before, after := s[(i+Length-1)%Length].Bytes, s[(i+1)%Length].Bytes
		size := before
		for size == 0 || size == before || size == after {
			size = uint16(MinBytes + random.IntN(MaxBytes-MinBytes+1))
		}
		s[i] = Shape{Bytes: size, Key: uint16(random.IntN(Keys))}
	}
	return s
}

// Key returns the text of a key.
func Key(number int) string { return fmt.Sprintf("echo/sensor/%04d", number) }

// Write saves the sequence in a pair's directory, as little-endian 16-bit numbers.
func (s *Sequence) Write(dir string) error {
	data, err := binary.Append(nil, binary.LittleEndian, s)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, fileName), data, 0o600)
}

// Read returns what Write saved.
func Read(dir string) (*Sequence, error) {
	data, err := os.ReadFile(filepath.Join(dir, fileName))
	if err != nil {
		return nil, err
	}
	s := new(Sequence)
	_, err = binary.Decode(data, binary.LittleEndian, s)
	return s, err
}
