//go:build !race

package race

// Enabled reports whether the race detector is compiled in.
const Enabled = false

// Release precedes a store to mapped memory that hands something over.
func Release() {}

// Acquire follows the load that saw such a store.
func Acquire() {}
