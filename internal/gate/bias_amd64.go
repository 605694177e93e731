package gate

// goroutine returns the address of the runtime's record of the caller. A later
// goroutine may get the same, and with it a bias that nobody else is using.
func goroutine() uintptr

// TryEnterBiased is the second step of [Gate.Enter]: [Gate.PassExclusive] for a gate that one goroutine owns.
//
//go:noescape
func TryEnterBiased(gate *Gate) bool
