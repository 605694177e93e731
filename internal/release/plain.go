//go:build amd64 && !race

package release

// The processor keeps stores in order, and so does the compiler.

// Store32 stores a word.
func Store32(word *uint32, value uint32) { *word = value }

// Store64 stores a word.
func Store64(word *uint64, value uint64) { *word = value }
