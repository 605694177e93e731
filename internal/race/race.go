//go:build race

package race

import "sync/atomic"

// Enabled reports whether the race detector is compiled in.
const Enabled = true

var companion atomic.Uint32

// Release precedes a store to mapped memory that hands something over.
func Release() { companion.Add(1) }

// Acquire follows the load that saw such a store.
func Acquire() { companion.Load() }
