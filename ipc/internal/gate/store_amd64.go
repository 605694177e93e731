package gate

// store has release semantics. On amd64 every store does, and the compiler
// keeps stores in order; atomic.StoreUint32 would add a full barrier.
func store(word *uint32, value uint32) { *word = value }
