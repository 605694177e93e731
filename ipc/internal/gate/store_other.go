//go:build !amd64

package gate

import "sync/atomic"

// store has release semantics.
func store(word *uint32, value uint32) { atomic.StoreUint32(word, value) }
