//go:build !amd64

package gate

// Elsewhere a store that releases costs about as much as a compare-and-swap, so
// only exclusive gates are biased.

func goroutine() uintptr { return 0 }

// TryEnterBiased is the second step of [Gate.Enter], and always fails here.
func TryEnterBiased(*Gate) bool { return false }
