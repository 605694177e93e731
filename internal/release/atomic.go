//go:build !amd64 || race

package release

import "sync/atomic"

// Store32 stores a word.
func Store32(word *uint32, value uint32) { atomic.StoreUint32(word, value) }

// Store64 stores a word.
func Store64(word *uint64, value uint64) { atomic.StoreUint64(word, value) }
