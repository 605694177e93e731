package gate

// goroutine returns the address of the runtime's record of the caller. A later
// goroutine may get the same, and with it a bias that nobody else is using.
func goroutine() uintptr

// TryEnterBiased enters a gate that is biased to the calling goroutine, and reports whether it did.
// It is the second step of [Gate.Enter], and pairs with suspend as [Gate.TryEnterExclusive] does.
//
//go:noescape
func TryEnterBiased(gate *Gate) bool
