package domain

import (
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// NewID returns 64 random bits to name a session or an endpoint. They come from the
// kernel: package math/rand is seeded at exec, so processes forked from one parent
// would all draw the same numbers. Package crypto/rand would add 50 µs to a program's start.
func NewID() (uint64, error) {
	var id [8]byte
	for {
		_, err := unix.Getrandom(id[:], 0) // so few bytes come whole
		if !errors.Is(err, unix.EINTR) {
			return binary.LittleEndian.Uint64(id[:]), os.NewSyscallError("getrandom", err)
		}
	}
}
